"""Deploying models, and finding what was deployed."""

from datetime import datetime
from typing import Literal

import msgspec

from leafwork.store.operation import Operation, call

Kind = Literal["process", "decision", "form"]


class Definition(msgspec.Struct, frozen=True):
    """One version of a process, a decision or a form."""

    key: int
    kind: Kind
    id: str
    version: int
    version_tag: str | None
    name: str
    filename: str
    job_types: list[str]
    deployment: int  # the key of the one that brought this version
    deployed_at: datetime
    digest: str  # of its file


class StartEvent(msgspec.Struct):
    element: str
    topic: str | None  # None for a timer


class Candidate(msgspec.Struct):
    """A definition that is about to be deployed."""

    kind: Kind
    id: str
    name: str
    filename: str
    digest: str
    fingerprint: str  # a new version is made only if this differs from the latest one's
    version_tag: str | None = None
    job_types: list[str] = []
    starts: list[StartEvent] = []
    keep: float | None = None


def deploy(files: dict[str, bytes], candidates: list[Candidate]) -> Operation[tuple[int, list[Definition]]]:
    """`files` are by digest."""
    return call("deploy", ("json", files), ("json", candidates), returns=tuple[int, list[Definition]])


def find(
    kind: Kind,
    id: str,
    *,
    version: int | None = None,
    version_tag: str | None = None,
    deployment: int | None = None,
    before: int | None = None,
) -> Operation[Definition | None]:
    return call(
        "find_definition",
        ("text", kind),
        ("text", id),
        ("integer", version),
        ("text", version_tag),
        ("bigint", deployment),
        ("bigint", before),
        returns=Definition | None,
    )


def by_key(key: int) -> Operation[Definition | None]:
    return call("read_definition", ("bigint", key), returns=Definition | None)


def content(digest: str) -> Operation[bytes]:
    return call("read_resource", ("text", digest), returns=bytes)
