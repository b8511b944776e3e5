"""A worker registers, serves until it is stopped or has drained, and shuts down."""

import asyncio
import logging
import os
import signal
import socket
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, closing, contextmanager

import uvloop

from leafwork.jobs.catalog import Catalog
from leafwork.store import job_types
from leafwork.store.connections.database import Database
from leafwork.store.connections.handler_pools import HandlerPools
from leafwork.store.connections.loop_thread import LoopThread
from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS, ReconnectingConnection
from leafwork.store.workers import registry
from leafwork.worker.duties import maintenance
from leafwork.worker.duties.scheduler import Scheduler
from leafwork.worker.execution.runtime import Plugins, Runtime
from leafwork.worker.loop import WorkerLoop
from leafwork.worker.settings import Settings
from leafwork.worker.setup import around_jobs, enter_lifespans, runners_for, served_tasks
from leafwork.worker.supervision.process import ProcessConfig
from leafwork.worker.supervision.watchdog import WatchdogState

log = logging.getLogger("leafwork")


@contextmanager
def _stopped_by_signals(stop: Callable[[], None]) -> Iterator[None]:
    """Lets SIGINT and SIGTERM stop the worker first, and only then have their usual effect."""
    caught: list[int] = []

    def handle(number: int, _: object) -> None:
        caught.append(number)
        stop()

    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, handle) for number in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if caught:
        signal.raise_signal(caught[0])


class Worker:
    """Serves an app's tasks in this process, once. A supervised process has a `config`."""

    def __init__(
        self,
        database: Database,
        catalog: Catalog,
        plugins: Plugins,
        settings: Settings,
        config: ProcessConfig | None = None,
    ) -> None:
        self._database, self._catalog, self._plugins = database, catalog, plugins
        self._settings, self._config = settings, config
        self._served = served_tasks(catalog, settings)
        self._scheduler = Scheduler(() if settings.drain else catalog.crons.values())
        self._registration = registry.Registration(
            config.id if config else uuid.uuid4(),
            f"{socket.gethostname()}:{os.getpid()}",
            [task.name for task in self._served],
            list(self._scheduler.crons),
            settings.concurrency,
            settings.lease,
        )
        self._stops = 0
        self._handles_signals = config is not None
        self._loop: WorkerLoop | None = None

    def stop(self) -> None:
        """Asks the worker to shut down, from any thread. Asked twice, it stops without waiting."""
        self._stops += 1
        if self._loop:
            self._loop.wakeup.set()

    def run(self) -> None:
        self._handles_signals = True
        with _stopped_by_signals(self.stop):
            uvloop.run(self.arun())

    async def arun(self) -> None:
        """Being cancelled counts as `stop()`."""
        serving = asyncio.create_task(self._serve())
        cancelled = None
        while not serving.done():
            try:
                await asyncio.wait([serving])
            except asyncio.CancelledError as error:
                cancelled = error
                self.stop()
        serving.result()
        if cancelled:
            raise cancelled

    async def _serve(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            await enter_lifespans(self._catalog, stack)
            stack.push_async_callback((pools := HandlerPools(self._database)).close)
            runtime = Runtime(
                self._catalog, self._plugins, around_jobs(self._catalog), pools, self._watchdog()
            )
            runtime.interruptible = not self._handles_signals
            self._loop = loop = WorkerLoop(
                self._database,
                self._registration.id,
                settings,
                runners_for(self._served, runtime),
                runtime,
                self._config,
                lambda: self._stops,
            )
            stack.enter_context(closing(loop))
            connecting = asyncio.create_task(loop.connect())
            try:
                duties = await self._register(loop.connection)
            finally:
                await connecting
            # On a thread, so that a handler which blocks the event loop does not cost the worker its leases.
            with closing(
                LoopThread("leafwork-duties", maintenance.run_duties(duties, self._database, settings.lease))
            ):
                await loop.serve()

    def _watchdog(self) -> WatchdogState | None:
        if not self._config:
            return None
        largest = max((task.batch_size for task in self._served), default=1)
        return WatchdogState(self._config.watchdog_file, self._settings.concurrency * largest)

    async def _register(self, connection: ReconnectingConnection) -> list[maintenance.Duty]:
        """Returns the duties that this worker is to run."""
        declaration = job_types.declare(self._served, has_dead_hooks=bool(self._catalog.hooks.on_dead))
        heartbeat = maintenance.heartbeat(self._registration, declaration)
        while True:
            try:
                await heartbeat(connection)
                break
            except TRANSIENT_ERRORS as error:
                # A supervisor has checked the address already, so for its process this is an outage.
                if not self._config or self._stops:
                    raise
                await connection.pause(error)
        if self._config and self._config.suspects:
            return [heartbeat]
        for collision in await connection.run(job_types.collisions()):
            log.error("%s, and its jobs wait. Run `leafwork types --repair`.", collision)
        log.info("worker %s serves %s", self._registration.name, ", ".join(self._registration.types))
        crons = [self._scheduler.tick] if self._scheduler.crons else []
        return [heartbeat, *maintenance.shared_duties(self._settings.lease), *crons]
