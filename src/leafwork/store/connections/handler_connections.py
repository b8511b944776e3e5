"""The connection that a handler is given, whose transaction only the worker may end."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import NoReturn

import psycopg
from psycopg.sql import SQL, Composed

from leafwork.store.connections import roles

# `begin_completion` looks for this, and so notices a handler that ended its transaction and began another.
MARK_TRANSACTION = SQL("set local leafwork.job_transaction = on")


def _begin(conn: roles.Connection | roles.AsyncConnection) -> Composed:
    """All in one round trip, which psycopg's `transaction()` has no way to do."""
    role = [conn.set_local_role()] if conn.role else []
    return SQL("; ").join([SQL("begin isolation level read committed"), MARK_TRANSACTION, *role])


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
        try:
            self.execute(_begin(self))
            yield
        except BaseException:
            with suppress(psycopg.Error):  # the pool then discards the connection
                super().rollback()
            raise
        super().commit()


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
        except BaseException:
            with suppress(psycopg.Error):
                await super().rollback()
            raise
        await super().commit()
