"""The connection that a handler is given, whose transaction only the worker may end."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, suppress
from typing import NoReturn

import psycopg
from psycopg.rows import tuple_row

from leafwork.store.connections import roles

# `begin_completion` looks for this, and so notices a handler that ended its transaction and began another.
MARK_TRANSACTION = b"set local leafwork.job_transaction = on"

# What one handler has set, such as a tenant's search path or role, must not reach the next.
_RESET_SESSION = b"reset session authorization; reset role; reset all"
_COMMIT = b"commit; " + _RESET_SESSION
_ROLLBACK = b"rollback; " + _RESET_SESSION
_BEGIN = b"begin isolation level read committed; " + MARK_TRANSACTION


def _begin(conn: roles.Connection | roles.AsyncConnection) -> bytes:
    """All in one round trip, which psycopg's `transaction()` has no way to do."""
    return _BEGIN + b"; " + conn.set_local_role().as_bytes(conn) if conn.role else _BEGIN


def _refuse(method: str) -> NoReturn:
    raise psycopg.ProgrammingError(
        f"{method}() forbidden on a job's connection, which the worker commits with the job's completion. "
        "For a savepoint, use `with conn.transaction()`."
    )


class HandlerConnection(roles.Connection):
    def __exit__(self, *_: object) -> None:
        """`with current().connection()` must neither commit nor close: the worker does that."""

    def commit(self) -> None:
        _refuse("commit")

    def rollback(self) -> None:
        _refuse("rollback")

    @contextmanager
    def job_transaction(self) -> Iterator[None]:
        """Leaves the connection either reset or closed, and the pool discards a closed one."""
        try:
            self.execute(_begin(self))
            yield
            self._end(_COMMIT)
        except BaseException:
            with suppress(psycopg.Error), ExitStack() as on_error:
                on_error.callback(self.close)
                self._end(_ROLLBACK)
                on_error.pop_all()
            raise

    def _end(self, statements: bytes) -> None:
        self.row_factory, self.cursor_factory = tuple_row, psycopg.Cursor
        self.execute(statements, prepare=False)


class AsyncHandlerConnection(roles.AsyncConnection):
    async def __aexit__(self, *_: object) -> None:
        """`async with` must neither commit nor close: the worker does that."""

    async def commit(self) -> None:
        _refuse("commit")

    async def rollback(self) -> None:
        _refuse("rollback")

    @asynccontextmanager
    async def job_transaction(self) -> AsyncIterator[None]:
        try:
            await self.execute(_begin(self))
            yield
            await self._end(_COMMIT)
        except BaseException:
            with suppress(psycopg.Error):
                async with AsyncExitStack() as on_error:
                    on_error.push_async_callback(self.close)
                    await self._end(_ROLLBACK)
                    on_error.pop_all()
            raise

    async def _end(self, statements: bytes) -> None:
        self.row_factory, self.cursor_factory = tuple_row, psycopg.AsyncCursor
        await self.execute(statements, prepare=False)
