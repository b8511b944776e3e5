"""The connections that `current().connection()` gives to handlers.

They have pools of their own, since a handler that holds one may also call the app, which needs another.
"""

import asyncio
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AbstractContextManager,
    asynccontextmanager,
    contextmanager,
    suppress,
)
from typing import Any, Protocol

import psycopg
from psycopg_pool import AsyncConnectionPool, ConnectionPool, PoolTimeout

from leafwork.jobs.context import running_job
from leafwork.store.connections import driver
from leafwork.store.connections.database import Database
from leafwork.store.connections.handler_connections import AsyncHandlerConnection, HandlerConnection
from leafwork.store.connections.pool import POOL_OPTIONS, take, was_closed
from leafwork.store.schema import Schema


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
        self._options = {**POOL_OPTIONS, "max_size": database.pool_size}

    def _dsn(self) -> str:
        return driver.with_defaults(self._database.dsn())

    async def _adsn(self) -> str:
        return await asyncio.to_thread(self._dsn)

    @contextmanager
    def transaction(self) -> Iterator[psycopg.Connection[Any]]:
        with self._lock:
            pool = self._sync = self._sync or ConnectionPool(
                self._dsn,
                connection_class=HandlerConnection,
                configure=driver.set_up,
                open=True,
                **self._options,
            )
        conn = _take(pool)
        try:
            with conn.job_transaction():
                yield conn
        finally:
            pool.putconn(conn)

    @asynccontextmanager
    async def atransaction(self) -> AsyncIterator[psycopg.AsyncConnection[Any]]:
        pool = self._async = self._async or AsyncConnectionPool(
            self._adsn,
            connection_class=AsyncHandlerConnection,
            configure=driver.aset_up,
            open=False,
            **self._options,
        )
        await pool.open()
        conn = await _atake(pool)
        try:
            async with conn.job_transaction():
                yield conn
        finally:
            await pool.putconn(conn)

    async def close(self) -> None:
        if self._sync:
            self._sync.close()
        if self._async:
            await self._async.close()


def _take(pool: ConnectionPool[HandlerConnection]) -> HandlerConnection:
    """Waits until a connection is free or, as an async handler would, until the job is to stop."""
    while True:
        with suppress(PoolTimeout):
            return take(pool, 0)
        if (job := running_job.get(None)) and job.cancelled:
            raise asyncio.CancelledError


async def _atake(pool: AsyncConnectionPool[AsyncHandlerConnection]) -> AsyncHandlerConnection:
    while True:
        with suppress(PoolTimeout):
            if not was_closed(conn := await pool.getconn()):
                return conn
            await conn.close()
            await pool.putconn(conn)
