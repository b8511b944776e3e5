"""Connections for the reports that must not hold up the others. They are open only while they are needed."""

import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from leafwork.errors import LeafworkError
from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.jobs import tree_locks

IDLE_TIMEOUT = 5.0


class SpareConnections:
    """If the server allows no further connection, the worker's `main` one is lent instead."""

    def __init__(self, database: Database, main: ReconnectingConnection, timeout: float) -> None:
        self._database, self._main, self._timeout = database, main, timeout
        self._idle: dict[ReconnectingConnection, float] = {}  # with the time since which

    @asynccontextmanager
    async def borrow(self) -> AsyncIterator[ReconnectingConnection]:
        connection = self._idle.popitem()[0] if self._idle else await self._open()
        try:
            yield connection
        finally:
            if connection is not self._main:
                self._idle[connection] = time.monotonic()

    async def _open(self) -> ReconnectingConnection:
        connection = ReconnectingConnection(self._database, timeout=self._timeout)
        try:
            await connection.run(tree_locks.locked([]))
        except LeafworkError:
            return self._main
        return connection

    def close_idle(self, seconds: float = IDLE_TIMEOUT) -> None:
        for connection, since in list(self._idle.items()):
            if time.monotonic() - since >= seconds:
                del self._idle[connection]
                connection.close()
