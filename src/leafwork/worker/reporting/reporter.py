"""Reports finished attempts. Whatever ends while one statement is under way goes into the next.

That happens on the worker's main connection. Three sorts of work get a spare connection instead, so that they
hold up nothing else: a large report, the wait for a locked tree, and the reports behind one that is slow.
"""

import asyncio
import time
from collections import deque
from collections.abc import Coroutine
from typing import Any

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.jobs import tree_locks
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.execution.attempt import Attempt, Call
from leafwork.worker.execution.outcomes import Completed
from leafwork.worker.execution.runtime import Runtime
from leafwork.worker.reporting import statements
from leafwork.worker.reporting.sender import Sender, WithClaim
from leafwork.worker.reporting.spare_connections import SpareConnections
from leafwork.worker.wakeup import Wakeup

# Of one statement.
MAX_ATTEMPTS = 2000
MAX_BYTES = 32 * 2**20

# Attempts in a report that goes with a claim; a longer one is sent while claims go on.
MAX_REPORTS_WITH_CLAIM = 32
POLL_INTERVAL = 0.25  # for progress to write, for slow reports, and for trees that are no longer locked

LARGE_BYTES = 2**20  # an outcome of this size is reported by itself
SLOWEST_BYTES_PER_SECOND = 100_000  # a large report is taken for lost only if it is slower than this
MAX_LARGE_REPORTS = 2  # at a time, on spare connections
SLOW_REPORT = 0.5  # seconds, after which the reports behind it go ahead
RELIEF_POLL = 0.005
# A wait for a locked tree gets its turn even if transactions follow each other without a gap.
LOCK_WAIT = 0.1


def _size(attempt: Attempt) -> int:
    return attempt.outcome.size if isinstance(attempt.outcome, Completed) else 0


def _take(queue: deque[Attempt]) -> tuple[list[Attempt], int]:
    """Takes as many attempts as fit a statement, or else one large one, which it gives the size of too.
    Those that share follow-ups are never split."""
    attempts: list[Attempt] = []
    total = large = 0
    for _ in range(min(len(queue), MAX_ATTEMPTS)):
        attempts.append(attempt := queue.popleft())
        if isinstance(outcome := attempt.outcome, statements.COMPLETED):
            total += outcome.size
            if outcome.size >= LARGE_BYTES:
                if len(attempts) == 1:
                    large = total
                else:
                    queue.appendleft(attempts.pop())
                break
            if total > MAX_BYTES:
                break
    while queue and queue[0].batch and queue[0].batch is attempts[-1].batch:
        attempts.append(queue.popleft())
    return attempts, large


