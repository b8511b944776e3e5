"""What a worker does besides jobs. It has a thread of its own, which a blocked event loop cannot stall."""

import asyncio
import logging
import threading
from collections.abc import Awaitable, Callable
from contextlib import suppress

from leafwork.jobs.tasks import TaskDefinition
from leafwork.store import job_types, workers
from leafwork.store.database import Database
from leafwork.store.link import Link
from leafwork.store.workers import Registration

log = logging.getLogger("leafwork")

PRUNE_BATCH = 5000
PRUNE_EVERY = 2.0


async def register(link: Link, worker: Registration, tasks: list[TaskDefinition]) -> None:
    if await link.run(workers.heartbeat(worker)):
        await link.run(job_types.declare(tasks))


async def _reap(link: Link) -> None:
    if freed := await link.run(workers.reap()):
        log.warning("%s jobs of lost workers will run again", freed)


async def _prune(link: Link) -> None:
    while await link.run(workers.prune(PRUNE_BATCH)):
        pass


async def _repeat(link: Link, interval: float, duty: Callable[[Link], Awaitable[None]], first: float) -> None:
    await asyncio.sleep(first)
    while True:
        try:
            await duty(link)
        except Exception as error:
            await link.pause(error)
        else:
            await asyncio.sleep(interval)


class Duties(threading.Thread):
    def __init__(self, database: Database, worker: Registration, tasks: list[TaskDefinition]) -> None:
        super().__init__(name="leafwork-duties", daemon=True)
        self._database, self._worker, self._tasks = database, worker, tasks
        self._loop = asyncio.new_event_loop()
        self._task = self._loop.create_task(self._serve())

    def run(self) -> None:
        with suppress(asyncio.CancelledError):
            self._loop.run_until_complete(self._task)
        self._loop.close()

    def stop(self) -> None:
        self._loop.call_soon_threadsafe(self._task.cancel)
        self.join()

    async def _serve(self) -> None:
        lease = self._worker.lease
        link = Link(self._database, patience=lease / 4)
        try:
            async with asyncio.TaskGroup() as group:
                beat = min(lease / 6, 5)
                group.create_task(
                    _repeat(link, beat, lambda link: register(link, self._worker, self._tasks), beat)
                )
                group.create_task(_repeat(link, min(lease / 15, 1), _reap, 0))
                group.create_task(_repeat(link, PRUNE_EVERY, _prune, 0))
        finally:
            link.close()
