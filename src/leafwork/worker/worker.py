"""A worker's life: it registers, serves until it is stopped or has drained, and winds down."""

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
from leafwork.store import job_types, workers
from leafwork.store.database import Database
from leafwork.store.handler_pools import HandlerPools
from leafwork.store.link import PASSING, Link
from leafwork.store.loop_thread import LoopThread
from leafwork.worker import duties
from leafwork.worker.board import Board
from leafwork.worker.cron import Timekeeper
from leafwork.worker.equipment import around_jobs, enter_lifespans, served_tasks
from leafwork.worker.process import Assignment
from leafwork.worker.run import Runtime
from leafwork.worker.settings import Settings
from leafwork.worker.shift import Shift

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
    """Serves an app's tasks in this process, once. A supervised process has an `assignment`."""

    def __init__(
        self, database: Database, catalog: Catalog, settings: Settings, assignment: Assignment | None = None
    ) -> None:
        self._database, self._catalog = database, catalog
        self._settings, self._assignment = settings, assignment
        self._served = served_tasks(catalog, settings)
        self._timekeeper = Timekeeper(() if settings.drain else catalog.crons.values())
        self._registration = workers.Registration(
            assignment.id if assignment else uuid.uuid4(),
            f"{socket.gethostname()}:{os.getpid()}",
            [task.name for task in self._served],
            list(self._timekeeper.crons),
            settings.concurrency,
            settings.lease,
        )
        self._stops = 0
        self._handles_signals = assignment is not None
        self._shift: Shift | None = None

    def stop(self) -> None:
        """Asks the worker to wind down, from any thread. Asked twice, it stops without waiting."""
        self._stops += 1
        if self._shift:
            self._shift.alarm.ring()

    def run(self) -> None:
        self._handles_signals = True
        with _stopped_by_signals(self.stop):
            uvloop.run(self.arun())

    async def arun(self) -> None:
        """Being cancelled counts as `stop()`."""
        life = asyncio.create_task(self._live())
        cancelled = None
        while not life.done():
            try:
                await asyncio.wait([life])
            except asyncio.CancelledError as error:
                cancelled = error
                self.stop()
        life.result()
        if cancelled:
            raise cancelled

    async def _live(self) -> None:
        settings = self._settings
        async with AsyncExitStack() as stack:
            await enter_lifespans(self._catalog, stack)
            stack.push_async_callback((pools := HandlerPools(self._database)).close)
            runtime = Runtime(self._catalog, around_jobs(self._catalog), pools, self._board(), {})
            runtime.interruptible = not self._handles_signals
            self._shift = shift = Shift(
                self._database,
                self._registration.id,
                settings,
                self._served,
                runtime,
                self._assignment,
                lambda: self._stops,
            )
            stack.enter_context(closing(shift))
            connecting = asyncio.create_task(shift.connect())
            try:
                chores = await self._register(shift.link)
            finally:
                await connecting
            # On a thread, so that a handler which blocks the event loop does not cost the worker its leases.
            with closing(
                LoopThread("leafwork-duties", duties.carry_out(chores, self._database, settings.lease))
            ):
                await shift.serve()

    def _board(self) -> Board | None:
        if not self._assignment:
            return None
        largest = max((task.batching.size for task in self._served if task.batching), default=1)
        return Board(self._assignment.board, self._settings.concurrency * largest)

    async def _register(self, link: Link) -> list[duties.Duty]:
        """Returns the duties that this worker is to carry out."""
        declaration = job_types.declare(self._served, has_dead_hooks=bool(self._catalog.hooks.on_dead))
        heartbeat = duties.heartbeat(self._registration, declaration)
        while True:
            try:
                await heartbeat(link)
                break
            except PASSING as error:
                # A supervisor has checked the address already, so for its process this is an outage.
                if not self._assignment or self._stops:
                    raise
                await link.pause(error)
        if self._assignment and self._assignment.alone:
            return [heartbeat]
        for collision in await link.run(job_types.collisions()):
            log.error("%s, and its jobs wait. Run `leafwork types --repair`.", collision)
        log.info("worker %s serves %s", self._registration.name, ", ".join(self._registration.types))
        crons = [self._timekeeper.tick] if self._timekeeper.crons else []
        return [
            heartbeat,
            duties.reaper(self._settings.lease),
            duties.prune,
            duties.roll_up,
            duties.enforce_deadlines,
            *crons,
        ]
