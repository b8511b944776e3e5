"""Sending reports until each attempt is stored, has failed with the cause, or is found to wait for a lock."""

import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from leafwork.errors import DatabaseError, LeafworkError, LockTimeout
from leafwork.jobs.failures import describe_error
from leafwork.store.connections import driver
from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS, ReconnectingConnection
from leafwork.store.jobs import tree_locks
from leafwork.store.operation import Operation
from leafwork.worker.execution.attempt import Attempt
from leafwork.worker.execution.outcomes import Completed, ReturnedTree, failed
from leafwork.worker.reporting import statements
from leafwork.worker.reporting.statements import Statement

log = logging.getLogger("leafwork")

# A report that fails so often, although the database answers in between, is taken to be the cause.
MAX_FAILURES = 5

# Runs a report in one statement with a claim, and returns whether it did.
WithClaim = Callable[[Operation[Any]], Awaitable[bool]]


def units(attempts: Sequence[Attempt]) -> list[list[Attempt]]:
    """Groups the attempts that must share a statement. If a batch that enqueued trees were reported in two,
    both would insert them."""
    groups: dict[object, list[Attempt]] = {}
    for attempt in attempts:
        groups.setdefault(attempt.batch or attempt, []).append(attempt)
    return list(groups.values())


def _inserts_trees(unit: list[Attempt]) -> bool:
    outcomes = [attempt.outcome for attempt in unit if isinstance(attempt.outcome, Completed)]
    return any(isinstance(outcome, ReturnedTree) or outcome.follow_ups for outcome in outcomes)


class Sender:
    """Sends one set of attempts. Afterwards, `blocked` has those that are not reported yet, each unit with
    the root of the locked tree that it waits for, or with None if it waits for some other lock.

    `patience` is how long to wait for a locked tree, and `extra_time` how much longer for an answer.
    """

    def __init__(
        self, connection: ReconnectingConnection, patience: float = 0, extra_time: float = 0
    ) -> None:
        self.connection, self._patience, self.extra_time = connection, patience, extra_time
        self.blocked: list[tuple[int | None, list[Attempt]]] = []
        self.claimed = False  # a claim went with the last statement
        self.last_error: str | None = None

    def without_locked(self, attempts: list[Attempt], roots: set[int]) -> list[Attempt]:
        """Sets aside the attempts in the trees with these roots, and returns the others."""
        free: list[Attempt] = []
        for unit in units(attempts):
            if root := next((each.job.root_id for each in unit if each.job.root_id in roots), None):
                self.blocked.append((root, unit))
            else:
                free += unit
        return free

    async def send(self, attempts: list[Attempt], with_claim: WithClaim | None = None) -> None:
        for statement, some in statements.reports(attempts):
            await self._send(statement, some, with_claim)

    async def _send(
        self, statement: Statement, attempts: list[Attempt], with_claim: WithClaim | None = None
    ) -> None:
        failures = 0
        while attempts:
            started = time.monotonic()
            try:
                if not (locked := await self._run(statement, attempts, with_claim)):
                    return
                attempts = self.without_locked(attempts, locked)
            except LockTimeout:
                await self._find_the_blocked(statement, attempts)
                return
            except TRANSIENT_ERRORS as error:
                failures += driver.may_recur(error)
                if failures == MAX_FAILURES:
                    await self._find_the_refused(statement, attempts, error)
                    return
                await self._recover(error, time.monotonic() - started)
            except DatabaseError as error:
                await self._find_the_refused(statement, attempts, error)
                return
            with_claim = None

    async def _run(
        self, statement: Statement, attempts: list[Attempt], with_claim: WithClaim | None
    ) -> set[int]:
        """Returns the roots of the locked trees. If there are any, nothing has been reported."""
        roots = {attempt.job.root_id for attempt in attempts}
        report = tree_locks.unless_locked(roots, statement(attempts), self._patience)
        locked: set[int] = set()

        operation = report.then(
            lambda answer: locked.update(answer.jobs if isinstance(answer, tree_locks.Locked) else ())
        )
        operation.extra_time = self.extra_time
        # A failure may cancel a large tree, and claims must not wait for that.
        self.claimed = bool(with_claim and statement is not statements.fail and await with_claim(operation))
        if not self.claimed:
            await self.connection.run(operation)
        return locked

    async def _recover(self, error: LeafworkError, took: float) -> None:
        """Waits until the database answers, so that an outage counts as one failure. The report may have
        been cut off for being slow, so it gets more time."""
        self.last_error = str(error)
        self.extra_time = max(self.extra_time, 2 * took)
        await self.connection.pause(error)
        await self.connection.run_with_retry(tree_locks.locked([]))

    async def _find_the_blocked(self, statement: Statement, attempts: list[Attempt]) -> None:
        """No tree is locked, so most likely an open transaction holds a unique key that some handler's new
        trees want. Splits the report until that attempt is alone."""
        ordered = sorted(units(attempts), key=_inserts_trees)
        if len(ordered) == 1:
            self.blocked.append((None, attempts))
            return
        treeless = len(ordered) - sum(map(_inserts_trees, ordered))
        await self._send_split(
            statement, ordered, treeless if 0 < treeless < len(ordered) else len(ordered) // 2
        )

    async def _find_the_refused(
        self, statement: Statement, attempts: list[Attempt], error: LeafworkError
    ) -> None:
        """Halves a report that cannot be stored, so that only the attempt that is at fault fails."""
        if len(parts := units(attempts)) > 1:
            await self._send_split(statement, parts, len(parts) // 2)
            return
        for attempt in attempts:
            if isinstance(attempt.outcome, Completed):
                attempt.outcome = failed(describe_error(error), error, attempt.runner.backoff(attempt))
            else:
                log.error("job %s could not be reported: %s", attempt.job.id, error)

    async def _send_split(self, statement: Statement, parts: list[list[Attempt]], middle: int) -> None:
        for half in parts[:middle], parts[middle:]:
            await self._send(statement, [attempt for unit in half for attempt in unit])
