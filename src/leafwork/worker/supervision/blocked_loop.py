"""Noticing from another thread that the event loop is blocked, and doing the loop's urgent work meanwhile."""

import asyncio
import contextvars
import gc
import sys
import threading
import traceback
from uuid import UUID

from leafwork.jobs.context import running_job
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import registry
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.dispatcher import Dispatcher
from leafwork.worker.execution.attempt import Attempt, Call
from leafwork.worker.execution.context import HandlerContext
from leafwork.worker.reporting.sender import Sender

BLOCKED_AFTER = 0.2  # seconds without a turn
RELIEVE_AFTER = 1.0
RELIEF_INTERVAL = 0.2
STACK_DEPTH = 6


class LoopWatch:
    """Made on the event loop, which is to call `turned` often. Another thread calls `observe`."""

    def __init__(self) -> None:
        self._loop, self._thread = asyncio.get_running_loop(), threading.get_ident()
        self._turns = self._turns_seen = 0
        self._task: asyncio.Task[object] | None = None
        self.blocked_for = 0.0  # since the loop's last turn
        self.held_for = 0.0  # the part of that in which one and the same task or callback has run
        self.holder: Call | None = None  # the call that this belongs to, if it is known

    @property
    def blocked(self) -> bool:
        return self.blocked_for > BLOCKED_AFTER

    def turned(self) -> None:
        self._turns += 1

    def observe(self, seconds: float) -> None:
        """`seconds` have passed since the last look."""
        if self._turns != self._turns_seen:
            self._turns_seen, self._task, self.holder = self._turns, None, None
            self.blocked_for = self.held_for = 0
            return
        self.blocked_for += seconds
        self.held_for += seconds
        if self.blocked and (task := asyncio.current_task(self._loop)) is not self._task:
            self._task, self.holder, self.held_for = task, _call_of(task), 0

    def describe(self) -> str:
        return f"{self.holder or 'something'} blocks the event loop"

    def stack(self) -> str:
        return "".join(traceback.format_stack(sys._current_frames()[self._thread], STACK_DEPTH)).rstrip()


def _call_of(task: asyncio.Task[object] | None) -> Call | None:
    """A task that a handler starts inherits its context. Python 3.11 has no `Task.get_context`."""
    for part in gc.get_referents(task):
        if isinstance(part, contextvars.Context) and isinstance(job := part.get(running_job), HandlerContext):
            return job.call
    return None


class Relief:
    """While the loop is blocked, this gives back the jobs that have not started, reports those that have
    ended, and learns of cancels. The loop repeats the reports later, which the database ignores."""

    def __init__(self, worker: UUID, watch: LoopWatch, dispatcher: Dispatcher, claimer: Claimer) -> None:
        self._worker, self._watch = worker, watch
        self._dispatcher, self._claimer = dispatcher, claimer
        self._loop = asyncio.get_running_loop()
        self._sent: set[Attempt] | None = None  # a set while claims are suspended

    async def run(self, connection: ReconnectingConnection) -> float:
        """A duty. Returns the seconds until its next run."""
        dispatcher = self._dispatcher
        if self._watch.blocked_for > RELIEVE_AFTER:
            sent = self._sent = self._sent or set()
            dispatcher.suspend()
            # This also releases a claim whose answer the loop has yet to read.
            dispatcher.revoke(
                await connection.run(registry.reconcile(self._worker, dispatcher.in_flight.leases()))
            )
            attempts = [each for call in dispatcher.slots.withdraw_unstarted() for each in call.attempts]
            attempts = [
                each for each in dict.fromkeys(attempts + dispatcher.in_flight.ended()) if each not in sent
            ]
            await (sender := Sender(connection)).send(attempts)
            sent |= {*attempts} - {attempt for _, unit in sender.blocked for attempt in unit}
        elif self._sent is not None and not self._claimer.claiming:
            self._sent = None
            dispatcher.resume()
            self._loop.call_soon_threadsafe(self._claimer.nudge)
        return RELIEF_INTERVAL
