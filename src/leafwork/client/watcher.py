"""Waits for jobs to end: one thread and one connection for all the waiters of an app."""

import asyncio
import os
import time
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field

from leafwork.errors import DatabaseUnavailable
from leafwork.store.connections.database import Database
from leafwork.store.connections.loop_thread import LoopThread
from leafwork.store.jobs import status

# A job's end is normally heard by NOTIFY. Polling, at growing intervals, covers a job that ended just as the
# wait began, and a pooler that passes no notifications on.
MIN_POLL_INTERVAL = 0.002
MAX_POLL_INTERVAL = 1.0


@dataclass
class _Wait:
    since: float
    poll_at: float = 0
    waiters: list[Future[None]] = field(default_factory=list)


class _Watch:
    """The thread and its connection. A forked child inherits neither, and so makes its own."""

    def __init__(self, database: Database) -> None:
        self.pid = os.getpid()
        self._database = database
        self._waits: dict[int, _Wait] = {}
        self._changed = asyncio.Event()
        self.thread = LoopThread("leafwork-results", self._serve())

    def add(self, id: int, waiter: Future[None]) -> None:
        self.thread.loop.call_soon_threadsafe(self._add, id, waiter)

    def _add(self, id: int, waiter: Future[None]) -> None:
        self._waits.setdefault(id, _Wait(time.monotonic())).waiters.append(waiter)
        self._changed.set()

    def _wake(self, id: int, error: Exception | None = None) -> None:
        for waiter in self._waits.pop(id, _Wait(0)).waiters:
            if waiter.set_running_or_notify_cancel():
                waiter.set_exception(error) if error else waiter.set_result(None)

    def _due(self) -> list[int]:
        now, due = time.monotonic(), []
        for id, wait in list(self._waits.items()):
            if wait.poll_at <= now:
                wait.poll_at = now + min(max(now - wait.since, MIN_POLL_INTERVAL), MAX_POLL_INTERVAL)
                wait.waiters = [waiter for waiter in wait.waiters if not waiter.cancelled()]
                due.append(id) if wait.waiters else self._wake(id)
        return due

    async def _serve(self) -> None:
        from leafwork.store.connections.reconnecting import ReconnectingConnection

        connection = ReconnectingConnection(self._database, {"ended": lambda id: self._wake(int(id or 0))})
        try:
            while True:
                self._changed.clear()
                if due := self._due():
                    try:
                        for id in await connection.run_with_retry(status.watch(due)):
                            self._wake(id)
                    except Exception as error:
                        for id in due:
                            self._wake(id, error)
                next_poll = min((wait.poll_at for wait in self._waits.values()), default=None)
                with suppress(TimeoutError):
                    async with asyncio.timeout(None if next_poll is None else next_poll - time.monotonic()):
                        await self._changed.wait()
        finally:
            connection.close()
            for id in list(self._waits):
                self._wake(id, DatabaseUnavailable("the app was closed while this call waited."))


class Watcher:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._watch: _Watch | None = None

    def end_of(self, id: int) -> Future[None]:
        """A future that is done once the job has ended or is gone. Cancel it to stop waiting."""
        waiter: Future[None] = Future()
        with self._database.lock:
            if self._watch is None or self._watch.pid != os.getpid():
                self._watch = _Watch(self._database)
            self._watch.add(id, waiter)
        return waiter

    def close(self) -> None:
        with self._database.lock:
            watch, self._watch = self._watch, None
        if watch and watch.pid == os.getpid():
            watch.thread.close()
