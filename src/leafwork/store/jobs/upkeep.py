"""The background work on stored jobs that any worker or server may do."""

from leafwork.store.operation import Operation, call


def enforce_deadlines() -> Operation[tuple[int, float | None]]:
    """Gives how many have passed, and the seconds until the next."""
    return call("enforce_deadlines", returns=tuple[int, float | None])


def roll_up(most: int) -> Operation[bool]:
    """Gives whether more may be left."""
    return call("roll_up", ("integer", most), returns=bool)


def prune(most: int) -> Operation[bool]:
    return call("prune", ("integer", most), returns=bool)
