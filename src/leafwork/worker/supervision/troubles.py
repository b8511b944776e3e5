"""Finds what keeps a worker from making progress, and logs it. Its heartbeat and health check pass it on."""

import logging
import time
from collections.abc import Iterator

from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.execution.attempt import Call, StopReason
from leafwork.worker.reporting.reporter import Reporter
from leafwork.worker.supervision.blocked_loop import RELIEVE_AFTER, LoopWatch

log = logging.getLogger("leafwork")

MOST_NAMED = 3
LONG_GAP = 1.0  # seconds between two updates, which mean that the whole process was frozen


class Troubles:
    """A worker's current troubles. `watch` is None where a blocked event loop hurts no other job."""

    def __init__(self, lease: float, watch: LoopWatch | None, claimer: Claimer, reporter: Reporter) -> None:
        self._lease, self._watch, self._claimer, self._reporter = lease, watch, claimer, reporter
        self._found: list[str] = []
        self._locked_since: dict[int, float] = {}  # by the root of the tree
        self._updated_at = self._running_since = time.monotonic()
        self.heartbeat_at = time.monotonic()  # of the last one that the database answered
        self._outage_at = 0.0  # when the database was last found not to answer
        self.stalled = False  # no job can be run or reported, and an outage is not the cause

    def __str__(self) -> str:
        return "; ".join(self._found)

    def update(self, calls: list[Call], stuck: list[Call], loop_is_blocked: bool) -> None:
        now, watch = time.monotonic(), self._watch
        if loop_is_blocked or now - self._updated_at > LONG_GAP:
            self._running_since = (
                now  # so a statement that went unanswered meanwhile is not the database's fault
            )
        self._updated_at = now
        blocker = [watch.describe()] if watch and watch.held_for > RELIEVE_AFTER else []
        outage = self._has_lasted(self.heartbeat_at, now)
        if outage:
            self._outage_at = now
        failing = ["the database does not answer"] if outage else list(self._of_statements(now))
        found = [*blocker, *self._of_handlers(calls, stuck, now), *self._of_locks(now), *failing]
        known = {trouble.partition(":")[0] for trouble in self._found}  # an error's text may keep changing
        for trouble in found:
            if trouble.partition(":")[0] not in known:
                log.warning(
                    "%s%s", trouble, f", in:\n{watch.stack()}" if watch and trouble in blocker else ""
                )
        self._found, self.stalled = found, bool(blocker or (failing and not outage))

    def _has_lasted(self, since: float | None, now: float) -> bool:
        return since is not None and now - max(since, self._running_since) > self._lease / 2

    def _of_handlers(self, calls: list[Call], stuck: list[Call], now: float) -> Iterator[str]:
        for call in stuck[:MOST_NAMED]:
            if call.stop_reason is not StopReason.SHUTDOWN:
                yield f"{call} was told to stop and has not"
        if any(self._has_lasted(call.waiting_since or None, now) for call in calls):
            yield "handlers wait for a connection, since others have long held all that pool_size allows"

    def _of_locks(self, now: float) -> Iterator[str]:
        self._locked_since = {
            root: self._locked_since.get(root, now) for root in self._reporter.locked_roots()
        }
        for root in sorted(self._locked_since)[:MOST_NAMED]:
            if self._has_lasted(self._locked_since[root], now):
                yield f"finished jobs wait for an open transaction that has locked the tree of job {root}"

    def _of_statements(self, now: float) -> Iterator[str]:
        for what, since, error in (
            ("reports", self._reporter.waiting_since(), self._reporter.last_error),
            ("claims", self._claimer.failing_since, self._claimer.last_error),
        ):
            if since and self._has_lasted(max(since, self._outage_at), now):
                yield f"its {what} do not go through{f': {error}' if error else ''}"
