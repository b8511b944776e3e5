"""Lets the requests of one worker that arrive during a claim share the next."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable
from typing import Generic, TypeVar

from leafwork.store.pulling import Order

T = TypeVar("T")

MOST_JOBS = 1000


class SharedClaims(Generic[T]):
    """`give_back` gets the jobs of a request that was cancelled while it waited."""

    def __init__(
        self, claim: Callable[[Order], Awaitable[list[T]]], give_back: Callable[[list[T]], Awaitable[None]]
    ) -> None:
        self._claim, self._give_back = claim, give_back
        self._lines: dict[str, deque[tuple[int, asyncio.Future[list[T]]]]] = {}
        self._tasks: set[asyncio.Task[None]] = set()

    async def claim(self, order: Order) -> list[T]:
        key = repr(order._replace(most=0))
        if (line := self._lines.get(key)) is None:
            line = self._lines[key] = deque()
            self._tasks.add(task := asyncio.create_task(self._serve(key, order)))
            task.add_done_callback(self._tasks.discard)
        answer: asyncio.Future[list[T]] = asyncio.get_running_loop().create_future()
        line.append((order.most, answer))
        return await answer

    async def _serve(self, key: str, order: Order) -> None:
        line = self._lines[key]
        try:
            while line:
                party = [line.popleft()]
                while line and sum(most for most, _ in party) + line[0][0] <= MOST_JOBS:
                    party.append(line.popleft())
                await self._share(order, party)
        finally:
            del self._lines[key]

    async def _share(self, order: Order, party: list[tuple[int, asyncio.Future[list[T]]]]) -> None:
        try:
            jobs = await self._claim(order._replace(most=sum(most for most, _ in party)))
            for most, answer in party:
                if not answer.done():
                    answer.set_result(jobs[:most])
                    jobs = jobs[most:]
            if jobs:
                await self._give_back(jobs)
        except Exception as error:
            for _, answer in party:
                if not answer.done():
                    answer.set_exception(error)
