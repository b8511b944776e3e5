"""Waits for jobs to end: one thread and one connection for all the waiters of an app."""

import logging
import os
import socket
import threading
import time
from collections import deque
from concurrent.futures import Future
from contextlib import closing, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from leafwork.errors import DatabaseUnavailable
from leafwork.store.connections.database import Database
from leafwork.store.jobs import status

if TYPE_CHECKING:
    from leafwork.store.connections.listening import ListeningConnection

log = logging.getLogger("leafwork")

# A job's end is normally heard by NOTIFY. Polling, at growing intervals, covers a job that ended just as the
# wait began, and a pooler that passes no notifications on.
MIN_POLL_INTERVAL = 0.002
MAX_POLL_INTERVAL = 1.0

CLOSE_TIMEOUT = 2.0  # a thread that is still waiting for the database after this ends by itself later


@dataclass
class _Wait:
    since: float
    poll_at: float = 0
    waiters: list[Future[None]] = field(default_factory=list)


class _Watch:
    """The thread and its connection. A forked child inherits neither, and so makes its own.

    The thread runs no event loop. Under gevent it is a greenlet, and its loop would count as running for all
    the host's greenlets, in which Django's ORM and `asyncio.run` would then refuse to work.
    """

    def __init__(self, database: Database) -> None:
        self.pid = os.getpid()
        self._database = database
        self._waits: dict[int, _Wait] = {}  # only the thread touches these
        self._added: deque[tuple[int, Future[None]]] = deque()
        self._is_closed = self._is_failing = False
        self._interrupts, self._interrupter = socket.socketpair()
        self._interrupts.setblocking(False)
        self._interrupter.setblocking(False)
        self._thread = threading.Thread(target=self._serve, name="leafwork-results", daemon=True)
        self._thread.start()

    def add(self, id: int, waiter: Future[None]) -> None:
        self._added.append((id, waiter))
        with suppress(BlockingIOError):  # the thread has enough to wake it
            self._interrupter.send(b".")

    def close(self) -> None:
        self._is_closed = True
        with self._interrupter, suppress(OSError):  # the thread may have ended already
            self._interrupter.shutdown(socket.SHUT_WR)
        self._thread.join(CLOSE_TIMEOUT)

    def _take_added(self) -> None:
        while self._added:
            id, waiter = self._added.popleft()
            self._waits.setdefault(id, _Wait(time.monotonic())).waiters.append(waiter)

    def _wake(self, id: int, error: Exception | None = None) -> None:
        for waiter in self._waits.pop(id, _Wait(0)).waiters:
            if waiter.set_running_or_notify_cancel():
                waiter.set_exception(error) if error else waiter.set_result(None)

    def _due(self, longest: float) -> list[int]:
        now, due = time.monotonic(), []
        for id, wait in list(self._waits.items()):
            if wait.poll_at <= now:
                wait.poll_at = now + min(max(now - wait.since, MIN_POLL_INTERVAL), longest)
                wait.waiters = [waiter for waiter in wait.waiters if not waiter.cancelled()]
                due.append(id) if wait.waiters else self._wake(id)
        return due

    def _serve(self) -> None:
        from leafwork.store.connections.listening import ListeningConnection

        with closing(ListeningConnection(self._database, "ended")) as connection, self._interrupts:
            while not self._is_closed and self.pid == os.getpid():
                with suppress(BlockingIOError):
                    self._interrupts.recv(4096)
                self._take_added()
                if due := self._due(connection.poll_interval(MAX_POLL_INTERVAL)):
                    self._poll(connection, due)
                next_poll = min((wait.poll_at for wait in self._waits.values()), default=None)
                seconds = None if next_poll is None else next_poll - time.monotonic()
                for payload in filter(str.isdecimal, connection.wait(seconds, self._interrupts)):
                    self._wake(int(payload))
            if self.pid != os.getpid():
                # Only a greenlet outlives a fork. By ending, it would close its parent's connection.
                threading.Event().wait()
        self._take_added()
        for id in list(self._waits):
            self._wake(id, DatabaseUnavailable("the app was closed while this call waited."))

    def _poll(self, connection: "ListeningConnection", due: list[int]) -> None:
        from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS

        try:
            for id in connection.run(status.watch(due)):
                self._wake(id)
            self._is_failing = False
        except TRANSIENT_ERRORS as error:
            if not self._is_failing:
                log.warning("%s (trying again)", error)
            self._is_failing = True
        except Exception as error:
            for id in due:
                self._wake(id, error)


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
            watch.close()
