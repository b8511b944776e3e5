"""Runs claimed jobs, so many at a time: async handlers on the event loop and sync ones on threads.

A slot that finishes a job takes the next from the backlog itself. So a thread goes through a run of sync
jobs without the loop's help, and only a change of side costs a hand-over.
"""

import asyncio
import contextvars
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue
from types import CoroutineType
from typing import Any

from leafwork.jobs.context import running_job
from leafwork.worker.run import Run


@dataclass(slots=True)
class _Slot:
    run: Run | None = None
    task: asyncio.Task[None] | None = None  # the loop keeps only a weak reference
    inbox: SimpleQueue[Run | None] | None = None  # of its thread, once it has one


class Slots:
    """`report` and `hungry` may be called on any thread."""

    def __init__(
        self,
        count: int,
        load: Callable[[Run], Awaitable[None]],
        report: Callable[[Run], None],
        hungry: Callable[[], None],
    ) -> None:
        self._load, self._report, self._hungry = load, report, hungry
        self._loop = asyncio.get_running_loop()
        # Each job gets a copy, so that nothing which one handler sets is seen by the next.
        self._context = contextvars.copy_context()
        self._slots = [_Slot() for _ in range(count)]
        self._free = self._slots.copy()
        self.backlog: deque[Run] = deque()
        self.low_water = 0
        self.finished = 0

    @property
    def free(self) -> int:
        return len(self._free)

    def running(self) -> list[Run]:
        return [run for slot in self._slots if (run := slot.run)]

    def add(self, runs: Iterable[Run]) -> None:
        self.backlog += runs
        while self._free and (run := self._next()):
            self._start(self._free.pop(), run)

    def give_back(self) -> None:
        """Reports the backlog as not run."""
        for run in list(self._until_empty()):
            self._report(run)

    def close(self) -> None:
        self.backlog.clear()
        for slot in self._slots:
            if slot.inbox:
                slot.inbox.put(None)

    def _until_empty(self) -> Iterator[Run]:
        while run := self._next():
            yield run

    def _next(self) -> Run | None:
        try:
            run = self.backlog.popleft()
        except IndexError:
            return None
        if len(self.backlog) == self.low_water:
            self._hungry()
        return run

    def _start(self, slot: _Slot, run: Run | None) -> None:
        slot.run = run
        if run is None:
            slot.task = None
            self._free.append(slot)
            self._hungry()
        elif not run.loaded:
            slot.task = self._loop.create_task(self._load_first(slot, run))
        elif run.task.is_async:
            slot.task = self._loop.create_task(self._run_on_loop(slot, run), context=self._context.copy())
        else:
            self._thread_of(slot).put(run)

    def _finish(self, slot: _Slot, run: Run) -> Run | None:
        slot.run = None
        self.finished += 1
        self._report(run)
        return self._next()

    async def _load_first(self, slot: _Slot, run: Run) -> None:
        try:
            await self._load(run)
        except Exception as error:
            run.fail(error)
            self._start(slot, self._finish(slot, run))
        else:
            self._start(slot, run)

    async def _run_on_loop(self, slot: _Slot, run: Run) -> None:
        if not run.halted:
            running_job.set(run)
            if run.timeout:
                run.deadline = time.monotonic() + run.timeout
            run.coroutine = slot.task
            try:
                run.succeed(await run.call())
            except (KeyboardInterrupt, GeneratorExit):
                raise
            except BaseException as error:
                run.fail(error)
            run.coroutine = None
        self._start(slot, self._finish(slot, run))

    def _thread_of(self, slot: _Slot) -> SimpleQueue[Run | None]:
        if slot.inbox is None:
            slot.inbox = SimpleQueue()
            threading.Thread(
                target=self._serve, args=(slot, slot.inbox), name="leafwork-job", daemon=True
            ).start()
        return slot.inbox

    def _serve(self, slot: _Slot, inbox: SimpleQueue[Run | None]) -> None:
        while run := inbox.get():
            while run and run.loaded and not run.task.is_async:
                slot.run = run
                if not run.halted:
                    self._context.copy().run(self._run_on_thread, run)
                run = self._finish(slot, run)
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._resume, slot, run)

    def _resume(self, slot: _Slot, run: Run | None) -> None:
        self._start(slot, run or self._next())

    def _run_on_thread(self, run: Run) -> None:
        running_job.set(run)
        if run.timeout:
            run.deadline = time.monotonic() + run.timeout
        try:
            value = run.call()
            if type(value) is CoroutineType:  # an async handler under a plain decorator
                value = asyncio.run_coroutine_threadsafe(self._await(run, value), self._loop).result()
            run.succeed(value)
        except BaseException as error:
            run.fail(error)

    async def _await(self, run: Run, coroutine: Coroutine[Any, Any, Any]) -> Any:
        run.coroutine = asyncio.current_task()
        return await coroutine
