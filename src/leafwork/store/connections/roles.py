"""Connections that take on the role in their address's `options=-c role=NAME`, even behind a pooler.

PgBouncer refuses that startup option, so the role is set by a statement: once on a direct connection, and in
each transaction on a pooler's, where a session's role would be passed on to other clients.
"""

import re
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Self

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo
from psycopg.sql import SQL, Composed, Identifier

_ROLE_OPTION = re.compile(r"(?<!\S)(?:-c\s*|--)role=((?:\\.|\S)+)")

# A pooler shows by giving its clients made-up process ids.
_SET_IF_DIRECT = "select set_config('role', %s, false) where pg_backend_pid() = %s"


def _without_role(dsn: str) -> tuple[str, str | None]:
    parts = conninfo_to_dict(dsn)
    if not (roles := _ROLE_OPTION.findall(options := str(parts.get("options", "")))):
        return dsn, None
    parts["options"] = _ROLE_OPTION.sub("", options).lstrip() or None
    return make_conninfo("", **parts), re.sub(r"\\(.)", r"\1", roles[-1])


class _WithRole:
    role: str | None = None
    sets_role_locally = False  # if so, a statement has the role only inside `transaction()`

    def set_local_role(self) -> Composed:
        return SQL("set local role {}").format(Identifier(self.role or "none"))


class Connection(_WithRole, psycopg.Connection[Any]):
    @classmethod
    def connect(cls, conninfo: str = "", **settings: Any) -> Self:
        dsn, role = _without_role(conninfo)
        conn = super().connect(dsn, **settings)
        if role:
            try:
                cursor = conn.execute(_SET_IF_DIRECT, [role, conn.info.backend_pid])
            except BaseException:
                conn.close()
                raise
            conn.role, conn.sets_role_locally = role, not cursor.rowcount
        return conn

    @contextmanager
    def transaction(self, *args: Any, **kwargs: Any) -> Iterator[psycopg.Transaction]:
        is_outermost = self.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        with super().transaction(*args, **kwargs) as transaction:
            if self.sets_role_locally and is_outermost:
                self.execute(self.set_local_role())
            yield transaction


class AsyncConnection(_WithRole, psycopg.AsyncConnection[Any]):
    @classmethod
    async def connect(cls, conninfo: str = "", **settings: Any) -> Self:
        dsn, role = _without_role(conninfo)
        conn = await super().connect(dsn, **settings)
        if role:
            try:
                cursor = await conn.execute(_SET_IF_DIRECT, [role, conn.info.backend_pid])
            except BaseException:
                await conn.close()
                raise
            conn.role, conn.sets_role_locally = role, not cursor.rowcount
        return conn

    @asynccontextmanager
    async def transaction(self, *args: Any, **kwargs: Any) -> AsyncIterator[psycopg.AsyncTransaction]:
        is_outermost = self.pgconn.transaction_status == psycopg.pq.TransactionStatus.IDLE
        async with super().transaction(*args, **kwargs) as transaction:
            if self.sets_role_locally and is_outermost:
                await self.execute(self.set_local_role())
            yield transaction
