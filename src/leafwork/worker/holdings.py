"""The jobs that a worker has claimed and not yet reported. Used on the event loop only."""

from collections.abc import Iterable

from leafwork.store.workers import Lost
from leafwork.worker.run import Halt, Run


class Holdings:
    def __init__(self) -> None:
        self._leases: dict[int, dict[int, Run]] = {}
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def leases(self) -> list[int]:
        return list(self._leases)

    def add(self, lease: int, runs: list[Run]) -> None:
        self._leases[lease] = {run.job.id: run for run in runs}
        self._count += len(runs)

    def remove(self, runs: Iterable[Run]) -> None:
        for run in runs:
            held = self._leases[run.lease]
            del held[run.job.id]
            self._count -= 1
            if not held:
                del self._leases[run.lease]

    def revoke(self, lost: Lost) -> None:
        for lease in lost.leases & self._leases.keys():
            for run in self._leases[lease].values():
                run.halt(Halt.REVOKED)
        for lease, id in lost.jobs:
            if revoked := self._leases.get(lease, {}).get(id):
                revoked.halt(Halt.REVOKED)
