"""The jobs that a worker has in hand, from a claim's answer to a slot."""

import math
import time
from collections.abc import Callable

from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.workers.claims import START_MARGIN, Claim
from leafwork.worker.claiming.in_flight import InFlight
from leafwork.worker.execution.batches import Batcher
from leafwork.worker.execution.run import Run, Runtime
from leafwork.worker.execution.slots import Slots

WIDEST_MARGIN = 8.0


class Dispatcher:
    def __init__(
        self,
        served: list[TaskDefinition],
        runtime: Runtime,
        in_flight: InFlight,
        slots: Slots,
        runs_alone: Callable[[Run], bool],
    ) -> None:
        self.types = [task.name for task in served]
        self.sizes = [task.batching.size if task.batching else 1 for task in served]
        self.in_flight, self.slots = in_flight, slots
        self._served, self._runtime, self._runs_alone = served, runtime, runs_alone
        self._batcher = Batcher(self._supply)
        self._supplied_at = 0.0
        self._margin = START_MARGIN

    def next_margin(self) -> float:
        """It widens while jobs miss it, as on a slow link or a busy machine, and the rates pay for that."""
        factor, self._runtime.missed_a_start = 2 if self._runtime.missed_a_start else 0.9, False
        self._margin = min(max(START_MARGIN, factor * self._margin), WIDEST_MARGIN)
        return self._margin

    def accept(self, claim: Claim, asked_at: float) -> None:
        runtime = self._runtime
        start_by = asked_at + self._margin if self._margin < WIDEST_MARGIN else math.inf
        for position, lease, rated, jobs in claim.shares:
            task = self._served[position]
            runs = [Run(job, lease, task, runtime) for job in jobs]
            self.in_flight.add(lease, runs)
            if rated:
                for run in runs:
                    run.start_by = start_by
            if task.batching:
                self._supply([run for run in runs if self._runs_alone(run)])
                if together := [run for run in runs if not self._runs_alone(run)]:
                    self._batcher.add(together, may_wait=self.slots.open and not rated)
            else:
                # Behind slow jobs, a batch that waits to fill would find no slot, and go back each time.
                if len(runs) >= self.slots.free and not self.slots.low_water:
                    self._batcher.flush_all()
                # A scarce start must not run out behind the backlog.
                self._supply(runs, first=rated and len(runs) < 8)

    def _supply(self, runs: list[Run], first: bool = False) -> None:
        self._supplied_at = time.monotonic()
        self.slots.add(runs, first)

    def give_back_older_than(self, age: float) -> bool:
        if stale := bool(self.slots.backlog) and time.monotonic() - self._supplied_at > age:
            self.slots.give_back()
        return stale

    def close(self) -> None:
        """Gives back all that has not started, and whatever comes from now on."""
        self.slots.open = False
        self._batcher.flush_all()
        self.slots.give_back()
