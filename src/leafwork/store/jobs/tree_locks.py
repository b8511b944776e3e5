"""Reporting jobs without waiting for the trees that other transactions have locked."""

from collections.abc import Collection
from typing import NamedTuple, TypeVar

from leafwork.store.operation import Operation, call, combine

T = TypeVar("T")

_LOCKED = "locked"


class Locked(NamedTuple):
    """Nothing was reported, since another transaction holds these jobs' trees."""

    jobs: set[int]


def locked(jobs: Collection[int]) -> Operation[set[int]]:
    """Those of the jobs whose tree another transaction has locked."""
    return call("locked_jobs", ("bigint[]", jobs), returns=set[int])


def unless_locked(jobs: Collection[int], report: Operation[T], patience: float = 0) -> Operation[T | Locked]:
    """Runs a report if it can lock these jobs' trees, which must be all that the report is about.

    With `patience`, it waits that many seconds for a caller's transaction, and a second for other reports.
    """
    lock = call("lock_reported_trees", ("bigint[]", jobs), ("float8", patience), returns=set[int])

    def read(text: str) -> T | Locked:
        return (
            Locked(lock.read(text.removeprefix(_LOCKED))) if text.startswith(_LOCKED) else report.read(text)
        )

    return combine("coalesce({}, ({})::text)", lock, report, read)
