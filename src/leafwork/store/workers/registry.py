"""Workers' registrations and heartbeats, and what becomes of lost workers' jobs."""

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


def heartbeat(worker: Registration) -> Operation[bool]:
    """Gives whether the worker was new to the database."""
    return call(
        "heartbeat",
        ("uuid", worker.id),
        ("text", worker.name),
        ("text[]", worker.types),
        ("text[]", worker.schedules),
        ("integer", worker.concurrency),
        ("float8", worker.lease),
        returns=bool,
    )


def reconcile(worker: UUID, leases: list[int]) -> Operation[Lost]:
    """`leases` are those that the worker knows of. Any others of its own are released."""
    return call("reconcile", ("uuid", worker), ("bigint[]", leases), returns=Lost)


def proxy_heartbeat(worker: UUID, timeout: float) -> Operation[bool]:
    """A supervisor's heartbeat for its worker. Gives whether that has ignored a cancel for `timeout`."""
    return call("proxy_heartbeat", ("uuid", worker), ("float8", timeout), returns=bool)


def deregister(worker: UUID, crash: str | None = None) -> Operation[int]:
    """Gives the number of jobs that the worker still held."""
    return call("deregister_worker", ("uuid", worker), ("text", crash), returns=int)


def lost_leases() -> Operation[list[int]]:
    return call("find_lost_leases", returns=list[int])


def reap(lease: int) -> Operation[int]:
    """Gives the number of jobs that will run again."""
    return call("reap_lease", ("bigint", lease), returns=int)
