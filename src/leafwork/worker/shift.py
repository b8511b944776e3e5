"""The parts of a worker, wired together on a running event loop, and the order in which they stop."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from leafwork.errors import LeafworkError
from leafwork.jobs.tasks import TaskDefinition
from leafwork.store import workers
from leafwork.store.database import Database
from leafwork.store.link import Link
from leafwork.worker.alarm import Alarm
from leafwork.worker.claimer import Claimer
from leafwork.worker.deaths import DeathNotifier
from leafwork.worker.holdings import Holdings
from leafwork.worker.intake import Intake
from leafwork.worker.preparation import Preparation
from leafwork.worker.process import PATIENCE, Assignment
from leafwork.worker.reporter import Reporter
from leafwork.worker.run import Halt, Runtime
from leafwork.worker.settings import Settings
from leafwork.worker.slots import Slots

TICK = 0.05
PATIENCE_AFTER_GRACE = 1.0


class Shift:
    """`stops` says how often the worker has been asked to stop."""

    def __init__(
        self,
        database: Database,
        id: UUID,
        settings: Settings,
        served: list[TaskDefinition],
        runtime: Runtime,
        assignment: Assignment | None,
        stops: Callable[[], int],
    ) -> None:
        self._id, self._settings, self._runtime, self._stops = id, settings, runtime, stops
        self._holdings, hungry = Holdings(), Alarm()
        self.link = Link(database, patience=settings.lease / 2)
        self._reporter = Reporter(self.link, self._holdings, runtime)
        self._preparation = Preparation(self.link, assignment)
        self._slots = Slots(
            settings.concurrency, self._preparation.prepare, self._reporter.report, hungry.ring
        )
        self._intake = Intake(served, runtime, self._holdings, self._slots, self._preparation.isolates)
        alone = assignment.alone if assignment else None
        self._claimer = Claimer(database, id, settings, self._intake, self._reporter.pending, hungry, alone)
        self._deaths = DeathNotifier(self.link.persist, self._intake.types, runtime.catalog.hooks.on_dead)
        self._parts: list[asyncio.Task[None]] = []
        self.alarm = Alarm()

    async def connect(self) -> None:
        await self._claimer.connect()

    def close(self) -> None:
        self._claimer.link.close()
        self.link.close()

    async def serve(self) -> None:
        self._keep_time()
        parts = self._claimer.serve(), self._reporter.serve(self._claimer), self._deaths.serve()
        self._parts = [asyncio.create_task(part) for part in parts]
        for part in self._parts:
            part.add_done_callback(lambda _: self.alarm.ring())
        try:
            await self._until(self._stops, pause=TICK)
            await self._wind_down()
        finally:
            for part in self._parts:
                part.cancel()
            await asyncio.wait(self._parts)
            await self._retire()
        for part in self._parts:
            if not part.cancelled():
                part.result()

    async def _wind_down(self) -> None:
        def settled() -> bool:
            return not self._holdings and not self._claimer.claiming

        if not self._stops():
            await self._deaths.deliver()
        self._intake.close()
        self._preparation.stop()
        await self._until(settled, self._settings.grace)
        self._halt_all()
        await self._until(lambda: not self._slots.running())
        # If the database stays away for a whole lease, the reports are too late in any case.
        await self._until(settled, self._settings.lease)

    async def _until(self, done: Callable[[], object], most: float = math.inf, pause: float = 0.005) -> None:
        end = time.monotonic() + most
        while not done() and time.monotonic() < end:
            if self._stops() > 1 or any(part.done() for part in self._parts):
                return
            self._keep_time()
            await self.alarm.wait(pause)

    def _keep_time(self) -> None:
        self._claimer.give_back_stale()
        now, limits = time.monotonic(), []
        for run in self._slots.running():
            if 0 < run.deadline < now:
                run.halt(Halt.TIMEOUT, now)
            elif run.members and all(member.halted for member in run.members):
                run.halt(Halt.REVOKED, now)
            if run.halted and run.prepared:
                limits.append(
                    run.halted_at + (PATIENCE_AFTER_GRACE if run.halted is Halt.SHUTDOWN else PATIENCE)
                )
        if self._runtime.board:
            self._runtime.board.tick(now, min(limits, default=0))

    def _halt_all(self) -> None:
        for run in self._slots.running():
            run.halt(Halt.SHUTDOWN, time.monotonic())

    async def _retire(self) -> None:
        self._slots.close()
        self._halt_all()
        with suppress(LeafworkError, TimeoutError):  # then the leases run out instead
            async with asyncio.timeout(2):
                await self.link.run(workers.retire(self._id))
