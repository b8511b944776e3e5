"""The jobs that a worker has claimed and not yet reported. Used on the event loop only."""

import time
from collections.abc import Iterable

from leafwork.store.workers.registry import Lost
from leafwork.worker.execution.run import Run, StopReason


class InFlight:
    def __init__(self) -> None:
        self._leases: dict[int, dict[int, Run]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def leases(self) -> list[int]:
        return list(self._leases)

    def add(self, lease: int, runs: list[Run]) -> None:
        self._leases.setdefault(lease, {}).update({run.job.id: run for run in runs})
        self._count += len(runs)

    def remove(self, runs: Iterable[Run]) -> None:
        for run in runs:
            held = self._leases[run.lease]
            del held[run.job.id]
            self._count -= 1
            if not held:
                del self._leases[run.lease]

    def revoke(self, lost: Lost) -> None:
        runs = [run for lease in lost.leases for run in self._leases.get(lease, {}).values()]
        runs += filter(None, (self._leases.get(lease, {}).get(id) for lease, id in lost.jobs))
        for run in runs:
            run.halt(StopReason.REVOKED, time.monotonic())
