"""Finding jobs, and acting on them."""

from datetime import datetime
from typing import Literal

import msgspec

from leafwork.jobs.results import State
from leafwork.store.operation import Operation, call

Action = Literal["cancel", "retry", "pause", "resume", "delete"]


class Effect(msgspec.Struct, frozen=True):
    """What an action did."""

    found: int = 0
    """The jobs that it was applied to."""
    changed: int = 0
    """The jobs that changed, descendants and ancestors included."""
    refusals: list[str] = []


class Filter(msgspec.Struct, frozen=True):
    type: str | None = None
    states: list[State] | None = None
    tenant: str | None = None
    error: str | None = None
    roots: bool = False
    cause: str | None = None
    args: str | None = None


class JobSummary(msgspec.Struct, frozen=True):
    id: int
    type: str | None
    state: State
    paused: bool
    parent_id: int | None
    root_id: int
    tenant: str | None
    created_at: datetime
    finished_at: datetime | None
    error: str | None


class Page(msgspec.Struct):
    jobs: list[JobSummary]
    next: int | None


def act(action: Action, jobs: list[int]) -> Operation[Effect]:
    return call("act", ("text", action), ("bigint[]", jobs), returns=Effect)


def retry_edited(id: int, args: bytes) -> Operation[Effect]:
    return call("retry_edited", ("bigint", id), ("text", args.decode()), returns=Effect)


def find(filter: Filter, before: int, most: int) -> Operation[Page]:
    return call("find_jobs", ("json", filter), ("bigint", before), ("integer", most), returns=Page)
