"""A throwaway database that can be crashed and failed over, and a connection that reconnects afterwards."""

import math
import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import psycopg

from leafwork.embedded import EmbeddedServer
from leafwork.embedded.account import Account
from leafwork.embedded.initdb import SUPERUSER
from leafwork.errors import DatabaseUnavailable
from soak.network import SUBNET, Network
from soak.postgres import LONGEST_OUTAGE, POLL, Connection, Postgres

T = TypeVar("T")

ROLE = "soak"
"""What the app and the workers connect as. The run's own connections are a superuser's."""
_PREPARATION = (
    f"create role {ROLE} login",
    f"create database soak owner {ROLE}",
    "alter system set lc_messages = 'C'",  # events are counted in the log, since a crash resets statistics
    "alter system set wal_retrieve_retry_interval = '100ms'",
)


@dataclass
class Outage:
    """A time, by the system's clock, in which no server could commit."""

    began: float
    ended: float = math.inf


def with_retry(action: Callable[[], T]) -> T:
    """Repeats an action until it gets an answer. A try that got none may still have committed."""
    deadline = time.monotonic() + LONGEST_OUTAGE
    while True:
        try:
            return action()
        except (psycopg.OperationalError, DatabaseUnavailable):
            if time.monotonic() > deadline:
                raise
            time.sleep(0.05)


class Server:
    """Two PostgreSQL servers. One is the primary, and the other runs only as the standby for a failover."""

    def __init__(self, folder: Path, network: Network | None) -> None:
        with EmbeddedServer(folder) as dsn, psycopg.connect(dsn, autocommit=True) as conn:
            for statement in _PREPARATION:
                conn.execute(statement)
        with (folder / "data/pg_hba.conf").open("a") as rules:
            rules.write(f"host soak {ROLE} {SUBNET}.0/24 trust\n")
        account, self._sockets = Account.for_data(folder / "data"), folder / "sockets"
        account.make_private_folder(self._sockets)
        self._both = self._primary, self._spare = (
            Postgres(folder / "data", self._sockets, 5432, account, network),
            Postgres(folder / "second-data", self._sockets, 5433, account, network),
        )
        self.outages: list[Outage] = []
        self._has_standby = False
        self._change: Future[None] | None = None
        with ExitStack() as stack:
            for each in self._both:
                stack.enter_context(closing(each))
            self._primary.start()
            self._conn = self.connect()
            stack.callback(lambda: self._conn.close())
            self._background = stack.enter_context(ThreadPoolExecutor(1))
            self.close = stack.pop_all().close

    def url(self, address: str | None = None, user: str = ROLE) -> str:
        """Names both servers: at an address of the run's network, or else by their socket files."""
        hosts = ",".join(
            f"{address or quote(str(self._sockets), safe='')}:{each.port}" for each in self._both
        )
        return f"postgresql://{user}@{hosts}/soak?target_session_attrs=read-write"

    def connect(self, user: str = SUPERUSER) -> Connection:
        return psycopg.connect(self.url(user=user), autocommit=True, options="-c search_path=public,leafwork")

    def run_with_retry(self, action: Callable[[Connection], T]) -> T:
        """As `with_retry`, on a connection that only the main thread may use."""

        def attempt() -> T:
            if self._conn.closed:
                self._conn = self.connect()
            return action(self._conn)

        return with_retry(attempt)

    def rows(self, query: str, *parameters: object) -> list[Any]:
        return self.run_with_retry(lambda conn: conn.execute(query, parameters or None).fetchall())

    def times_logged(self, text: str) -> int:
        return sum(each.log.read_bytes().count(text.encode()) for each in self._both if each.log.exists())

    def was_down_since(self, moment: float) -> bool:
        return any(outage.ended > moment for outage in self.outages)

    def crash(self, how: signal.Signals, delay: float, seconds: float) -> bool:
        return self._begin(self._crash, how, delay, seconds)

    def add_standby(self) -> bool:
        return self._begin(self._add_standby)

    def fail_over(self, how: signal.Signals, delay: float) -> bool:
        return self._begin(self._fail_over, how, delay)

    def await_recovery(self) -> None:
        if self._change:
            self._change.result()

    def _begin(self, change: Callable[..., None], *arguments: object) -> bool:
        """Returns at once, so that a crash can catch the caller in the middle of its next call. Returns
        False, and does nothing, while an earlier change is under way."""
        if self._change and not self._change.done():
            return False
        self.await_recovery()
        self._change = self._background.submit(change, *arguments)
        return True

    @contextmanager
    def _outage(self, how: signal.Signals, delay: float) -> Iterator[None]:
        time.sleep(delay)
        self.outages.append(outage := Outage(time.time()))
        self._primary.crash(how)
        yield
        outage.ended = time.time()

    def _crash(self, how: signal.Signals, delay: float, seconds: float) -> None:
        with self._outage(how, delay):
            time.sleep(seconds)
            self._primary.start()
            if self._has_standby:
                self._await_standby()

    def _add_standby(self) -> None:
        self._spare.follow(self._primary)
        with self._primary.connect() as conn:
            conn.execute("alter system set synchronous_standby_names = '*'")
            conn.execute("select pg_reload_conf()")
        self._await_standby()
        self._has_standby = True

    def _await_standby(self) -> None:
        """Until the standby has every commit that was made without it, a failover could lose one."""
        synchronous = "select from pg_stat_replication where sync_state = 'sync' and flush_lsn >= %s::pg_lsn"
        deadline = time.monotonic() + LONGEST_OUTAGE
        with self._primary.connect() as conn:
            # Twice, since commits go on without waiting until the standby first counts as synchronous.
            for _ in range(2):
                position = conn.execute("select pg_current_wal_flush_lsn()::text").fetchone()
                while not conn.execute(synchronous, position).rowcount:
                    if time.monotonic() > deadline:
                        raise TimeoutError(f"the standby did not catch up. See {self._spare.log}.")
                    time.sleep(POLL)

    def _fail_over(self, how: signal.Signals, delay: float) -> None:
        with self._outage(how, delay), self._spare.connect() as conn:
            conn.execute("select pg_promote(wait_seconds => %s::integer)", [LONGEST_OUTAGE])
            self._primary, self._spare, self._has_standby = self._spare, self._primary, False
