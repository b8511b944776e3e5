"""The parts of a worker, wired together on a running event loop, and the order in which they stop."""

import asyncio
import functools
import math
import time
from collections.abc import Callable
from contextlib import suppress
from uuid import UUID

from leafwork.errors import LeafworkError
from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import registry
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.dispatcher import Dispatcher
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.duties.deaths import DeathNotifier
from leafwork.worker.execution.attempt import StopReason
from leafwork.worker.execution.preparation import prepare
from leafwork.worker.execution.runtime import Runtime
from leafwork.worker.execution.slots import Slots
from leafwork.worker.reporting.reporter import Reporter
from leafwork.worker.reporting.spare_connections import SpareConnections
from leafwork.worker.runners.task import TaskRunner
from leafwork.worker.settings import Settings
from leafwork.worker.supervision.isolation import Isolation
from leafwork.worker.supervision.process import HANDLER_STOP_TIMEOUT, ProcessConfig
from leafwork.worker.wakeup import Wakeup

TICK = 0.05  # between checks of the timeouts
STOP_TIMEOUT_AFTER_GRACE = 1.0  # for a handler to stop, once the grace period of a shutdown is over
DEREGISTER_TIMEOUT = 2.0


class WorkerLoop:
    """`stops` says how often the worker has been asked to stop."""

    def __init__(
        self,
        database: Database,
        id: UUID,
        settings: Settings,
        runners: list[TaskRunner],
        runtime: Runtime,
        config: ProcessConfig | None,
        stops: Callable[[], int],
    ) -> None:
        self._id, self._settings, self._runtime, self._stops = id, settings, runtime, stops
        self._in_flight, wants_work = InFlight(), Wakeup()
        self.connection = connection = ReconnectingConnection(database, timeout=settings.lease / 2)
        spares = SpareConnections(database, connection, timeout=settings.lease / 2)
        self._reporter = Reporter(connection, spares, self._in_flight, runtime)
        self._isolation = Isolation(connection, config)
        preparation = functools.partial(prepare, connection, self._isolation)
        self._slots = Slots(settings.concurrency, preparation, self._reporter.report, wants_work.set)
        self._dispatcher = Dispatcher(runners, runtime, self._in_flight, self._slots, self._isolation)
        suspects = config.suspects if config else None
        self._claimer = Claimer(
            database, id, settings, self._dispatcher, self._reporter.pending, wants_work, suspects
        )
        self._deaths = DeathNotifier(
            connection.run_with_retry, self._dispatcher.types, runtime.catalog.hooks.on_dead
        )
        self._parts: list[asyncio.Task[None]] = []
        self.wakeup = Wakeup()

    async def connect(self) -> None:
        await self._claimer.connect()

    def close(self) -> None:
        self._claimer.connection.close()
        self.connection.close()

    async def serve(self) -> None:
        """Returns when the worker is stopped or has drained. If a part fails, it raises that error."""
        self._tick()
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
            await self._tick_until(self._stops, pause=TICK)
            await self._shut_down()
        finally:
            for part in self._parts:
                part.cancel()
            await asyncio.wait(self._parts)
            await self._deregister()
        for part in self._parts:
            if not part.cancelled():
                part.result()

    async def _shut_down(self) -> None:
        def all_reported() -> bool:
            return not self._in_flight and not self._claimer.claiming

        if not self._stops():  # it has drained, or one of its parts has failed
            self._parts.append(delivery := asyncio.create_task(self._deaths.deliver()))
            while not (delivery.done() or self._stops()):  # a hook may hang
                await self.wakeup.wait(0.005)
        self._dispatcher.close()
        self._isolation.stop()
        await self._tick_until(all_reported, self._settings.grace)
        self._stop_handlers()
        await self._tick_until(lambda: not self._slots.running())
        # If the database stays away for a whole lease, the reports are too late in any case.
        await self._tick_until(all_reported, self._settings.lease)

    async def _tick_until(
        self, done: Callable[[], object], timeout: float = math.inf, pause: float = 0.005
    ) -> None:
        """Returns early on a second request to stop, or if a part has ended."""
        end = time.monotonic() + timeout
        while not done() and time.monotonic() < end:
            if self._stops() > 1 or any(part.done() for part in self._parts):
                return
            self._tick()
            await self.wakeup.wait(pause)

    def _tick(self) -> None:
        """Stops the handlers that are past their timeout or no longer wanted, and tells the supervisor
        when to kill this process if one of them goes on."""
        self._claimer.release_stale_backlog()
        now, kill_times = time.monotonic(), []
        for call in self._slots.running():
            if 0 < call.deadline < now:
                call.stop(StopReason.TIMEOUT)
            elif call.attempts[0].revoked:
                call.stop_if_revoked()
            if call.stop_reason and call.prepared:
                after_grace = call.stop_reason is StopReason.SHUTDOWN
                kill_times.append(
                    call.stopped_at + (STOP_TIMEOUT_AFTER_GRACE if after_grace else HANDLER_STOP_TIMEOUT)
                )
        if self._runtime.watchdog:
            self._runtime.watchdog.tick(now, min(kill_times, default=0))

    def _stop_handlers(self) -> None:
        for call in self._slots.running():
            call.stop(StopReason.SHUTDOWN)

    async def _deregister(self) -> None:
        self._slots.close()
        self._stop_handlers()
        with suppress(LeafworkError, TimeoutError):  # then the leases run out instead
            async with asyncio.timeout(DEREGISTER_TIMEOUT):
                await self.connection.run(registry.deregister(self._id))
