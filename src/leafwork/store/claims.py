"""Claiming jobs, and reporting what became of them."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import UUID

import msgspec

from leafwork.jobs.forest import Forest
from leafwork.jobs.options import OnFailure
from leafwork.jobs.results import FinalState
from leafwork.store.inserts import FOREST, forest_parameters
from leafwork.store.operation import Operation, array, call, json_of_parts, select

_COMPLETE = "{{schema}}.complete($7::text::bigint[], $8::text::bigint[], $9::text::json, " + FOREST + ")"

NOT_LOADED = msgspec.Raw(b"null")


class Child(msgspec.Struct, array_like=True, gc=False):
    id: int
    state: FinalState
    result: msgspec.Raw
    type: str | None  # None if it is that of the child before
    name: str | None = None
    error: str | None = None


class ChildrenPage(msgspec.Struct, array_like=True, gc=False):
    children: list[Child]
    more: bool


class ClaimedJob(msgspec.Struct, array_like=True, gc=False):
    id: int
    root_id: int
    attempt: int
    due: int  # microseconds since 1970
    args: msgspec.Raw  # NOT_LOADED if they are large
    timeout: float | None = None
    on_failure: OnFailure | None = None
    family: ChildrenPage | None = None


class Marks(NamedTuple):
    """For each type, the priority and job at which a claim stopped."""

    levels: list[int | None] | None = None
    jobs: list[int | None] | None = None


class Claim(msgspec.Struct):
    lease: int = 0
    groups: list[tuple[int, list[ClaimedJob]]] = []  # by position among the types that were asked for
    levels: list[int | None] | None = None
    marks: list[int | None] | None = None
    next_due: float | None = None


class Failure(msgspec.Struct):
    error: str
    traceback: str | None
    delay: float | None  # None ends the job, whatever attempts are left


def claim(worker: UUID, types: list[str], most: int, marks: Marks) -> Operation[Claim]:
    return call(
        "claim",
        ("uuid", worker),
        ("text[]", types),
        ("integer", most),
        ("integer[]", marks.levels),
        ("bigint[]", marks.jobs),
        returns=Claim,
    )


def load_args(id: int) -> Operation[msgspec.Raw]:
    return call("load_args", ("bigint", id), returns=msgspec.Raw)


def load_children(id: int, after: int) -> Operation[ChildrenPage]:
    return call("load_children", ("bigint", id), ("bigint", after), returns=ChildrenPage)


def complete(leases: list[int], jobs: list[int], results: Sequence[bytes], forest: Forest) -> Operation[int]:
    """Gives the number of reports that were accepted."""
    parameters = *forest_parameters(forest), array(leases), array(jobs), json_of_parts(results)
    return select(_COMPLETE, *parameters, returns=int)


def fail(leases: list[int], jobs: list[int], failures: Sequence[Failure]) -> Operation[list[int]]:
    """Gives the jobs that died."""
    return call("fail", ("bigint[]", leases), ("bigint[]", jobs), ("json", failures), returns=list[int])


def release(leases: list[int], jobs: list[int]) -> Operation[None]:
    return call("release", ("bigint[]", leases), ("bigint[]", jobs))
