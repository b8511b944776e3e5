"""What every route works with, and the duties that a server carries out while it runs."""

import asyncio
from typing import Any

from starlette.requests import Request

from leafwork.app import App, client_of
from leafwork.client.pulling import Puller
from leafwork.server import engine
from leafwork.worker.duties import maintenance

PATIENCE = 60  # as a worker's lease, of which a statement may take a quarter
REAPER_LEASE = 3  # has the reaper look five times a second, which is how late a job may expire


class Service:
    def __init__(self, app: App) -> None:
        self.app = app
        self.database = client_of(app).database
        self.puller = Puller(self.database)
        self._closing = False
        self._ends: set[asyncio.Future[None]] = set()
        self._duties: asyncio.Task[None] | None = None
        self._engine: asyncio.Task[None] | None = None

    def start(self) -> None:
        """There may be no Python worker to do these. Does nothing while they are running."""
        if not self._closing and (self._duties is None or self._duties.done()):
            chores = [
                maintenance.reaper(REAPER_LEASE),
                maintenance.prune,
                maintenance.roll_up,
                maintenance.enforce_deadlines,
                maintenance.log_unserved_deaths,
            ]
            self._duties = asyncio.create_task(maintenance.carry_out(chores, self.database, PATIENCE))
        if not self._closing and (self._engine is None or self._engine.done()):
            self._engine = asyncio.create_task(engine.run(self.database))

    async def await_end(self, job: int, seconds: float, hung_up: asyncio.Future[Any]) -> None:
        """Returns once the job has ended or is gone, the time is up, or nobody is left to tell."""
        if self._closing:
            return
        self._ends.add(end := asyncio.wrap_future(client_of(self.app).watcher.end_of(job)))
        try:
            await asyncio.wait((end, hung_up), timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            if end.done() and not end.cancelled():
                end.result()
        finally:
            self._ends.remove(end)
            end.cancel()

    async def close(self) -> None:
        self._closing = True
        for end in self._ends:
            end.cancel()
        await self.puller.close()
        for task in self._duties, self._engine:
            if task and not task.done():
                task.cancel()
                await asyncio.wait([task])


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service
