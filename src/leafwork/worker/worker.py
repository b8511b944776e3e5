"""A worker's life: it registers, serves until it is stopped or has drained, and winds down."""

import asyncio
import logging
import os
import signal
import socket
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import uvloop

from leafwork.errors import LeafworkError
from leafwork.jobs import names
from leafwork.jobs.catalog import Catalog, select_tasks
from leafwork.store import job_types, workers
from leafwork.store.database import Database
from leafwork.store.link import Link
from leafwork.worker.alarm import Alarm
from leafwork.worker.claimer import Claimer
from leafwork.worker.duties import Duties, register
from leafwork.worker.holdings import Holdings
from leafwork.worker.reporter import Reporter
from leafwork.worker.run import Halt
from leafwork.worker.settings import Settings

log = logging.getLogger("leafwork")

TICK = 0.05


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
    """Serves an app's tasks in this process, once."""

    def __init__(self, database: Database, catalog: Catalog, settings: Settings) -> None:
        self._database, self._catalog, self._settings = database, catalog, settings
        self._served = []
        for task in select_tasks(catalog, settings.queues, settings.types):
            if task.name in names.RESERVED_TYPES:
                log.error("the job type %r is built in, so your task of that name is not served", task.name)
            elif task.signature:  # a wrong annotation is reported now, not by each job
                self._served.append(task)
        self.registration = workers.Registration(
            uuid.uuid4(),
            f"{socket.gethostname()}:{os.getpid()}",
            [task.name for task in self._served],
            settings.concurrency,
            settings.lease,
        )
        self._stops = 0
        self._alarm: Alarm | None = None

    def stop(self) -> None:
        """Asks the worker to wind down, from any thread. Asked twice, it stops without waiting."""
        self._stops += 1
        if self._alarm:
            self._alarm.ring()

    def run(self) -> None:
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
        settings, holdings = self._settings, Holdings()
        reporter = Reporter(Link(self._database, patience=settings.lease / 2), holdings)
        claimer = Claimer(
            *(self._database, self.registration.id, self._served, self._catalog.tasks),
            *(settings, holdings, reporter.report),
        )
        try:
            await register(claimer.link, self.registration, self._served)
            for collision in await claimer.link.run(job_types.collisions()):
                log.error("%s, and its jobs wait. Run `leafwork types --repair`.", collision)
            duties = Duties(self._database, self.registration, self._served)
            duties.start()
            try:
                await self._serve(claimer, reporter, holdings)
            finally:
                duties.stop()
                await self._retire(claimer)
        finally:
            claimer.slots.close()
            claimer.link.close()
            reporter.link.close()

    async def _serve(self, claimer: Claimer, reporter: Reporter, holdings: Holdings) -> None:
        self._alarm = alarm = Alarm()
        parts = [asyncio.create_task(claimer.serve()), asyncio.create_task(reporter.serve(claimer.nudge))]
        for part in parts:
            part.add_done_callback(lambda _: alarm.ring())

        async def until(done: Callable[[], object], pause: float = TICK) -> None:
            while not done() and self._stops < 2 and not any(part.done() for part in parts):
                await alarm.wait(pause)
                self._keep_time(claimer)

        def settled() -> bool:
            return not holdings and not claimer.claiming

        try:
            await until(lambda: self._stops)
            claimer.open = False
            claimer.slots.give_back()
            end = time.monotonic() + self._settings.grace
            await until(lambda: settled() or time.monotonic() > end, 0.005)
            for run in claimer.slots.running():
                run.halt(Halt.SHUTDOWN)
            await until(lambda: not claimer.slots.running(), 0.005)
            # If the database stays away for a whole lease, the reports are too late in any case.
            end = time.monotonic() + self._settings.lease
            await until(lambda: settled() or time.monotonic() > end, 0.005)
        finally:
            for part in parts:
                part.cancel()
            await asyncio.wait(parts)
        for part in parts:
            if not part.cancelled():
                part.result()

    def _keep_time(self, claimer: Claimer) -> None:
        claimer.give_back_stale()
        now = time.monotonic()
        for run in claimer.slots.running():
            if 0 < run.deadline < now:
                run.halt(Halt.TIMEOUT)

    async def _retire(self, claimer: Claimer) -> None:
        claimer.slots.close()
        for run in claimer.slots.running():
            run.halt(Halt.SHUTDOWN)
        with suppress(LeafworkError, TimeoutError):  # then the leases run out instead
            async with asyncio.timeout(2):
                await claimer.link.run(workers.retire(self.registration.id))
