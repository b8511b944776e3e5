"""Connections for handlers' own transactions. They are apart from the app's, which it may also need."""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, Protocol

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from leafwork.store import connections
from leafwork.store.database import Database
from leafwork.store.pool import was_closed
from leafwork.store.schema import Schema

FOR_EVER = 365 * 86400.0  # a handler waits its turn; only its job's timeout ends that


class LentConnection(psycopg.Connection[Any]):
    def __exit__(self, *_: object) -> None:
        """`with current().connection()` must neither commit nor close: the worker does that."""


class LentAsyncConnection(psycopg.AsyncConnection[Any]):
    async def __aexit__(self, *_: object) -> None:
        """As for the sync one."""


class Transactions(Protocol):
    """Where handlers' transactions come from. Leaving one without an error commits it."""

    schema: Schema

    def transaction(self) -> AbstractContextManager[psycopg.Connection[Any]]: ...

    def atransaction(self) -> AbstractAsyncContextManager[psycopg.AsyncConnection[Any]]: ...


class HandlerPools:
    """Each pool is opened when a handler first asks for it."""

    def __init__(self, database: Database) -> None:
        self.schema = database.schema
        self._database = database
        self._lock = threading.Lock()
        self._sync: ConnectionPool[Any] | None = None
        self._async: AsyncConnectionPool[Any] | None = None
        self._options: dict[str, Any] = {
            "kwargs": connections.SETTINGS,
            "min_size": 0,
            "max_size": database.pool_size,
            "timeout": FOR_EVER,
            # The pool's own pauses between tries double without a bound, so it is told to start over instead.
            "reconnect_timeout": 2,
        }

    def _dsn(self) -> str:
        return connections.tuned(self._database.dsn())

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with self._lock:
            pool = self._sync = self._sync or ConnectionPool(
                self._dsn,
                connection_class=LentConnection,
                reconnect_failed=ConnectionPool.check,
                open=True,
                **self._options,
            )
        while was_closed(conn := pool.getconn()):
            conn.close()
            pool.putconn(conn)
        try:
            conn.row_factory, conn.isolation_level = (
                psycopg.rows.tuple_row,
                psycopg.IsolationLevel.READ_COMMITTED,
            )
            with conn.transaction():
                yield conn
        finally:
            pool.putconn(conn)

    @asynccontextmanager
    async def atransaction(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        async def dsn() -> str:
            return await asyncio.to_thread(self._dsn)

        pool = self._async = self._async or AsyncConnectionPool(
            dsn,
            connection_class=LentAsyncConnection,
            reconnect_failed=AsyncConnectionPool.check,
            open=False,
            **self._options,
        )
        await pool.open()
        while was_closed(conn := await pool.getconn()):
            await conn.close()
            await pool.putconn(conn)
        try:
            conn.row_factory = psycopg.rows.tuple_row
            await conn.set_isolation_level(psycopg.IsolationLevel.READ_COMMITTED)
            async with conn.transaction():
                yield conn
        finally:
            await pool.putconn(conn)

    async def close(self) -> None:
        if self._sync:
            self._sync.close()
        if self._async:
            await self._async.close()
