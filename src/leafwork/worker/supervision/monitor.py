"""Watches a worker's handlers from a thread, so that it works while one of them blocks the event loop.

A handler that is past its timeout, or whose job is cancelled, is told to stop. In a supervised process, one
that goes on is interrupted, and if that fails too it is *stuck*. The process then asks to be replaced, and
to be killed once its other jobs have finished.
"""

import logging
import resource
import sys
import time
from collections.abc import Iterator

from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.dispatcher import Dispatcher
from leafwork.worker.execution import interrupts
from leafwork.worker.execution.attempt import Call, StopReason
from leafwork.worker.execution.runtime import Runtime
from leafwork.worker.reporting.reporter import Reporter
from leafwork.worker.supervision.blocked_loop import RELIEVE_AFTER, LoopWatch
from leafwork.worker.supervision.config import (
    HANDLER_STOP_TIMEOUT,
    REPLACE_AFTER,
    TICK,
    ProcessConfig,
    Stopwatch,
)
from leafwork.worker.supervision.watchdog import MAX_TROUBLE, SharedState

log = logging.getLogger("leafwork")

INTERRUPT_TIMEOUT = 1.0  # for a handler to end once it is interrupted, or the grace period is over
MAX_ABANDONED_THREADS = 16


def _peak_memory() -> int:
    """In bytes."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


class Monitor:
    """`state` is private to the process if it has no `config`, which means that it has no supervisor."""

    def __init__(
        self,
        lease: float,
        config: ProcessConfig | None,
        state: SharedState,
        runtime: Runtime,
        watch: LoopWatch,
        dispatcher: Dispatcher,
        claimer: Claimer,
        reporter: Reporter,
    ) -> None:
        self._lease, self._config, self._state, self._runtime = lease, config, state, runtime
        self._watch, self._dispatcher, self._claimer, self._reporter = watch, dispatcher, claimer, reporter
        self._alone = bool(config and config.runs_one_job)
        self._stopwatch = Stopwatch()
        self._troubles: list[str] = []
        self.heartbeat_at = time.monotonic()  # of the last one that the database answered

    @property
    def trouble(self) -> str | None:
        """What keeps this worker, or some of its slots, from making progress."""
        return "; ".join(self._troubles) or None

    async def run(self, _: object) -> float:
        """A duty. Returns the seconds until its next run."""
        passed, watch, now = self._stopwatch.lap(), self._watch, time.monotonic()
        watch.observe(passed)
        calls = self._dispatcher.slots.running()
        frozen = {c for c in calls if c.needs_the_loop and c is not watch.holder} if watch.blocked else set()
        for call in calls:
            if call in frozen or call.waiting_since:
                call.postpone(passed)
            elif 0 < call.deadline < now:
                call.stop(StopReason.TIMEOUT)
            if call.attempts[0].revoked:
                call.stop_if_revoked()
        stuck = [call for call in calls if call not in frozen and self._is_stuck(call, now)]
        if self._config:
            self._consider_retiring(self._config)
            self._tell_supervisor(calls, frozen, stuck)
        self._note_troubles(list(self._find_troubles(calls, stuck, now)))
        self._state.ticked_at = now
        return TICK

    def _is_stuck(self, call: Call, now: float) -> bool:
        """Interrupts the handler when it is time to."""
        if not call.stop_reason or not call.prepared or call.ended:
            return False
        if call.stop_reason is StopReason.SHUTDOWN:
            return now > call.stopped_at + INTERRUPT_TIMEOUT
        holds_the_loop = call is self._watch.holder and self._watch.held_for > RELIEVE_AFTER
        overdue = now - call.stopped_at - HANDLER_STOP_TIMEOUT
        if self._config and not call.interrupted and (holds_the_loop or overdue > 0):
            call.interrupted = True
            log.warning("%s has not stopped, so it is interrupted", call)
            interrupts.abort_transaction(call)
            if holds_the_loop:
                interrupts.interrupt_loop()
            elif thread := self._dispatcher.slots.thread_running(call):
                interrupts.interrupt_thread(call, thread)
        return overdue > INTERRUPT_TIMEOUT

    def _consider_retiring(self, config: ProcessConfig) -> None:
        slots = self._dispatcher.slots
        if self._state.retire:
            self._retire()
        elif config.max_jobs and slots.finished + len(slots.running()) >= config.max_jobs:
            self._retire(f"it has started {config.max_jobs:,} jobs")
        elif config.max_memory and slots.finished and (used := _peak_memory()) > config.max_memory:
            self._retire(f"it has used {used / 2**20:,.0f} MB of memory")
        elif (threads := self._runtime.threads) and threads.abandoned() >= MAX_ABANDONED_THREADS:
            self._retire("handlers that were stopped have left their threads running")

    def _retire(self, reason: str | None = None) -> None:
        if not self._state.retired:
            if reason:
                log.info("this process is replaced, since %s", reason)
            self._dispatcher.close()
            self._state.busy = len(self._dispatcher.slots.running())
            self._state.retired = self._state.wants_replacing = True

    def _tell_supervisor(self, calls: list[Call], frozen: set[Call], stuck: list[Call]) -> None:
        state, watch = self._state, self._watch
        blocked = watch.held_for > REPLACE_AFTER and not self._alone
        # Jobs that are frozen behind a blocked loop can go on only if whatever blocks it is stopped.
        starved = blocked and watch.held_for > self._lease and any(call.coroutine for call in frozen)
        if starved and watch.holder and not watch.holder.ended:
            watch.holder.stop(StopReason.BLOCKING)
        elif starved:
            state.kill_is_crash = True
        if any(call.stop_reason is StopReason.BLOCKING for call in stuck):
            state.kill_is_crash = True
        state.busy = len(calls) - len(frozen) - len(stuck)
        state.wants_replacing |= blocked or bool(stuck)
        if (stuck or state.kill_is_crash) and not state.busy:
            self._retire()
            if watch.blocked_for > 2 * RELIEVE_AFTER or not self._dispatcher.in_flight.ended():
                state.kill_at = time.monotonic()

    def _find_troubles(self, calls: list[Call], stuck: list[Call], now: float) -> Iterator[str]:
        if blocked := self._watch.held_for > RELIEVE_AFTER and not self._alone:
            yield self._watch.describe()
        for call in stuck[:3]:
            if call.stop_reason is not StopReason.SHUTDOWN:
                yield f"{call} was told to stop and has not"
        if any(0 < call.waiting_since < now - self._lease for call in calls):
            yield "handlers have waited a whole lease for a connection, since others hold all of pool_size"
        since = now - self._lease / 2
        failing = not self._watch.blocked and [
            f"its {what} do not go through{f': {error}' if error else ''}"
            for what, began, error in (
                ("reports", self._reporter.waiting_since(), self._reporter.last_error),
                ("claims", self._claimer.failing_since, self._claimer.last_error),
            )
            if began and began < since
        ]
        if outage := self.heartbeat_at < since:
            yield "the database does not answer its heartbeats"
        elif failing:
            yield from failing
        all_stuck = bool(stuck) and len(stuck) == self._dispatcher.slots.count
        self._state.stalled = blocked or all_stuck or bool(failing and not outage)

    def _note_troubles(self, troubles: list[str]) -> None:
        if troubles != self._troubles:
            for trouble in troubles:
                if trouble not in self._troubles:
                    where = f", in:\n{self._watch.stack()}" if trouble == self._watch.describe() else ""
                    log.warning("%s%s", trouble, where)
            self._troubles = troubles
            self._state.trouble = (self.trouble or "").encode(errors="replace")[:MAX_TROUBLE]
