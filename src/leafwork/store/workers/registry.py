"""Workers' registrations and heartbeats, and what becomes of lost workers' jobs."""

from typing import NamedTuple
from uuid import UUID

import msgspec

from leafwork.store.operation import Operation, call


class Registration(msgspec.Struct, frozen=True):
    id: UUID
    name: str
    types: list[str]
    schedules: list[str]
    concurrency: int
    lease: float


class Lost(msgspec.Struct):
    """What a worker believes that it holds, and does not."""

    leases: set[int]
    jobs: set[tuple[int, int]]  # with their leases


class HeldJobs(NamedTuple):
    jobs: list[int]
    ignores_a_cancel: bool


def heartbeat(worker: Registration, trouble: str | None = None) -> Operation[bool]:
    """`trouble` is what keeps it from making progress. Gives whether it was new to the database."""
    return call(
        "heartbeat",
        ("uuid", worker.id),
        ("text", worker.name),
        ("text[]", worker.types),
        ("text[]", worker.schedules),
        ("integer", worker.concurrency),
        ("float8", worker.lease),
        ("text", trouble),
        returns=bool,
    )


def reconcile(worker: UUID, leases: list[int]) -> Operation[Lost]:
    """`leases` are those that the worker knows of. Any others of its own are released."""
    return call("reconcile", ("uuid", worker), ("bigint[]", leases), returns=Lost)


def proxy_heartbeat(worker: UUID, trouble: str | None, timeout: float) -> Operation[HeldJobs]:
    """A supervisor's heartbeat for its worker. A cancel counts as ignored after `timeout`."""
    return call("proxy_heartbeat", ("uuid", worker), ("text", trouble), ("float8", timeout), returns=HeldJobs)


def excuse(worker: UUID) -> Operation[None]:
    """The worker has been asked to stop, so its loss would say nothing about its jobs."""
    return call("excuse_jobs", ("uuid", worker))


def deregister(worker: UUID, crash: str | None = None) -> Operation[list[int]]:
    """Gives the jobs that the worker still held."""
    return call("deregister_worker", ("uuid", worker), ("text", crash), returns=list[int])


def lost_leases() -> Operation[list[int]]:
    return call("find_lost_leases", returns=list[int])


def reap(lease: int) -> Operation[int]:
    """Gives the number of jobs that will run again."""
    return call("reap_lease", ("bigint", lease), returns=int)
