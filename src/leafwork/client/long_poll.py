"""Requests that wait for jobs. One connection listens and looks for them all, so a request holds none."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import pulling as store
from leafwork.store.workers.pulling import PullRequest

T = TypeVar("T")

SHORTEST_GAP = 0.002
LONGEST_GAP = 0.5


@dataclass(eq=False)
class _Waiter:
    order: PullRequest
    called: asyncio.Future[None] = field(default_factory=asyncio.Future)  # there may be a job for it
    served: asyncio.Future[bool] = field(default_factory=asyncio.Future)  # whether it got all that it wanted


class LongPoll(Generic[T]):
    """Waiters are called in their order of arrival, one at a time, until a type has run dry. Each claims
    for itself, so jobs are never in the hands of anybody but the request that answers for them."""

    def __init__(self, database: Database, claim: Callable[[PullRequest], Awaitable[list[T]]]) -> None:
        self._database, self._claim = database, claim
        self._waiters: list[_Waiter] = []
        self._caller: asyncio.Task[None] | None = None
        self._news = asyncio.Event()
        self._held_up = False  # jobs are ready that a limit keeps from starting
        self._unannounced_at = 0.0
        self._closed = False

    async def wait(self, order: PullRequest, seconds: float, hung_up: asyncio.Future[Any]) -> list[T]:
        if seconds <= 0 or self._closed:
            return []
        deadline, waiter = time.monotonic() + seconds, _Waiter(order)
        self._join(waiter)
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait((waiter.called, hung_up), timeout=left, return_when="FIRST_COMPLETED")
                if hung_up.done() or self._closed or not waiter.called.done():
                    break
                if jobs := await self._claim(order):
                    waiter.served.set_result(len(jobs) == order.most)
                    return jobs
                waiter.served.set_result(False)
                waiter.called, waiter.served = asyncio.Future(), asyncio.Future()
            return []
        finally:
            self._waiters.remove(waiter)
            if not waiter.served.done():
                waiter.served.set_result(True)  # it took nothing, so the next waiter is to try

    def slot_freed(self) -> None:
        """A report rings no bell for the place under a type's limit that it frees."""
        if self._held_up:
            self._news.set()

    async def close(self) -> None:
        """Sends the waiters away without jobs."""
        self._closed = True
        for waiter in self._waiters:
            waiter.called.cancel()
        if self._caller and not self._caller.done():
            self._caller.cancel()
            await asyncio.wait([self._caller])

    def _join(self, waiter: _Waiter) -> None:
        if self._caller is None or self._caller.done():
            self._news = asyncio.Event()
            self._caller = asyncio.create_task(self._call())
        self._waiters.append(waiter)
        self._news.set()

    def _heard(self, payload: str) -> None:
        if payload == "busy":
            self._unannounced_at = time.monotonic()
        self._news.set()

    async def _call(self) -> None:
        link = ReconnectingConnection(self._database, {"ready": self._heard})
        try:
            while True:
                self._news.clear()
                try:
                    gap = await self._round(link) if self._waiters else None
                except Exception as error:
                    await link.pause(error)
                    continue
                await asyncio.sleep(SHORTEST_GAP)
                with suppress(TimeoutError):
                    async with asyncio.timeout(gap):
                        await self._news.wait()
        finally:
            link.close()

    async def _round(self, link: ReconnectingConnection) -> float:
        """Returns the seconds until the next, unless a notice comes."""
        waiters = self._waiters.copy()
        types = {type for waiter in waiters for type in waiter.order.types}
        peek = await link.run(store.peek(list(types), list({waiter.order.worker_id for waiter in waiters})))
        stocked, self._held_up = set(peek.stocked), bool(peek.stocked)
        for waiter in waiters:
            if stocked.intersection(waiter.order.types) and not waiter.served.done():
                waiter.called.set_result(None)
                if not await asyncio.shield(waiter.served):
                    stocked.difference_update(waiter.order.types)
        # Polling is quick only while work arrives that no notice announces, or that a limit holds up.
        gap = min((time.monotonic() - self._unannounced_at) / 4, 0.1 if self._held_up else LONGEST_GAP)
        return gap if peek.next_due is None else max(0, min(gap, peek.next_due))
