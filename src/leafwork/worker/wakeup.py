"""Wakes one coroutine from any thread, cheaply enough to be set after every job."""

import asyncio
from contextlib import suppress


class Wakeup:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._event = asyncio.Event()
        self._is_set = False

    def set(self) -> None:
        if not self._is_set:
            self._is_set = True
            with suppress(RuntimeError):  # a handler's thread may outlive the loop
                self._loop.call_soon_threadsafe(self._event.set)

    async def wait(self, timeout: float | None = None) -> None:
        """Returns at once if it has been set since the last wait."""
        if not self._is_set:
            self._event.clear()
            timer = None if timeout is None else self._loop.call_later(timeout, self._event.set)
            await self._event.wait()
            if timer:
                timer.cancel()
        self._is_set = False
