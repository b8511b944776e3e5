"""Reports that arrive while a statement is under way share the next one, and its commit."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import Generic, TypeVar

from leafwork.errors import DatabaseError

K = TypeVar("K")
V = TypeVar("V")

MOST_REPORTS = 2000
PATIENCE = 0.02  # a statement that takes longer may be waiting for a lock, so the next does not wait for it


class Convoy(Generic[K, V]):
    """`send` takes reports by key, and gives the keys that it refused. It must be safe to repeat."""

    def __init__(self, send: Callable[[Mapping[K, V]], Awaitable[set[K]]]) -> None:
        self._send = send
        self._boarding: dict[K, V] | None = None
        self._latest: asyncio.Task[set[K]] | None = None

    async def join(self, reports: Mapping[K, V]) -> set[K]:
        if self._boarding is None or self._latest is None or self._latest.done():
            self._boarding = {}
            self._latest = asyncio.create_task(self._leave(self._boarding, after=self._latest))
        elif len(self._boarding) > MOST_REPORTS or not self._boarding.keys().isdisjoint(reports):
            return await self._send(reports)
        together = self._boarding
        together.update(reports)
        try:
            return (await asyncio.shield(self._latest)).intersection(reports)
        except DatabaseError:
            if len(together) == len(reports):
                raise
            # The cause may be somebody else's report.
            return await self._send(reports)

    async def _leave(self, reports: dict[K, V], after: asyncio.Task[set[K]] | None) -> set[K]:
        if after and not after.done():
            await asyncio.wait([after], timeout=PATIENCE)
        self._boarding = None
        return await self._send(reports)
