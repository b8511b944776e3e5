"""How a remote worker names a job that it holds."""

from collections.abc import Collection
from typing import Any

import msgspec


class Token(msgspec.Struct, frozen=True, gc=False):
    """A job, and the lease that a report is made under. Zeebe's workers may know no lease. A completion or
    a single job's report then applies to the current lease, but only if its worker was given no token."""

    lease: int | None
    job: int


def columns(tokens: Collection[Token]) -> tuple[list[Any], list[int]]:
    return [token.lease for token in tokens], [token.job for token in tokens]


def at_positions(positions: list[int], tokens: Collection[Token]) -> set[Token]:
    """Positions count from 1, as in SQL."""
    listed = list(tokens) if positions else []
    return {listed[position - 1] for position in positions}
