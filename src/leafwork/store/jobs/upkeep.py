"""The background work on stored jobs that any worker or server may do."""

from leafwork.store.operation import Operation, call, in_bites

DEADLINE_BATCH = 500


def enforce_deadlines() -> Operation[tuple[int, float | None]]:
    """Gives how many have passed, and the seconds until the next."""
    return in_bites(
        lambda n: call("enforce_deadlines", ("integer", n), returns=tuple[int, float | None]), DEADLINE_BATCH
    )


def roll_up(most: int) -> Operation[bool]:
    """Gives whether more may be left."""
    return in_bites(lambda n: call("roll_up", ("integer", n), returns=bool), most)


def prune(most: int) -> Operation[bool]:
    return in_bites(lambda n: call("prune", ("integer", n), returns=bool), most)
