"""Runs the jobs that are suspected of crashing or blocking their worker in processes of their own.

A shared process claims such a job like any other, but gives it no slot. It assigns it to a child process,
which moves the job to a lease of its own and runs nothing else meanwhile.
"""

import asyncio
import logging
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sized
from contextlib import suppress

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.worker.execution.attempt import Attempt, Call
from leafwork.worker.supervision.process import WorkerProcess, start_process
from leafwork.worker.supervision.process_config import TICK, ProcessConfig
from leafwork.worker.supervision.shared_state import SharedState
from leafwork.worker.wakeup import Wakeup

log = logging.getLogger("leafwork")

SUSPECT_CRASH_COUNT = 2  # store/workers/registry.sql says what each count means
# In seconds.
START_INTERVAL = 1.0  # between one child's start and the next
LONG_WAIT = 10.0  # if no child has come free for this long, another starts even past `max_isolated`
MAX_IDLE = 10.0


class Suspects:
    """`config` is this process's own. Only a supervised, shared one starts children. `report` gives a job
    back, unless a child has taken it."""

    def __init__(
        self, connection: ReconnectingConnection, config: ProcessConfig | None, report: Callable[[Call], None]
    ) -> None:
        self._connection, self._config, self._report = connection, config, report
        self.available = config is not None and not config.runs_one_job
        self._waiting: deque[Call] = deque()
        self._children: dict[WorkerProcess, Call | None] = {}
        self._wakeup = Wakeup()
        self._assigned_at = self._started_at = 0.0

    def applies_to(self, attempt: Attempt) -> bool:
        return self.available and attempt.job.crash_count >= SUSPECT_CRASH_COUNT

    def add(self, calls: list[Call]) -> None:
        self._waiting += calls
        self._wakeup.set()

    @property
    def is_busy(self) -> bool:
        return any(list(self._children.values()))

    def release_waiting(self) -> None:
        """May be called on any thread."""
        while call := self._take():
            self._report(call)

    def _take(self) -> Call | None:
        try:
            return self._waiting.popleft()
        except IndexError:
            return None

    def stop(self) -> None:
        for child in self._children:
            child.stop()

    async def serve(self) -> None:
        try:
            while True:
                await self._wakeup.wait(TICK / 2 if self._waiting or self._children else None)
                self._collect()
                self._release_revoked()
                self._assign(time.monotonic())
        finally:
            self.stop()
            await asyncio.gather(*[child.supervision for child in self._children])

    def _release_revoked(self) -> None:
        for call in [call for call in self._waiting.copy() if call.attempts[0].revoked]:
            with suppress(ValueError):  # another thread has released it
                self._waiting.remove(call)
                self._report(call)

    def _collect(self) -> None:
        for child, call in list(self._children.items()):
            gone = child.supervision.done()
            if call and (gone or child.state.assignments_done == child.state.assignments):
                self._report(call)
                self._children[child] = None
            if gone:
                del self._children[child]

    def _assign(self, now: float) -> None:
        assert self._config
        free = [
            c
            for c, call in self._children.items()
            if (c.served or c.is_starting) and not (call or c.exited or c.state.retire or c.state.retired)
        ]
        for child in free:
            if child.served and (call := self._take()):
                self._children[child] = call
                log.warning("%s may have brought down or blocked a process, so it runs alone", call)
                child.state.assigned_lease = call.attempts[0].lease
                child.state.assigned_job = call.attempts[0].job.id
                child.state.assignments += 1
                self._assigned_at = now
            elif not self._waiting and max(self._assigned_at, self._started_at) < now - MAX_IDLE:
                child.state.retire = True
        # They start one at a time, since the crash may have come from a lack of memory.
        has_room = len(self._children) < self._config.max_isolated or self._assigned_at < now - LONG_WAIT
        if self._waiting and not free and has_room and self._started_at < now - START_INTERVAL:
            if started := start_process(self._config.for_one_job("suspects"), self._connection):
                self._children[started] = None
            self._started_at = now


async def run_assignments(
    state: SharedState, take: Callable[[int, int], Awaitable[None]], in_flight: Sized
) -> None:
    """The child's side. `take` starts a job, given its lease and its id, if it can start now."""
    taken = 0
    while True:
        if state.assignments > taken:
            await take(state.assigned_lease, state.assigned_job)
            taken = state.assignments
        if not in_flight:
            state.assignments_done = taken
        await asyncio.sleep(TICK / 5)