class Reporter:
    _claimer: Claimer

    def __init__(
        self,
        connection: ReconnectingConnection,
        spares: SpareConnections,
        in_flight: InFlight,
        runtime: Runtime,
    ) -> None:
        self.pending: deque[Attempt] = deque()
        self._connection, self._spares, self._in_flight, self._runtime = (
            connection,
            spares,
            in_flight,
            runtime,
        )
        self._wakeup = Wakeup()
        self._tasks: set[asyncio.Task[None]] = set()
        self._large_reports = 0
        self._current: tuple[float, Sender] | None = None  # on the main connection, with its start
        # What waits for other transactions: by the root of a locked tree, and units that want another lock.
        self._by_locked_root: dict[int, deque[Attempt]] = {}
        self._blocked_units: deque[list[Attempt]] = deque()
        self._blocked_wakeup = Wakeup()

    def waiting_since(self) -> float | None:
        """The monotonic time since which the current report has been failing or unanswered."""
        return self._current and self._current[0]

    def locked_roots(self) -> list[int]:
        """The trees for whose locks finished jobs wait. May be called on any thread."""
        return list(self._by_locked_root)

    @property
    def last_error(self) -> str | None:
        """Why the current report has not been stored yet."""
        return self._current[1].last_error if self._current else None

    def report(self, call: Call) -> None:
        """May be called on any thread."""
        for attempt in call.attempts:
            attempt.ended = True
        self.pending.extend(call.attempts)
        self._wakeup.set()

    async def serve(self, claimer: Claimer) -> None:
        self._claimer = claimer
        for part in self._report_pending(), self._relieve(), self._retry_blocked():
            self._start(part)
        try:
            while True:
                await asyncio.wait(self._tasks, timeout=POLL_INTERVAL, return_when=asyncio.FIRST_EXCEPTION)
                for task in [task for task in self._tasks if task.done()]:
                    self._tasks.remove(task)
                    task.result()
                self._spares.close_idle()
        finally:
            for task in self._tasks:
                task.cancel()
            await asyncio.gather(*self._tasks, return_exceptions=True)
            self._spares.close_idle(0)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.add(asyncio.create_task(work))

    async def _report_pending(self) -> None:
        while True:
            await self._wakeup.wait(POLL_INTERVAL)
            if self.pending or self._runtime.progress:
                self._current = time.monotonic(), (sender := Sender(self._connection))
                await self._report_next(sender, self._claimer.report_and_claim)
                self._current = None

    async def _relieve(self) -> None:
        """Reports what is pending for as long as a slow report occupies the main connection."""
        while True:
            await asyncio.sleep(POLL_INTERVAL)
            slow = self._current
            if slow and self.pending and time.monotonic() > slow[0] + SLOW_REPORT:
                async with self._spares.borrow() as connection:
                    while self._current is slow:
                        await self._report_next(Sender(connection))
                        await asyncio.sleep(0 if self.pending else RELIEF_POLL)

    async def _report_next(self, sender: Sender, with_claim: WithClaim | None = None) -> None:
        attempts, large = _take(self.pending)
        if self.pending:
            self._wakeup.set()
        if progress := statements.progress(self._runtime):
            await sender.connection.run_with_retry(progress)
        sender.extra_time = large / SLOWEST_BYTES_PER_SECOND
        if large and self._large_reports < MAX_LARGE_REPORTS:
            self._large_reports += 1
            self._start(self._report_large(attempts, sender.extra_time))
        elif attempts:
            brief = not large and len(attempts) <= MAX_REPORTS_WITH_CLAIM
            await self._report(sender, attempts, with_claim if brief else None, set(self._by_locked_root))

    async def _report_large(self, attempts: list[Attempt], extra_time: float) -> None:
        async with self._spares.borrow() as connection:
            await self._report(Sender(connection, extra_time=extra_time), attempts)
        self._large_reports -= 1

    async def _report(
        self,
        sender: Sender,
        attempts: list[Attempt],
        with_claim: WithClaim | None = None,
        locked_roots: set[int] | None = None,
    ) -> None:
        await sender.send(
            sender.without_locked(attempts, locked_roots) if locked_roots else attempts, with_claim
        )
        if sender.blocked:
            blocked = {attempt for _, unit in sender.blocked for attempt in unit}
            attempts = [attempt for attempt in attempts if attempt not in blocked]
            for root, unit in sender.blocked:
                if root is None:
                    self._blocked_units.append(unit)
                else:
                    self._by_locked_root.setdefault(root, deque()).extend(unit)
            self._blocked_wakeup.set()
        self._in_flight.remove(attempts)
        if attempts and (sender.blocked or not sender.claimed):
            self._claimer.nudge()

    async def _retry_blocked(self) -> None:
        while True:
            await self._blocked_wakeup.wait(None)
            while self._by_locked_root or self._blocked_units:
                async with self._spares.borrow() as connection:
                    moved = await self._retry_trees(connection) | await self._retry_unit(connection)
                # Behind a pooler, a wait occupies a connection that others share.
                await asyncio.sleep(0 if moved else POLL_INTERVAL - LOCK_WAIT)

    async def _retry_trees(self, connection: ReconnectingConnection) -> bool:
        """Hands back the attempts whose trees are free again, or else waits for one of the trees, each in
        its turn. Returns whether any attempt has got further."""
        if not (roots := list(self._by_locked_root)):
            return False
        locked = await connection.run_with_retry(tree_locks.locked(roots))
        if free := [root for root in roots if root not in locked]:
            for root in free:
                self.pending.extend(self._by_locked_root.pop(root))
            self._wakeup.set()
            return True
        self._by_locked_root[roots[0]] = queue = self._by_locked_root.pop(roots[0])
        if _size(queue[0]) >= LARGE_BYTES:  # too large to send again and again
            return False
        await self._report(sender := Sender(connection, LOCK_WAIT), _take(queue)[0])
        if not queue:
            del self._by_locked_root[roots[0]]
        return not sender.blocked

    async def _retry_unit(self, connection: ReconnectingConnection) -> bool:
        if not self._blocked_units:
            return False
        unit = self._blocked_units.popleft()
        sender = Sender(connection, extra_time=sum(map(_size, unit)) / SLOWEST_BYTES_PER_SECOND)
        await self._report(sender, unit)
        return not sender.blocked
