"""A test's connection, shared by the app's calls, the inline worker and the handlers' transactions.

That way all of them see what the test has not committed, and its rollback undoes everything.
"""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

import psycopg

from leafwork.errors import ConfigurationError
from leafwork.store.connections.handler_connections import (
    MARK_TRANSACTION,
    AsyncHandlerConnection,
    HandlerConnection,
)
from leafwork.store.operation import Operation, select
from leafwork.store.schema import Schema

C = TypeVar("C", bound=psycopg.BaseConnection[Any])

# Completing a job in its handler's transaction sets an idle timeout for the rest of that transaction. Here
# the transaction is the test's and goes on, so the timeout is taken back.
_NO_TIMEOUT = "set local idle_in_transaction_session_timeout = default"


class _NotOwned:
    def __del__(self, *_: object) -> None:
        """Does not warn that the connection is still open, since the test owns and closes it."""


class _Sync(_NotOwned, HandlerConnection):
    pass


class _Async(_NotOwned, AsyncHandlerConnection):
    pass


def _psycopg_under(conn: Any) -> psycopg.BaseConnection[Any] | None:
    """The psycopg 3 connection inside Django's or SQLAlchemy's wrappers, if there is one."""
    if hasattr(conn, "ensure_connection"):
        conn.ensure_connection()
    while conn is not None and not isinstance(conn, psycopg.BaseConnection):
        inner = getattr(conn, "driver_connection", None) or getattr(conn, "connection", None)
        conn = inner() if callable(inner) else inner
    return conn


def _same_session(cls: type[C], original: psycopg.BaseConnection[Any]) -> C:
    """A second connection object for the same session, sync or async whichever the original is.

    That works because psycopg's two classes wrap the same libpq handle, and differ only in how they wait.
    """
    pgconn = original.pgconn
    handlers = pgconn.notice_handler, pgconn.notify_handler
    second = cls(pgconn)
    second.prepare_threshold = None
    pgconn.notice_handler, pgconn.notify_handler = handlers
    return second


class SharedConnection:
    """The attribute `conn` runs operations from sync code, even if the test's connection is an async one."""

    def __init__(self, conn: object, schema: Schema) -> None:
        self.schema = schema
        self._original = original = _psycopg_under(conn)
        self.conn = conn
        if original:
            self.conn = second = _same_session(_Sync, original)
            if original.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE:
                second.autocommit = original.autocommit

    def _psycopg(self) -> psycopg.BaseConnection[Any]:
        if self._original is None:
            raise ConfigurationError("a handler's own transaction needs a conn= that has psycopg 3 under it.")
        return self._original

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with (conn := _same_session(_Sync, self._psycopg())).transaction():
            conn.execute(MARK_TRANSACTION)
            yield conn
            conn.execute(_NO_TIMEOUT)

    @asynccontextmanager
    async def atransaction(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        async with (conn := _same_session(_Async, self._psycopg())).transaction():
            await conn.execute(MARK_TRANSACTION)
            yield conn
            await conn.execute(_NO_TIMEOUT)


def set_clock_ahead(seconds: float) -> Operation[str]:
    """Puts the schema's `clock()` ahead, for the connection that runs this and no other."""
    expression = "to_json(set_config('leafwork.clock_ahead', $1::text, false))"
    return select(expression, f"{seconds:.6f} seconds", returns=str)
