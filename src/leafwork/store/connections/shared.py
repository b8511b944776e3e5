"""One connection for everything, as in a test: the app's calls, a worker's, and handlers' transactions."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import psycopg

from leafwork.errors import ConfigurationError
from leafwork.store.connections.handler_pools import LentAsyncConnection, LentConnection
from leafwork.store.operation import Operation, select
from leafwork.store.schema import Schema

Twin = TypeVar("Twin", bound=psycopg.BaseConnection[Any])

# A completion sets this for the rest of its transaction, which here is the test's.
_NO_TIMEOUT = "set local idle_in_transaction_session_timeout = default"


class _NotOwned:
    def __del__(self, *_: object) -> None:
        """The owner closes the session."""


class _Sync(_NotOwned, LentConnection):
    pass


class _Async(_NotOwned, LentAsyncConnection):
    pass


def _psycopg_under(conn: Any) -> psycopg.BaseConnection[Any] | None:
    """Looks through Django's and SQLAlchemy's wrappers."""
    if hasattr(conn, "ensure_connection"):
        conn.ensure_connection()
    while conn is not None and not isinstance(conn, psycopg.BaseConnection):
        inner = getattr(conn, "driver_connection", None) or getattr(conn, "connection", None)
        conn = inner() if callable(inner) else inner
    return conn


def _twin(cls: type[Twin], original: psycopg.BaseConnection[Any]) -> Twin:
    """Another face on the same session. psycopg's sync and async connections differ only in how they wait."""
    pgconn = original.pgconn
    handlers = pgconn.notice_handler, pgconn.notify_handler
    twin = cls(pgconn)
    twin.prepare_threshold = None
    pgconn.notice_handler, pgconn.notify_handler = handlers
    return twin


class SharedConnection:
    """`conn` runs operations from sync code, on any thread."""

    def __init__(self, conn: object, schema: Schema) -> None:
        self.schema = schema
        self._original = original = _psycopg_under(conn)
        self.conn = conn
        if original:
            self.conn = twin = _twin(_Sync, original)
            if original.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                twin.autocommit = original.autocommit

    def _psycopg(self) -> psycopg.BaseConnection[Any]:
        if self._original is None:
            raise ConfigurationError("a handler's own transaction needs a conn= that has psycopg 3 under it.")
        return self._original

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with (conn := _twin(_Sync, self._psycopg())).transaction():
            yield conn
            conn.execute(_NO_TIMEOUT)

    @asynccontextmanager
    async def atransaction(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        async with (conn := _twin(_Async, self._psycopg())).transaction():
            yield conn
            await conn.execute(_NO_TIMEOUT)


def set_clock_ahead(seconds: float) -> Operation[str]:
    """For this connection alone."""
    expression = "to_json(set_config('leafwork.clock_ahead', $1::text, false))"
    return select(expression, f"{seconds:.6f} seconds", returns=str)
