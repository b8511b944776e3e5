"""The census for pages, which must not wait for a count of millions of live jobs."""

import asyncio
import time

from starlette.requests import Request

from leafwork.client.stats import Stats, read_stats
from leafwork.store.connections.database import Database

PATIENCE = 0.08
SLOW = 0.25
REST = 5  # after a slow census, none is taken for this many times as long


class Readings:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._latest: Stats | None = None
        self._taking: asyncio.Task[Stats] | None = None
        self._rest_until = 0.0

    async def census(self) -> Stats:
        """A fresh one if that is quick, else the last. Pages say when theirs was taken."""
        if self._taking is None or self._taking.done():
            if self._latest and time.monotonic() < self._rest_until:
                return self._latest
            self._taking = asyncio.create_task(self._take())
            # Nobody may be waiting when it fails. The next page then meets the same error.
            self._taking.add_done_callback(lambda task: task.cancelled() or task.exception())
        taking, latest = self._taking, self._latest
        await asyncio.wait([taking], timeout=PATIENCE if latest else None)
        return latest if latest and not taking.done() else taking.result()

    async def _take(self) -> Stats:
        started = time.monotonic()
        try:
            self._latest = census = await self._database.afollow(read_stats())
        except Exception:
            self._latest = None
            raise
        if (took := time.monotonic() - started) > SLOW:
            self._rest_until = started + REST * took
        return census


async def census_for(request: Request) -> Stats:
    readings: Readings = request.app.state.readings
    return await readings.census()
