"""Claims and reports of workers that pull over HTTP."""

from collections.abc import Sequence
from typing import NamedTuple
from uuid import NAMESPACE_OID, UUID, uuid5

import msgspec

from leafwork.store.operation import Operation, call
from leafwork.store.workers.claims import Claim, Failure


class PullRequest(NamedTuple):
    """What one request asks for. `term` is the seconds that the worker has for each job."""

    worker: str
    types: list[str]
    most: int
    term: float
    lenient: bool = False  # a term that runs out costs its job no attempt
    tokenless: bool = False  # the worker is given no tokens, and reports by id alone

    @property
    def terms(self) -> tuple[object, ...]:
        """Orders with the same terms are one worker's."""
        return self.worker, self.term, self.lenient, self.tokenless, *self.types

    @property
    def worker_id(self) -> UUID:
        return uuid5(NAMESPACE_OID, repr(self.terms))


class Peek(msgspec.Struct):
    stocked: set[str]
    next_due: float | None


def pull(order: PullRequest, turns: list[str | None]) -> Operation[Claim]:
    return call(
        "pull",
        ("uuid", order.worker_id),
        ("text", order.worker),
        ("text[]", order.types),
        ("float8", order.term),
        ("integer", order.most),
        ("text[]", turns),
        ("boolean", order.lenient),
        ("boolean", order.tokenless),
        returns=Claim,
    )


def peek(types: list[str], workers: list[UUID]) -> Operation[Peek]:
    return call("poll_types", ("text[]", types), ("uuid[]", workers), returns=Peek)


def extend(leases: list[int], jobs: list[int], terms: Sequence[float | None]) -> Operation[list[int]]:
    """Gives the positions, from 1, of the jobs that are no longer held."""
    return call("extend", ("bigint[]", leases), ("bigint[]", jobs), ("float8[]", terms), returns=list[int])


def fail(
    leases: list[int], jobs: list[int], failures: Sequence[Failure], backs_off: Sequence[bool]
) -> Operation[list[int]]:
    """Gives the positions, from 1, of the jobs that were no longer held."""
    return call(
        "fail_pulled",
        ("bigint[]", leases),
        ("bigint[]", jobs),
        ("json", failures),
        ("boolean[]", backs_off),
        returns=list[int],
    )
