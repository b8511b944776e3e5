"""The connections that an app's own calls share."""

import select
import time
from collections.abc import Callable
from typing import Any, TypeVar

import psycopg
from psycopg_pool import ConnectionPool, PoolTimeout

from leafwork.errors import DatabaseUnavailable
from leafwork.store.connections import driver
from leafwork.store.operation import Operation
from leafwork.store.schema import Schema

T = TypeVar("T")
C = TypeVar("C", bound=psycopg.Connection[Any])

PATIENCE = 10.0
# A pool's pauses between tries to connect double without a bound. So it is told to give up after this long,
# and is then asked again, which makes it start over.
ASK_AGAIN = 2.0


def was_closed(conn: psycopg.BaseConnection[Any]) -> bool:
    """A server has nothing to say to an idle connection but goodbye, so this needs no round trip."""
    poller = select.poll()
    poller.register(conn.fileno(), select.POLLIN)
    return bool(poller.poll(0))


def take(pool: ConnectionPool[C], patience: float) -> C:
    deadline = time.monotonic() + patience
    while True:
        try:
            conn = pool.getconn()
        except PoolTimeout:
            if time.monotonic() >= deadline:
                raise
        else:
            if not was_closed(conn):
                return conn
            conn.close()
            pool.putconn(conn)


def run_unpooled(dsn: str, schema: Schema, operation: Operation[T]) -> T:
    """Runs an operation on a connection that is opened for it and closed after it."""
    with driver.own_errors(schema), driver.connect(dsn) as conn:
        driver.set_up(conn)
        with driver.transaction_if_pinned(conn):
            return driver.execute(conn, schema, operation)


class Pool:
    def __init__(self, dsn: Callable[[], str], schema: Schema, size: int) -> None:
        self._dsn = dsn
        self._schema = schema
        self._probe()
        self._pool = ConnectionPool(
            lambda: driver.tuned(dsn()),
            kwargs=driver.SETTINGS,
            configure=driver.set_up,
            min_size=0,
            max_size=size,
            timeout=ASK_AGAIN,
            reconnect_timeout=ASK_AGAIN,
            name="leafwork",
            open=True,
        )

    def _probe(self) -> None:
        """The pool only logs why it cannot connect. This raises it."""
        with driver.own_errors(self._schema):
            driver.connect(self._dsn()).close()

    def run(self, operation: Operation[T], tries: int = 12) -> T:
        conn = self._take()
        try:
            with driver.transaction_if_pinned(conn):
                return driver.execute(conn, self._schema, operation)
        except psycopg.Error as error:
            if isinstance(error, psycopg.errors.ReadOnlySqlTransaction):
                conn.close()  # a new one may reach the server that has taken over
            elif not isinstance(error, psycopg.errors.DeadlockDetected):
                tries = 1  # only after those two is it certain that nothing was committed
            if tries == 1:
                raise driver.translate(error, self._schema) from error
        finally:
            self._pool.putconn(conn)
        return self.run(operation, tries - 1)

    def _take(self) -> psycopg.Connection[Any]:
        try:
            return take(self._pool, PATIENCE)
        except PoolTimeout:
            self._probe()
            raise DatabaseUnavailable(
                f"no connection came free in {PATIENCE:g} seconds. Raise pool_size, or look for a held lock."
            ) from None

    def close(self) -> None:
        self._pool.close()
