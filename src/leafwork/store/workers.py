"""Workers' signs of life, and the duties that any of them may carry out."""

from uuid import UUID

import msgspec

from leafwork.store.operation import Operation, call


class Registration(msgspec.Struct, frozen=True):
    id: UUID
    name: str
    types: list[str]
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
        ("integer", worker.concurrency),
        ("float8", worker.lease),
        returns=bool,
    )


def reconcile(worker: UUID, leases: list[int]) -> Operation[Lost]:
    return call("reconcile", ("uuid", worker), ("bigint[]", leases), returns=Lost)


def retire(worker: UUID) -> Operation[None]:
    return call("retire", ("uuid", worker))


def reap() -> Operation[int]:
    return call("reap", returns=int)


def prune(most: int) -> Operation[bool]:
    return call("prune", ("integer", most), returns=bool)
