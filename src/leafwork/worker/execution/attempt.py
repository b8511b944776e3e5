"""The worker's bookkeeping: an attempt for each claimed job, and a call for each time that a handler runs.

Both are msgspec structs, which are quicker to make than plain objects. A worker makes them for every job.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

import msgspec

from leafwork.worker.execution.outcomes import FollowUps, Outcome, Released, Snoozed

if TYPE_CHECKING:
    from leafwork.jobs.trees import Tree
    from leafwork.store.workers.claims import ClaimedJob
    from leafwork.worker.execution.transaction import Transaction
    from leafwork.worker.runners.task import TaskRunner


class Attempt(msgspec.Struct, eq=False):
    """One job, from its claim to its report."""

    job: ClaimedJob
    lease: int
    runner: TaskRunner
    start_by: float = 0  # a rate has counted it as started, so it must start by then; 0 once it has
    outcome: Outcome | None = None  # a job that is reported without one is released
    revoked: bool = False  # it was cancelled, or its lease was lost
    batch: FollowUps | None = None  # what its batch has enqueued, if it is one of several jobs

    @property
    def timeout(self) -> float | None:
        """0 or None if there is none. A job's 0 lifts its task's timeout."""
        return self.runner.task.spec.timeout if self.job.timeout is None else self.job.timeout


class StopReason(Enum):
    """Why a handler is told to stop."""

    TIMEOUT = auto()
    REVOKED = auto()
    SHUTDOWN = auto()


class Call(msgspec.Struct, eq=False):
    """One call of a handler, which takes one slot. It serves one attempt, or those of a batch."""

    runner: TaskRunner
    attempts: Sequence[Attempt]
    prepared: bool  # False while it needs the database before it can start
    timeout: float | None
    start_by: float
    check_paused: bool = False  # it was claimed so long ago that its jobs may have been paused since

    # What the handler has made through `current()`.
    follow_ups: list[Tree[Any]] | None = None
    transaction: Transaction | None = None
    trace: str | None = None

    # While the handler runs. Times are of the monotonic clock.
    coroutine: asyncio.Task[None] | None = None
    deadline: float = 0
    stop_reason: StopReason | None = None
    stopped_at: float = 0
    stop_noticed: bool = False
    ended: bool = False

    def stop(self, reason: StopReason) -> None:
        """Tells the handler to stop, or keeps it from starting. Called on the event loop."""
        if self.stop_reason is None:
            self.stop_reason, self.stopped_at = reason, time.monotonic()
            if self.coroutine:
                self.stop_noticed = True
                self.coroutine.cancel()

    def stop_if_revoked(self) -> None:
        """A batch goes on for as long as one of its jobs is wanted."""
        if all(attempt.revoked for attempt in self.attempts):
            self.stop(StopReason.REVOKED)

    def was_cut_short(self) -> bool:
        """Whether what a stopped handler returned must be dropped. One that ran through a shutdown without
        noticing it has done its work in full."""
        return self.stop_noticed or self.stop_reason is not StopReason.SHUTDOWN

    def starts_in_time(self) -> bool:
        """Whether it is soon enough after its claim for a rate to have counted it in the right window."""
        if time.monotonic() > self.start_by:
            self.runner.runtime.missed_a_start = True
            return False
        for attempt in self.attempts:
            attempt.start_by = 0
        return True


def released(attempt: Attempt) -> Outcome:
    """The outcome of a job that is to run again through no fault of its own. If it is suspected of a crash,
    its start was counted against it, and a snooze clears that count."""
    return Snoozed(0) if attempt.job.crash_count else Released()
