"""Requests that wait for jobs. One connection listens and polls for them all, so a request holds none."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, TypeAlias, TypeVar

from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import pulling as store
from leafwork.store.workers.pulling import PullRequest

T = TypeVar("T")

# A protocol completes this future when its client has gone away, which ends a call that waits.
Disconnected: TypeAlias = asyncio.Future[Any]

MIN_POLL_INTERVAL = 0.002
MAX_POLL_INTERVAL = 0.5
LIMITED_POLL_INTERVAL = 0.1  # the longest, while a limit keeps ready jobs from starting


@dataclass(eq=False)
class _Waiter:
    request: PullRequest
    woken: asyncio.Future[None] = field(default_factory=asyncio.Future)
    # Set after the waiter has claimed: whether jobs may be left for the next one.
    more_left: asyncio.Future[bool] = field(default_factory=asyncio.Future)


class LongPoll:
    """Wakes the waiters one at a time, oldest first, until their type has no ready job left.

    Each waiter claims for itself, so no job is ever claimed for a request that has already ended.
    """

    def __init__(self, database: Database) -> None:
        self._database = database
        self._waiters: list[_Waiter] = []
        self._poller: asyncio.Task[None] | None = None
        self._poll_now = asyncio.Event()
        self._limited = False  # the last poll found ready jobs, which a limit may keep from starting
        self._throttled_at = 0.0  # when the database last said that it is leaving out notifications
        self._closed = False

    async def wait(
        self,
        request: PullRequest,
        seconds: float,
        disconnected: Disconnected,
        claim: Callable[[PullRequest], Awaitable[list[T]]],
    ) -> list[T]:
        """Calls `claim` whenever there may be a job, until it returns some or the time is up."""
        if seconds <= 0 or self._closed:
            return []
        deadline, waiter = time.monotonic() + seconds, _Waiter(request)
        self._add(waiter)
        try:
            while (left := deadline - time.monotonic()) > 0:
                await asyncio.wait((waiter.woken, disconnected), timeout=left, return_when="FIRST_COMPLETED")
                if disconnected.done() or self._closed or not waiter.woken.done():
                    break
                jobs = await claim(request)
                waiter.more_left.set_result(len(jobs) == request.max_jobs)
                if jobs:
                    return jobs
                waiter.woken, waiter.more_left = asyncio.Future(), asyncio.Future()
            return []
        finally:
            self._waiters.remove(waiter)
            if not waiter.more_left.done():
                waiter.more_left.set_result(True)  # it claimed nothing, so the next waiter should try

    def slot_freed(self) -> None:
        """Finishing a job frees a concurrency slot but sends no NOTIFY, so poll."""
        if self._limited:
            self._poll_now.set()

    async def close(self) -> None:
        """Makes every `wait` return without jobs."""
        self._closed = True
        for waiter in self._waiters:
            waiter.woken.cancel()
        if self._poller and self._poller.cancel():
            await asyncio.wait([self._poller])

    def _add(self, waiter: _Waiter) -> None:
        if self._poller is None or self._poller.done():
            self._poll_now = asyncio.Event()
            self._poller = asyncio.create_task(self._keep_polling())
        self._waiters.append(waiter)
        self._poll_now.set()

    def _on_notification(self, payload: str) -> None:
        if payload == "busy":
            self._throttled_at = time.monotonic()
        self._poll_now.set()

    async def _keep_polling(self) -> None:
        connection = ReconnectingConnection(self._database, {"ready": self._on_notification})
        try:
            while True:
                self._poll_now.clear()
                try:
                    interval = await self._poll(connection) if self._waiters else None
                except Exception as error:
                    await connection.pause(error)
                    continue
                await asyncio.sleep(MIN_POLL_INTERVAL)
                with suppress(TimeoutError):
                    async with asyncio.timeout(interval):
                        await self._poll_now.wait()
        finally:
            connection.close()

    async def _poll(self, connection: ReconnectingConnection) -> float:
        """Returns the seconds until the next poll, unless a notification comes first."""
        waiters = self._waiters.copy()
        types = {type for waiter in waiters for type in waiter.request.types}
        workers = {waiter.request.worker_id for waiter in waiters}
        found = await connection.run(store.poll_types(list(types), list(workers)))
        self._limited = bool(found.ready_types)
        for waiter in waiters:
            if found.ready_types.intersection(waiter.request.types) and not waiter.more_left.done():
                waiter.woken.set_result(None)
                if not await asyncio.shield(waiter.more_left):
                    found.ready_types.difference_update(waiter.request.types)
        # Polling is fast only where no notification will come: while they are throttled, or under a limit.
        longest = connection.poll_interval(MAX_POLL_INTERVAL)
        if self._limited:
            longest = min(longest, LIMITED_POLL_INTERVAL)
        interval = min((time.monotonic() - self._throttled_at) / 4, longest)
        return interval if found.next_due is None else max(0, min(interval, found.next_due))
