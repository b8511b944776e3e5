"""The threads of `asyncio.to_thread`, on an event loop that is the worker's own."""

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

    def submit(self, function: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future = super().submit(function, *args, **kwargs)
        if isinstance(job := running_job.get(None), HandlerContext):
            self._users[future] = job.call
            future.add_done_callback(self._users.pop)
        return future

    def abandoned(self) -> int:
        """How many are still at work for a handler that was stopped. A cancel does not reach a thread."""
        return sum(bool(call.stop_reason and call.ended) for call in list(self._users.values()))
