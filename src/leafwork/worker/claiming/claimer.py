"""Decides when to claim and how much, and sleeps when there is nothing to claim."""

import math
import time
from collections.abc import Sized
from contextlib import suppress
from typing import Any
from uuid import UUID

from leafwork.errors import DatabaseError, LockTimeout
from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import TRANSIENT_ERRORS, ReconnectingConnection
from leafwork.store.jobs import status
from leafwork.store.operation import Operation, after
from leafwork.store.workers import claims, registry
from leafwork.store.workers.claims import Claim, ClaimCursor
from leafwork.worker.claiming.dispatcher import Dispatcher
from leafwork.worker.claiming.prefetch import MAX_BATCH, Prefetch
from leafwork.worker.settings import Settings
from leafwork.worker.wakeup import Wakeup

SHORTEST_POLL = 0.002
LONGEST_POLL = 0.5
DRAIN_POLL = 0.05
DRAIN_HORIZON = 5.0
RECONCILE_EVERY = 2.0
FULL_LOOK_EVERY = 0.1
MOST_CARRIED = 32  # a longer report is better sent beside the claims


class Claimer:
    """`wakeup` is rung when the slots want more. `alone` has the only jobs to take, one by one."""

    def __init__(
        self,
        database: Database,
        worker: UUID,
        settings: Settings,
        dispatcher: Dispatcher,
        unreported: Sized,
        wakeup: Wakeup,
        alone: list[tuple[int, int]] | None,
    ) -> None:
        self._worker, self._settings, self._dispatcher = worker, settings, dispatcher
        self._unreported, self._wakeup, self._alone = unreported, wakeup, alone
        self._prefetch = Prefetch(settings.concurrency)
        self.link = ReconnectingConnection(
            database, {"ready": self._heard, "revoked": self._heard_of_loss}, settings.lease / 2
        )
        self.claiming = False
        self._marks = ClaimCursor()
        self._told = self._resting = False
        self._unsorted = False  # due jobs or knocks are left, among which there may be an urgent one
        self._claim_at = self._reconcile_at = self._full_look_at = 0.0
        self._unannounced_at = -math.inf

    def nudge(self) -> None:
        """There may be work now."""
        self._told, self._claim_at = True, 0
        self._wakeup.set()

    def _heard(self, payload: str) -> None:
        if payload == "busy":
            self._unannounced_at = time.monotonic()
        self.nudge()

    def _heard_of_loss(self, _: str) -> None:
        self._reconcile_at = 0
        self._wakeup.set()

    def give_back_stale(self) -> None:
        if self._dispatcher.give_back_older_than(self._prefetch.stale_after):
            self._marks = self._marks.from_the_start()

    async def connect(self) -> None:
        """Gets ready while the worker registers. If that fails, `serve` finds out."""
        with suppress(*TRANSIENT_ERRORS):
            await self._reconcile()

    async def serve(self) -> None:
        """Returns once the worker has drained, if it is to."""
        suspects = iter(self._alone or ())
        while True:
            try:
                now = time.monotonic()
                if self.claiming:
                    await self._rest(None)
                elif now >= self._reconcile_at:
                    await self._reconcile()
                elif self._alone and not self._dispatcher.in_flight:
                    if not (suspect := next(suspects, None)) or not self._dispatcher.slots.open:
                        return
                    adoption = claims.adopt(self._worker, *suspect, self._dispatcher.types)
                    self._dispatcher.accept(await self.link.run(adoption), time.monotonic())
                elif not (wanted := self._wanted(now)) and not (
                    self._unsorted and self._dispatcher.slots.open
                ):
                    await self._rest(self._reconcile_at - now)
                elif now < self._claim_at:
                    await self._rest(min(self._claim_at, self._reconcile_at) - now)
                elif await self._claim(wanted) and await self._drained():
                    return
            except TRANSIENT_ERRORS as error:
                self._reconcile_at = self._claim_at = 0
                await self.link.pause(error)

    async def _rest(self, seconds: float | None) -> None:
        self._resting = True
        try:
            await self._wakeup.wait(seconds)
        finally:
            self._resting = False

    async def carry(self, report: Operation[Any], jobs: int) -> bool:
        """Sends a report in one statement with the claim that would follow it, if the worker is short of
        work. That saves a commit between a job and whatever waits for it. Returns whether it was sent."""
        if not self._resting or jobs > MOST_CARRIED or self._dispatcher.slots.backlog:
            return False
        if not (wanted := self._wanted(time.monotonic())):
            return False
        try:
            if await self._claim(wanted, report) and self._settings.drain:
                self._claim_at = 0
        except (*TRANSIENT_ERRORS, DatabaseError) as error:
            self._reconcile_at = self._claim_at = 0
            if isinstance(error, LockTimeout):
                raise
            return False
        finally:
            self._wakeup.set()
        return True

    def _wanted(self, now: float) -> int:
        slots = self._dispatcher.slots
        ahead = self._prefetch.ahead(now, slots.finished)
        slots.low_water = ahead // 2
        backlog = len(slots.backlog)
        if (
            self._alone
            or not slots.open
            or backlog > slots.low_water
            or len(self._unreported) > 2 * MAX_BATCH
        ):
            return 0
        return min(MAX_BATCH, slots.free + ahead - backlog)

    async def _claim(self, wanted: int, report: Operation[Any] | None = None) -> bool:
        """Returns whether there was nothing at all."""
        started, dispatcher = time.monotonic(), self._dispatcher
        marks = (
            self._marks
            if started < self._full_look_at and not self._unsorted
            else self._marks.from_the_start()
        )
        told, self._told, self._claim_at = self._told, False, math.inf
        operation = claims.claim(
            self._worker, dispatcher.types, dispatcher.sizes, wanted, marks, dispatcher.next_margin()
        )
        self.claiming = True
        try:
            claim = await self.link.run(after(report, operation) if report else operation)
        finally:
            self.claiming = False
        now = time.monotonic()
        dispatcher.accept(claim, started)
        self._prefetch.claim_took(now - started)
        if full_look := marks.jobs is None:
            # Where dead rows make a full look slow, it gets no more than a tenth of the time.
            self._full_look_at = now + max(FULL_LOOK_EVERY, min(10 * (now - started), 2))
        self._marks = claim.marks if claim.filled else claim.marks.from_the_start()
        self._unsorted = claim.next_due is not None and claim.next_due <= 0
        if claim.filled or self._unsorted or not full_look:
            self._told, self._claim_at = True, 0
            return False
        if report:
            # A notice that came meanwhile is most likely the report's own, which this claim has answered.
            self._claim_at = max(self._claim_at, now + SHORTEST_POLL)
        elif claim.shares and not told:
            self._unannounced_at = now
        self._claim_at = min(self._claim_at, now + self._poll_gap(now, claim))
        return not claim.shares

    def _poll_gap(self, now: float, claim: Claim) -> float:
        """Polling is quick only while work arrives that no notice announces."""
        gap = min((now - self._unannounced_at) / 4, DRAIN_POLL if self._settings.drain else LONGEST_POLL)
        return max(SHORTEST_POLL, gap if claim.next_due is None else min(gap, claim.next_due))

    async def _drained(self) -> bool:
        if not self._settings.drain or self._dispatcher.in_flight:
            return False
        return not await self.link.run(status.has_work(self._dispatcher.types, DRAIN_HORIZON))

    async def _reconcile(self) -> None:
        self._reconcile_at = time.monotonic() + RECONCILE_EVERY
        in_flight = self._dispatcher.in_flight
        in_flight.revoke(await self.link.run(registry.reconcile(self._worker, in_flight.leases())))
