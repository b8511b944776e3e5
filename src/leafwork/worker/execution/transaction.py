"""A handler's own transaction, which commits together with its job's completion or not at all."""

import asyncio
import threading
from contextlib import AsyncExitStack, ExitStack
from typing import Any

import psycopg

from leafwork.store.connections.handler_pools import Transactions


class Transaction:
    """One of the two stacks holds the open transaction. Closing it commits, unless an error is under way."""

    def __init__(self, pools: Transactions) -> None:
        self.pools = pools
        self.stack = ExitStack()
        self.astack = AsyncExitStack()
        self.conn: psycopg.Connection[Any] | None = None
        self.aconn: psycopg.AsyncConnection[Any] | None = None
        self._lock = threading.Lock()
        self._alock = asyncio.Lock()

    def connection(self) -> psycopg.Connection[Any]:
        with self._lock:
            self.conn = self.conn or self.stack.enter_context(self.pools.transaction())
            return self.conn

    async def aconnection(self) -> psycopg.AsyncConnection[Any]:
        async with self._alock:
            self.aconn = self.aconn or await self.astack.enter_async_context(self.pools.atransaction())
            return self.aconn
