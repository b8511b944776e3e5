"""Reports finished attempts. Whatever ends while one statement is under way goes into the next."""

import logging
import time
from collections import deque

from leafwork.errors import DatabaseError, LockTimeout
from leafwork.jobs.failures import describe_error
from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS, ReconnectingConnection
from leafwork.store.workers import claims
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.execution.attempt import Attempt, Call
from leafwork.worker.execution.outcomes import Completed, ReturnedTree, failed
from leafwork.worker.execution.runtime import Runtime
from leafwork.worker.reporting import statements
from leafwork.worker.reporting.statements import Statement
from leafwork.worker.wakeup import Wakeup

log = logging.getLogger("leafwork")

# Of one statement.
MAX_ATTEMPTS = 2000
MAX_BYTES = 32 * 2**20

# Attempts in a report that goes with a claim; a longer one is sent while claims go on.
MAX_REPORTS_WITH_CLAIM = 32
POLL_INTERVAL = 0.25  # for progress to write, and for trees that are no longer locked


def _units(attempts: list[Attempt]) -> list[list[Attempt]]:
    """Groups the attempts that must share a statement. If a batch that enqueued trees were reported in two,
    both would insert them."""
    units: dict[object, list[Attempt]] = {}
    for attempt in attempts:
        units.setdefault(attempt.batch or attempt, []).append(attempt)
    return list(units.values())


def _inserts_trees(unit: list[Attempt]) -> bool:
    outcomes = [attempt.outcome for attempt in unit if isinstance(attempt.outcome, Completed)]
    return any(isinstance(outcome, ReturnedTree) or outcome.follow_ups for outcome in outcomes)


class Reporter:
    _claimer: Claimer

    def __init__(self, connection: ReconnectingConnection, in_flight: InFlight, runtime: Runtime) -> None:
        self.pending: deque[Attempt] = deque()
        self._connection, self._in_flight, self._runtime = connection, in_flight, runtime
        self._wakeup = Wakeup()
        self._blocked: list[Attempt] = []  # by somebody's open transaction, and tried again later
        self._retry_at = 0.0
        self._waiting_since: float | None = None
        self.last_error: str | None = None  # why the report that is under way has not been stored yet

    def waiting_since(self) -> float | None:
        """The monotonic time since which the current report has been failing or unanswered."""
        return self._waiting_since

    def report(self, call: Call) -> None:
        """May be called on any thread."""
        self.pending.extend(call.attempts)
        self._wakeup.set()

    async def serve(self, claimer: Claimer) -> None:
        self._claimer = claimer
        while True:
            await self._wakeup.wait(POLL_INTERVAL)
            fresh = self._take()
            if progress := statements.progress(self._runtime):
                await self._connection.run_with_retry(progress)
            if self._blocked and (started := time.monotonic()) > self._retry_at:
                attempts, self._blocked = self._blocked, []
                await self._report(await self._unlocked(attempts))
                # Waiting for locks gets at most a quarter of the time.
                self._retry_at = time.monotonic() + max(POLL_INTERVAL, 3 * (time.monotonic() - started))
            if fresh:
                await self._report(await self._unlocked(fresh) if self._blocked else fresh, first_try=True)

    def _take(self) -> list[Attempt]:
        """Takes as many attempts as fit a statement. Those that share follow-ups are never split."""
        attempts: list[Attempt] = []
        pending, size = self.pending, 0
        for _ in range(min(len(pending), MAX_ATTEMPTS)):
            attempts.append(attempt := pending.popleft())
            if isinstance(outcome := attempt.outcome, Completed):
                size += outcome.size
                if size > MAX_BYTES:
                    break
        while pending and pending[0].batch and pending[0].batch is attempts[-1].batch:
            attempts.append(pending.popleft())
        if pending:
            self._wakeup.set()
        return attempts

    async def _report(self, attempts: list[Attempt], first_try: bool = False) -> None:
        claimed, self._waiting_since = False, time.monotonic()
        for statement, some in statements.reports(attempts):
            # A report that goes with a claim gets no answer. Failures need theirs to be logged, and shared
            # follow-ups to learn of a refusal.
            may_claim = first_try and len(some) <= MAX_REPORTS_WITH_CLAIM and statement is not statements.fail
            claimed = await self._send(statement, some, may_claim and not any(each.batch for each in some))
        self._waiting_since = self.last_error = None
        blocked = set(self._blocked)
        self._in_flight.remove([each for each in attempts if each not in blocked] if blocked else attempts)
        if not claimed:
            self._claimer.nudge()

    async def _unlocked(self, attempts: list[Attempt]) -> list[Attempt]:
        """Sets aside the attempts whose tree an open transaction has locked, and returns the others."""
        locked = await self._connection.run_with_retry(claims.locked([each.job.id for each in attempts]))
        free: list[Attempt] = []
        for unit in _units(attempts):
            (self._blocked if any(each.job.id in locked for each in unit) else free).extend(unit)
        return free

    async def _send(self, statement: Statement, attempts: list[Attempt], may_claim: bool = False) -> bool:
        """Returns whether a claim was sent with the report. A retry has none, since it is likely to wait."""
        while attempts:
            try:
                operation = statement(attempts)
                if may_claim and await self._claimer.report_and_claim(operation):
                    return True
                await self._connection.run(operation)
                break
            except LockTimeout:
                if len(free := await self._unlocked(attempts)) == len(attempts):
                    await self._find_the_blocked(statement, attempts)
                    break
                attempts = free
            except TRANSIENT_ERRORS as error:
                self.last_error = str(error)
                await self._connection.pause(error)
            except DatabaseError as error:
                await self._find_the_refused(statement, attempts, error)
                break
            may_claim = False
        return False

    async def _find_the_blocked(self, statement: Statement, attempts: list[Attempt]) -> None:
        """No tree is locked, so an open transaction holds a unique key that some handler's new trees want.
        Splits the report until that attempt is alone."""
        units = sorted(_units(attempts), key=_inserts_trees)
        if len(units) == 1:
            self._blocked += attempts
            return
        treeless = len(units) - sum(map(_inserts_trees, units))
        await self._send_split(statement, units, treeless if 0 < treeless < len(units) else len(units) // 2)

    async def _find_the_refused(
        self, statement: Statement, attempts: list[Attempt], error: DatabaseError
    ) -> None:
        """Halves a report that the database refuses, so that one bad attempt cannot hold up the others."""
        if len(units := _units(attempts)) > 1:
            await self._send_split(statement, units, len(units) // 2)
            return
        for attempt in attempts:
            if isinstance(attempt.outcome, Completed):
                attempt.outcome = failed(describe_error(error), error, attempt.runner.backoff(attempt))
            else:
                log.error("job %s could not be reported: %s", attempt.job.id, error)

    async def _send_split(self, statement: Statement, units: list[list[Attempt]], middle: int) -> None:
        for part in units[:middle], units[middle:]:
            await self._send(statement, [attempt for unit in part for attempt in unit])
