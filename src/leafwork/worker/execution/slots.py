"""Runs claimed jobs, so many at a time: async handlers on the event loop and sync ones on threads.

A slot that finishes a job takes the next from the backlog itself. So a thread goes through a run of sync
jobs without the loop's help, and only a change of side costs a hand-over.
"""

import asyncio
import contextvars
import threading
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from queue import SimpleQueue

from leafwork.worker.execution import calling
from leafwork.worker.execution.run import Run


@dataclass(slots=True)
class _Slot:
    run: Run | None = None
    task: asyncio.Task[None] | None = None  # the loop keeps only a weak reference
    inbox: SimpleQueue[Run | None] | None = None  # of its thread, once it has one


class Slots:
    """`prepare` says whether a run is still to be run here. The other two are called on any thread."""

    def __init__(
        self,
        count: int,
        prepare: Callable[[Run], Awaitable[bool]],
        report: Callable[[Run], None],
        hungry: Callable[[], None],
    ) -> None:
        self._prepare, self._report, self._hungry = prepare, report, hungry
        self._loop = asyncio.get_running_loop()
        self._wait_for = calling.waiting_on(self._loop)
        # Each job gets a copy, so that nothing which one handler sets is seen by the next.
        self._context = contextvars.copy_context()
        self._slots = [_Slot() for _ in range(count)]
        self._free = self._slots.copy()
        self.backlog: deque[Run] = deque()
        self.open = True
        self.low_water = 0
        self.finished = 0

    @property
    def free(self) -> int:
        return len(self._free)

    def running(self) -> list[Run]:
        return [run for slot in self._slots if (run := slot.run)]

    def add(self, runs: Iterable[Run], first: bool = False) -> None:
        self.backlog.extendleft(reversed(list(runs))) if first else self.backlog.extend(runs)
        if not self.open:
            self.give_back()
        while self._free and (run := self._next()):
            self._start(self._free.pop(), run)

    def give_back(self) -> None:
        """Reports the backlog as not run."""
        with suppress(IndexError):
            while True:
                self._report(self.backlog.popleft())

    def close(self) -> None:
        self.open = False
        self.backlog.clear()
        for slot in self._slots:
            if slot.inbox:
                slot.inbox.put(None)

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
        elif not run.prepared:
            slot.task = self._loop.create_task(self._prepare_first(slot, run))
        elif run.task.is_async:
            slot.task = self._loop.create_task(self._run_on_loop(slot, run), context=self._context.copy())
        else:
            self._thread_of(slot).put(run)

    def _finish(self, slot: _Slot, run: Run) -> Run | None:
        slot.run = None
        self.finished += 1
        self._report(run)
        return self._next()

    async def _prepare_first(self, slot: _Slot, run: Run) -> None:
        try:
            run.prepared = await self._prepare(run)
        except Exception as error:
            run.fail(error)
        self._start(slot, run if run.prepared else self._finish(slot, run))

    async def _run_on_loop(self, slot: _Slot, run: Run) -> None:
        if run.halted or (run.start_by and not run.starts_in_time()):
            run.fail(None)
        else:
            await calling.on_loop(run, slot.task)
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
            while run and run.prepared and not run.task.is_async:
                slot.run = run
                if run.halted or (run.start_by and not run.starts_in_time()):
                    run.fail(None)
                else:
                    self._context.copy().run(calling.on_thread, run, self._wait_for)
                run = self._finish(slot, run)
            with suppress(RuntimeError):  # the loop has closed
                self._loop.call_soon_threadsafe(self._resume, slot, run)

    def _resume(self, slot: _Slot, run: Run | None) -> None:
        self._start(slot, run or self._next())
