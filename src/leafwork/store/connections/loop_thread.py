"""Runs a coroutine on its own thread and event loop, so that users' code which blocks cannot delay it."""

import asyncio
import threading
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any


class LoopThread:
    def __init__(self, name: str, main: Coroutine[Any, Any, None]) -> None:
        self.loop = asyncio.new_event_loop()
        self._task = self.loop.create_task(main)
        self._thread = threading.Thread(target=self._run, name=name, daemon=True)
        self._thread.start()

    def _run(self) -> None:
        with suppress(asyncio.CancelledError):
            self.loop.run_until_complete(self._task)
        self.loop.close()

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self._task.cancel)
        self._thread.join()
