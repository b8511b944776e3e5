"""The parts of a worker, wired together on a running event loop, and the order in which they stop."""

import asyncio
import math
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from leafwork.errors import LeafworkError
from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import registry
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.dispatcher import Dispatcher
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.duties.deaths import DeathNotifier
from leafwork.worker.execution.preparation import Preparation
from leafwork.worker.execution.run import Runtime, StopReason
from leafwork.worker.execution.slots import Slots
from leafwork.worker.reporting.reporter import Reporter
from leafwork.worker.settings import Settings
from leafwork.worker.supervision.process import PATIENCE, ProcessConfig
from leafwork.worker.wakeup import Wakeup

TICK = 0.05
PATIENCE_AFTER_GRACE = 1.0


class WorkerLoop:
    """`stops` says how often the worker has been asked to stop."""

    def __init__(
        self,
        database: Database,
        id: UUID,
        settings: Settings,
        served: list[TaskDefinition],
        runtime: Runtime,
        assignment: ProcessConfig | None,
        stops: Callable[[], int],
    ) -> None:
        self._id, self._settings, self._runtime, self._stops = id, settings, runtime, stops
        self._in_flight, hungry = InFlight(), Wakeup()
        self.link = ReconnectingConnection(database, timeout=settings.lease / 2)
        self._reporter = Reporter(self.link, self._in_flight, runtime)
        self._preparation = Preparation(self.link, assignment)
        self._slots = Slots(
            settings.concurrency, self._preparation.prepare, self._reporter.report, hungry.set
        )
        self._dispatcher = Dispatcher(
            served, runtime, self._in_flight, self._slots, self._preparation.isolates
        )
        alone = assignment.alone if assignment else None
        self._claimer = Claimer(
            database, id, settings, self._dispatcher, self._reporter.pending, hungry, alone
        )
        self._deaths = DeathNotifier(
            self.link.run_with_retry, self._dispatcher.types, runtime.catalog.hooks.on_dead
        )
        self._parts: list[asyncio.Task[None]] = []
        self.wakeup = Wakeup()

    async def connect(self) -> None:
        await self._claimer.connect()

    def close(self) -> None:
        self._claimer.link.close()
        self.link.close()

    async def serve(self) -> None:
        self._keep_time()
        parts = (
            self._claimer.serve(),
            self._reporter.serve(self._claimer),
            self._deaths.keep_logging(),
            self._deaths.keep_calling_hooks(),
        )
        self._parts = [asyncio.create_task(part) for part in parts]
        for part in self._parts:
            part.add_done_callback(lambda _: self.wakeup.set())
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
            return not self._in_flight and not self._claimer.claiming

        if not self._stops():
            await self._deaths.deliver()
        self._dispatcher.close()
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
            await self.wakeup.wait(pause)

    def _keep_time(self) -> None:
        self._claimer.give_back_stale()
        now, limits = time.monotonic(), []
        for run in self._slots.running():
            if 0 < run.deadline < now:
                run.halt(StopReason.TIMEOUT, now)
            elif run.members and all(member.halted for member in run.members):
                run.halt(StopReason.REVOKED, now)
            if run.halted and run.prepared:
                limits.append(
                    run.halted_at + (PATIENCE_AFTER_GRACE if run.halted is StopReason.SHUTDOWN else PATIENCE)
                )
        if self._runtime.board:
            self._runtime.board.tick(now, min(limits, default=0))

    def _halt_all(self) -> None:
        for run in self._slots.running():
            run.halt(StopReason.SHUTDOWN, time.monotonic())

    async def _retire(self) -> None:
        self._slots.close()
        self._halt_all()
        with suppress(LeafworkError, TimeoutError):  # then the leases run out instead
            async with asyncio.timeout(2):
                await self.link.run(registry.retire(self._id))
