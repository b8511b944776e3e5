"""Calls that arrive while a statement is under way share the next one, and its commit."""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Hashable, Sequence
from typing import Generic, TypeVar

from leafwork.errors import DatabaseError, DatabaseUnavailable, LockTimeout

T = TypeVar("T")
R = TypeVar("R")

MAX_BYTES = 2**20
PATIENCE = 0.02  # a statement that takes longer may be waiting for a lock, so the next does not wait for it


class _Group(Generic[T, R]):
    answers: asyncio.Task[Sequence[R]]

    def __init__(self, room: int) -> None:
        self.items: list[T] = []
        self.keys: set[Hashable] = set()
        self.room = room


class Coalescer(Generic[T, R]):
    """`send` gives an answer for each item. The sizes of the items in one call add up to `room` at most."""

    def __init__(self, send: Callable[[list[T]], Awaitable[Sequence[R]]], room: int = MAX_BYTES) -> None:
        self._send, self._room = send, room
        self._latest: dict[Hashable, _Group[T, R]] = {}

    async def join(self, item: T, size: int, lane: Hashable = None, keys: Collection[Hashable] = ()) -> R:
        """Items go together only if they are in one lane, and have no key in common."""
        if size < self._room:
            party = self._latest.get(lane)
            if party is None or party.room < size or not party.keys.isdisjoint(keys):
                party = self._form(lane, after=party)
            place = len(party.items)
            party.items.append(item)
            party.keys.update(keys)
            party.room -= size
            try:
                return (await asyncio.shield(party.answers))[place]
            except DatabaseError as error:
                # Another item may be the cause. But after a lost connection, this one may have been stored.
                lost = isinstance(error, DatabaseUnavailable) and not isinstance(error, LockTimeout)
                if lost or len(party.items) == 1:
                    raise
        return (await self._send([item]))[0]

    def _form(self, lane: Hashable, after: _Group[T, R] | None) -> _Group[T, R]:
        async def leave(ahead: asyncio.Task[Sequence[R]] | None) -> Sequence[R]:
            try:
                if ahead:
                    await asyncio.wait([ahead], timeout=PATIENCE)
                party.room = -1
                return await self._send(party.items)
            finally:
                if self._latest.get(lane) is party:
                    del self._latest[lane]

        party = self._latest[lane] = _Group(self._room)
        party.answers = asyncio.create_task(leave(after.answers if after else None))
        return party
