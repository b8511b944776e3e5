"""Reports finished runs. Whatever ends while one statement is under way goes into the next."""

import logging
from collections import deque
from collections.abc import Awaitable, Callable

from leafwork.errors import DatabaseError
from leafwork.jobs.forest import UNDER_HOST, Forest
from leafwork.jobs.results import describe_error
from leafwork.store import claims
from leafwork.store.link import Link
from leafwork.worker.alarm import Alarm
from leafwork.worker.holdings import Holdings
from leafwork.worker.run import Run

log = logging.getLogger("leafwork")

MAX_RUNS = 2000
MAX_BYTES = 32 * 2**20


def _tokens(runs: list[Run]) -> tuple[list[int], list[int]]:
    return [run.lease for run in runs], [run.job.id for run in runs]


class Reporter:
    def __init__(self, link: Link, holdings: Holdings) -> None:
        self.link = link
        self._holdings = holdings
        self._pending: deque[Run] = deque()
        self._alarm = Alarm()

    def report(self, run: Run) -> None:
        """May be called on any thread."""
        self._pending.append(run)
        self._alarm.ring()

    async def serve(self, reported: Callable[[], None]) -> None:
        while True:
            await self._alarm.wait()
            while runs := self._take():
                await self._send(self._complete, [run for run in runs if run.result is not None])
                if rest := [run for run in runs if run.result is None]:
                    await self._send(self._fail, [run for run in rest if run.failure])
                    await self._send(self._release, [run for run in rest if not run.failure])
                self._holdings.remove(runs)
                reported()

    def _take(self) -> list[Run]:
        runs, size = [], 0
        for _ in range(min(len(self._pending), MAX_RUNS)):
            runs.append(run := self._pending.popleft())
            size += run.size
            if size > MAX_BYTES:
                break
        return runs

    async def _send(self, send: Callable[[list[Run]], Awaitable[None]], runs: list[Run]) -> None:
        """Halves a batch that the database refuses, so that one bad report cannot hold up the others."""
        if not runs:
            return
        try:
            await send(runs)
        except DatabaseError as error:
            if len(runs) > 1:
                await self._send(send, runs[: len(runs) // 2])
                await self._send(send, runs[len(runs) // 2 :])
            elif runs[0].result is not None:
                runs[0].record(describe_error(error), None, retry=True)
            else:
                log.error("job %s could not be reported: %s", runs[0].id, error)

    async def _complete(self, runs: list[Run]) -> None:
        forest = Forest()
        for owner, run in enumerate(runs, 1):
            if run.returned:
                forest.add((run.returned,), UNDER_HOST, owner)
        await self.link.persist(claims.complete(*_tokens(runs), [run.result or b"" for run in runs], forest))

    async def _fail(self, runs: list[Run]) -> None:
        await self.link.persist(claims.fail(*_tokens(runs), [run.failure for run in runs if run.failure]))

    async def _release(self, runs: list[Run]) -> None:
        await self.link.persist(claims.release(*_tokens(runs)))
