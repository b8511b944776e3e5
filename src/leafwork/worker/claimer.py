"""Keeps the slots supplied with jobs, and sleeps when there are none."""

import math
import time
from collections.abc import Callable, Mapping
from uuid import UUID

from leafwork.jobs.tasks import TaskDefinition
from leafwork.store import claims, status, workers
from leafwork.store.claims import Marks
from leafwork.store.database import Database
from leafwork.store.link import PASSING, Link
from leafwork.worker.alarm import Alarm
from leafwork.worker.holdings import Holdings
from leafwork.worker.prefetch import MAX_BATCH, Prefetch
from leafwork.worker.run import Run
from leafwork.worker.settings import Settings
from leafwork.worker.slots import Slots

SHORTEST_POLL = 0.002
LONGEST_POLL = 0.5
DRAIN_POLL = 0.05
DRAIN_HORIZON = 5.0
RECONCILE_EVERY = 2.0
FULL_LOOK_EVERY = 0.1


class Claimer:
    def __init__(
        self,
        database: Database,
        worker: UUID,
        served: list[TaskDefinition],
        tasks: Mapping[str, TaskDefinition],
        settings: Settings,
        holdings: Holdings,
        report: Callable[[Run], None],
    ) -> None:
        self._worker, self._served, self._tasks = worker, served, tasks
        self._settings, self._holdings = settings, holdings
        self._types = [task.name for task in served]
        self._alarm = Alarm()
        self._prefetch = Prefetch(settings.concurrency)
        self.link = Link(database, {"ready": self._heard, "revoked": self._heard_of_loss}, settings.lease / 2)
        self.slots = Slots(settings.concurrency, self._load, report, self._alarm.ring)
        self.open = True
        self.claiming = False
        self._marks = Marks()
        self._told = False
        self._claim_at = self._reconcile_at = self._full_look_at = self._claimed_at = 0.0
        self._unannounced_at = -math.inf

    def nudge(self) -> None:
        """There may be work now."""
        self._told, self._claim_at = True, 0
        self._alarm.ring()

    def _heard(self, payload: str) -> None:
        if payload == "busy":
            self._unannounced_at = time.monotonic()
        self.nudge()

    def _heard_of_loss(self, _: str) -> None:
        self._reconcile_at = 0
        self._alarm.ring()

    def give_back_stale(self) -> None:
        if self.slots.backlog and time.monotonic() - self._claimed_at > self._prefetch.stale_after:
            self.slots.give_back()
            self._marks = Marks()

    async def serve(self) -> None:
        """Returns once the worker has drained, if it is to."""
        while True:
            try:
                now = time.monotonic()
                if now >= self._reconcile_at:
                    await self._reconcile()
                elif not (wanted := self._wanted(now)):
                    await self._alarm.wait(self._reconcile_at - now)
                elif now < self._claim_at:
                    await self._alarm.wait(min(self._claim_at, self._reconcile_at) - now)
                elif not await self._claim(wanted) and await self._drained():
                    return
            except PASSING as error:
                self._reconcile_at = 0
                await self.link.pause(error)

    def _wanted(self, now: float) -> int:
        slots = self.slots
        ahead = self._prefetch.ahead(now, slots.finished)
        slots.low_water = ahead // 2
        unreported = len(self._holdings) - len(slots.backlog) - self._settings.concurrency
        if not self.open or len(slots.backlog) > slots.low_water or unreported > 3 * MAX_BATCH:
            return 0
        return min(MAX_BATCH, slots.free + ahead - len(slots.backlog))

    async def _claim(self, wanted: int) -> int:
        started = time.monotonic()
        marks = self._marks if started < self._full_look_at else Marks()
        told, self._told, self._claim_at = self._told, False, math.inf
        self.claiming = True
        try:
            claim = await self.link.run(claims.claim(self._worker, self._types, wanted, marks))
        except BaseException:
            self._claim_at = 0
            raise
        finally:
            self.claiming = False
        now = time.monotonic()
        self._prefetch.claim_took(now - started)
        if marks.jobs is None:
            # Where dead rows make a full look slow, it gets no more than a tenth of the time.
            self._full_look_at = now + max(FULL_LOOK_EVERY, min(10 * (now - started), 2))

        lease, served, tasks = claim.lease, self._served, self._tasks
        runs = [Run(job, lease, served[n], tasks) for n, jobs in claim.groups for job in jobs]
        if runs:
            self._claimed_at = now
            self._holdings.add(lease, runs)
            self._accept(runs)
        self._marks = Marks(claim.levels, claim.marks) if len(runs) == wanted else Marks()
        if len(runs) == wanted or marks.jobs is not None:
            self._told, self._claim_at = True, 0
        else:
            if runs and not told:
                self._unannounced_at = now
            self._claim_at = min(self._claim_at, now + self._poll_gap(now, claim.next_due))
        return len(runs)

    def _accept(self, runs: list[Run]) -> None:
        if self.open:
            self.slots.add(runs)
        else:
            self.slots.backlog += runs
            self.slots.give_back()

    def _poll_gap(self, now: float, next_due: float | None) -> float:
        """Polling is quick only while work arrives that no notice announces."""
        gap = min((now - self._unannounced_at) / 4, DRAIN_POLL if self._settings.drain else LONGEST_POLL)
        return max(SHORTEST_POLL, gap if next_due is None else min(gap, next_due))

    async def _drained(self) -> bool:
        if not self._settings.drain or self._holdings:
            return False
        return not await self.link.run(status.has_work(self._types, DRAIN_HORIZON))

    async def _reconcile(self) -> None:
        self._reconcile_at = time.monotonic() + RECONCILE_EVERY
        self._holdings.revoke(await self.link.run(workers.reconcile(self._worker, self._holdings.leases())))

    async def _load(self, run: Run) -> None:
        job = run.job
        if job.args == claims.NOT_LOADED:
            job.args = await self.link.persist(claims.load_args(job.id))
        while job.family and job.family.more and run.reads_children:
            last = job.family.children[-1].id if job.family.children else 0
            page = await self.link.persist(claims.load_children(job.id, last))
            job.family.children += page.children
            job.family.more = page.more
        run.loaded = True
