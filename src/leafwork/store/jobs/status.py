"""Reading where jobs stand."""

from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar, get_args

import msgspec

from leafwork.jobs.results import FinalState, State
from leafwork.store.operation import Operation, call

V = TypeVar("V")


class StoredOutcome(msgspec.Struct):
    type: str | None
    state: State
    result: msgspec.Raw
    error: str | None
    released: bool

    @property
    def final(self) -> bool:
        return self.state in get_args(FinalState)


class Progress(NamedTuple):
    done: int
    total: int | None


class FailedAttempt(msgspec.Struct, frozen=True):
    attempt: int
    failed_at: datetime
    error: str
    traceback: str | None


class Status(msgspec.Struct, frozen=True):
    """Where a job stands."""

    id: int
    type: str | None
    """None if the job's index is orphaned."""
    state: State
    paused: bool
    """Whether the job or its type is paused."""
    attempt: int
    """How many attempts have begun."""
    error: str | None
    """Why the job ended without a result, or while it is live, why its last attempt failed."""
    progress: Progress | None
    """What the handler last said of it."""
    failures: list[FailedAttempt]
    """The last 25 failed attempts, oldest first."""
    counts: dict[State, int]
    """The job and its descendants, by state. A state that none of them is in is left out."""


class JobRef(msgspec.Struct, frozen=True, array_like=True):
    """One job of a tree."""

    id: int
    type: str | None
    parent_id: int | None


class Detail(msgspec.Struct, Generic[V], frozen=True):
    """What a job was given and what it gave. `V` is Raw for the stored JSON, and Any once that is decoded."""

    id: int
    root_id: int
    parent_id: int | None
    name: str | None
    args: V
    result: V
    released: bool
    created_at: datetime
    run_at: datetime
    finished_at: datetime | None
    options: dict[str, Any]


class ChildSummary(msgspec.Struct, frozen=True):
    id: int
    type: str | None
    name: str | None
    state: State
    paused: bool
    has_children: bool
    error: str | None
    progress: Progress | None
    run_at: datetime
    finished_at: datetime | None


def detail(id: int) -> Operation[Detail[msgspec.Raw] | None]:
    return call("read_detail", ("bigint", id), returns=Detail[msgspec.Raw] | None)


def children(id: int, after: int, most: int) -> Operation[list[ChildSummary]]:
    return call(
        "read_children", ("bigint", id), ("bigint", after), ("integer", most), returns=list[ChildSummary]
    )


def outcome(id: int) -> Operation[StoredOutcome | None]:
    return call("read_outcome", ("bigint", id), returns=StoredOutcome | None)


def status(id: int) -> Operation[Status | None]:
    return call("read_status", ("bigint", id), returns=Status | None)


def subtree(id: int) -> Operation[list[JobRef] | None]:
    return call("read_subtree", ("bigint", id), returns=list[JobRef] | None)


def watch(ids: list[int]) -> Operation[list[int]]:
    return call("watch", ("bigint[]", ids), returns=list[int])


def has_work(types: list[str], horizon: float) -> Operation[bool]:
    return call("has_work", ("text[]", types), ("float8", horizon), returns=bool)
