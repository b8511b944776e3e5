"""Reports finished runs. Whatever ends while one statement is under way goes into the next."""

import logging
import time
from collections import deque

from leafwork.errors import DatabaseError, LockTimeout
from leafwork.jobs.failures import describe_error
from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS, ReconnectingConnection
from leafwork.store.workers import claims
from leafwork.worker.claiming.claimer import Claimer
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.execution.run import Run, Runtime
from leafwork.worker.reporting.completion import Statement, failure, progress, reports
from leafwork.worker.wakeup import Wakeup

log = logging.getLogger("leafwork")

MAX_RUNS = 2000
MAX_BYTES = 32 * 2**20
LOOK_EVERY = 0.25  # for progress, and for trees that are no longer locked


def _units(runs: list[Run]) -> list[list[Run]]:
    """The runs that must share a statement. If a batch that enqueued trees were reported in two, both would
    insert them."""
    units: dict[Run, list[Run]] = {}
    for run in runs:
        units.setdefault(run.batch or run, []).append(run)
    return list(units.values())


def _has_trees(unit: list[Run]) -> bool:
    return any(run.returned or run.detached or run.batch for run in unit)


class Reporter:
    _claimer: Claimer

    def __init__(self, link: ReconnectingConnection, in_flight: InFlight, runtime: Runtime) -> None:
        self.link = link
        self.pending: deque[Run] = deque()
        self._in_flight, self._runtime = in_flight, runtime
        self._wakeup = Wakeup()
        self._set_aside: list[Run] = []
        self._retry_at = 0.0

    def report(self, run: Run) -> None:
        """May be called on any thread."""
        self.pending.extend(run.members) if run.members else self.pending.append(run)
        self._wakeup.set()

    async def serve(self, claimer: Claimer) -> None:
        self._claimer = claimer
        while True:
            await self._wakeup.wait(LOOK_EVERY)
            fresh = self._take()
            await self._write_progress()
            if self._set_aside and (started := time.monotonic()) > self._retry_at:
                runs, self._set_aside = self._set_aside, []
                await self._report(await self._unlocked(runs))
                self._retry_at = time.monotonic() + max(LOOK_EVERY, 3 * (time.monotonic() - started))
            if fresh:
                await self._report(await self._unlocked(fresh) if self._set_aside else fresh, first_try=True)

    def _take(self) -> list[Run]:
        runs, size = [], 0
        for _ in range(min(len(self.pending), MAX_RUNS)):
            runs.append(run := self.pending.popleft())
            size += run.size
            if size > MAX_BYTES:
                break
        while runs and runs[-1].batch and self.pending and self.pending[0].batch is runs[-1].batch:
            runs.append(self.pending.popleft())
        if self.pending:
            self._wakeup.set()
        return runs

    async def _report(self, runs: list[Run], first_try: bool = False) -> None:
        carried = False  # never with failures, since the claim's answer would take the place of theirs
        for statement, some in reports(runs):
            needs_answer = statement is failure or any(run.batch for run in some)
            carried = await self._send(statement, some, first_try and not needs_answer)
        aside = set(self._set_aside)
        self._in_flight.remove([run for run in runs if run not in aside] if aside else runs)
        if not carried:
            self._claimer.nudge()

    async def _unlocked(self, runs: list[Run]) -> list[Run]:
        """Sets aside the runs whose tree somebody's open transaction has locked, so the others can go on."""
        locked = await self.link.run_with_retry(claims.locked([run.id for run in runs]))
        free: list[Run] = []
        for unit in _units(runs):
            (self._set_aside if any(run.id in locked for run in unit) else free).extend(unit)
        return free

    async def _send(self, statement: Statement, runs: list[Run], first_try: bool = False) -> bool:
        """Returns whether a claim went along. None goes with a later try, which is likely to wait."""
        while runs:
            try:
                operation = statement(runs)
                if first_try and await self._claimer.carry(operation, len(runs)):
                    return True
                await self.link.run(operation)
                break
            except LockTimeout:
                if len(free := await self._unlocked(runs)) == len(runs):
                    await self._find_the_blocked(statement, runs)
                    break
                runs = free
            except TRANSIENT_ERRORS as error:
                await self.link.pause(error)
            except DatabaseError as error:
                await self._single_out(statement, runs, error)
                break
            first_try = False
        return False

    async def _find_the_blocked(self, statement: Statement, runs: list[Run]) -> None:
        """No tree is locked, so an open transaction holds a unique key that some run's trees want."""
        units = sorted(_units(runs), key=_has_trees)
        if len(units) == 1:
            self._set_aside += runs
            return
        treeless = len(units) - sum(map(_has_trees, units))
        await self._send_apart(statement, units, treeless if 0 < treeless < len(units) else len(units) // 2)

    async def _single_out(self, statement: Statement, runs: list[Run], error: DatabaseError) -> None:
        """Halves a report that the database refuses, so that one bad run cannot hold up the others."""
        if len(units := _units(runs)) > 1:
            await self._send_apart(statement, units, len(units) // 2)
            return
        for run in runs:
            if run.result is not None:
                run.record(describe_error(error), error, run.backoff())
            else:
                log.error("job %s could not be reported: %s", run.id, error)

    async def _send_apart(self, statement: Statement, units: list[list[Run]], middle: int) -> None:
        for part in units[:middle], units[middle:]:
            await self._send(statement, [run for unit in part for run in unit])

    async def _write_progress(self) -> None:
        if statement := progress(self._runtime):
            await self.link.run_with_retry(statement)
