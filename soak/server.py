"""A throwaway PostgreSQL that can be crashed, and a connection that reconnects afterwards."""

import os
import signal
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import psycopg

from leafwork.embedded import EmbeddedServer
from leafwork.errors import DatabaseUnavailable

T = TypeVar("T")
Connection = psycopg.Connection[Any]

LONGEST_OUTAGE = 120.0


class Server:
    def __init__(self, folder: Path) -> None:
        self._embedded = EmbeddedServer(folder)
        self._data = folder / "data"
        self._background = ThreadPoolExecutor(1)
        self._outage: Future[None] | None = None
        # Events are counted in a full log, since a crash resets statistics and the embedded log is trimmed.
        with self._embedded as dsn, psycopg.connect(dsn, autocommit=True) as conn:
            conn.execute("alter system set logging_collector = on")
            conn.execute("alter system set lc_messages = 'C'")
        self.dsn = self._embedded.start()
        self._conn = self._connect()

    def _connect(self) -> Connection:
        return psycopg.connect(self.dsn, autocommit=True, options="-c search_path=public,leafwork")

    def run_with_retry(self, action: Callable[[Connection], T]) -> T:
        """Repeats an action until it gets an answer. A try that got none may still have committed."""
        deadline = time.monotonic() + LONGEST_OUTAGE
        while True:
            try:
                if self._conn.closed:
                    self._conn = self._connect()
                return action(self._conn)
            except (psycopg.OperationalError, DatabaseUnavailable):
                if time.monotonic() > deadline:
                    raise
                time.sleep(0.05)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self.run_with_retry(lambda conn: conn.execute(query, parameters or None).fetchall())

    def crash(self, how: signal.Signals, delay: float, seconds: float) -> None:
        """Returns at once, so that the crash can catch the caller in the middle of its next call."""
        self.await_recovery()
        self._outage = self._background.submit(self._crash, how, delay, seconds)

    def _crash(self, how: signal.Signals, delay: float, seconds: float) -> None:
        time.sleep(delay)
        pids = [int((self._data / "postmaster.pid").read_text().split()[0])]
        # The postmaster forwards SIGQUIT but cannot forward SIGKILL, so then each backend is killed as well.
        if how == signal.SIGKILL:
            with psycopg.connect(self.dsn) as conn:
                others = "select pid from pg_stat_activity where pid <> pg_backend_pid()"
                pids += [pid for (pid,) in conn.execute(others)]
        for pid in pids:
            with suppress(ProcessLookupError):
                os.kill(pid, how)
        time.sleep(seconds)
        self._embedded.start()

    def await_recovery(self) -> None:
        if self._outage:
            self._outage.result()

    def times_logged(self, text: str) -> int:
        return sum(log.read_bytes().count(text.encode()) for log in (self._data / "log").iterdir())

    def close(self) -> None:
        self._background.shutdown()
        self._conn.close()
        self._embedded.close()
