"""Tells the app's on_dead hooks of jobs that died, wherever and however they did."""

import asyncio
import inspect
import logging
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from leafwork.jobs.hooks import DeadJob
from leafwork.store import workers
from leafwork.store.operation import Operation

log = logging.getLogger("leafwork")

LOOK_EVERY = 0.5


class Obituaries:
    def __init__(
        self,
        run: Callable[[Operation[Any]], Awaitable[Any]],
        types: list[str],
        hooks: Sequence[Callable[[DeadJob], object]],
    ) -> None:
        self._run, self._types, self._hooks = run, types, hooks
        self._turn = asyncio.Lock()

    async def serve(self) -> None:
        while True:
            await self.deliver()
            await asyncio.sleep(LOOK_EVERY)

    async def deliver(self) -> None:
        async with self._turn:
            heard: list[int] = []
            while self._hooks and (taken := await self._run(workers.take_obituaries(self._types, heard))):
                heard = [id for id, _ in taken]
                for job in filter(None, (job for _, job in taken)):
                    await self._tell(job)

    async def _tell(self, job: DeadJob) -> None:
        for hook in self._hooks:
            try:
                if inspect.isawaitable(called := await asyncio.to_thread(hook, job)):
                    await called
            except Exception:
                log.exception("an on_dead hook failed for job %s (%s)", job.id, job.type)
