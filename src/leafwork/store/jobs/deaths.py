"""Reading the outbox of dead jobs."""

from collections.abc import Sequence

import msgspec

from leafwork.store.operation import Operation, call


class Death(msgspec.Struct):
    id: int  # of its row in the outbox
    job: int
    type: str
    root_id: int
    args: msgspec.Raw
    attempt: int
    error: str
    traceback: str | None
    hooks_done: list[str]  # those that returned on an earlier try


def take(types: Sequence[str], for_hooks: bool, most: int) -> Operation[list[Death]]:
    """Takes deaths to log, or to pass to hooks. They come again in a minute unless they are settled."""
    return call(
        "take_deaths", ("text[]", types), ("boolean", for_hooks), ("integer", most), returns=list[Death]
    )


def settle(delivered: Sequence[Death], unfinished: Sequence[Death] = ()) -> Operation[None]:
    """Removes the delivered deaths from the outbox, and schedules another try for the others."""
    progress = [{"id": death.id, "hooks_done": death.hooks_done} for death in unfinished]
    return call("settle_deaths", ("bigint[]", [death.id for death in delivered]), ("json", progress))
