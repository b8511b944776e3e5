"""The threads of `asyncio.to_thread`, on an event loop that is the worker's own."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from leafwork.jobs.context import running_job
from leafwork.worker.execution.attempt import Call
from leafwork.worker.execution.context import HandlerContext

T = TypeVar("T")

SPARE_THREADS = 32


class HandlerThreads(ThreadPoolExecutor):
    """Has a thread for each slot and some more. With asyncio's few, jobs would wait for each other's."""

    def __init__(self, concurrency: int) -> None:
        super().__init__(concurrency + SPARE_THREADS, thread_name_prefix="asyncio")
        self._users: dict[Future[Any], Call] = {}
        self._own = ThreadPoolExecutor(thread_name_prefix="leafwork")  # so that no handler delays a reconnect

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        if not isinstance(job := running_job.get(None), HandlerContext):
            return self._own.submit(function, *args, **kwargs)
        future = super().submit(function, *args, **kwargs)
        self._users[future] = job.call
        future.add_done_callback(self._users.pop)
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._own.shutdown(wait, cancel_futures=cancel_futures)
        super().shutdown(wait, cancel_futures=cancel_futures)

    async def wait_for(self, call: Call) -> None:
        """A cancel does not reach a thread, and a job must not run again while its last run goes on there."""
        if futures := [future for future, user in list(self._users.items()) if user is call]:
            await asyncio.gather(*map(asyncio.wrap_future, futures), return_exceptions=True)

    def abandoned(self) -> int:
        """How many are still at work for a handler that has ended."""
        return sum(call.ended for call in list(self._users.values()))
