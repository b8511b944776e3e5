"""The jobs that a worker has claimed and not yet reported."""

from collections.abc import Iterable

from leafwork.store.workers.registry import Lost
from leafwork.worker.execution.attempt import Attempt


class InFlight:
    """Only the event loop adds and removes jobs. Any thread may read."""

    def __init__(self) -> None:
        self._leases: dict[int, dict[int, Attempt]] = {}  # by lease, and then by job

    def __len__(self) -> int:
        """The number of leases."""
        return len(self._leases)

    def ended(self) -> list[Attempt]:
        return [each for held in list(self._leases.values()) for each in list(held.values()) if each.ended]

    def leases(self) -> list[int]:
        return list(self._leases)

    def add(self, lease: int, attempts: list[Attempt]) -> None:
        if attempts:
            self._leases.setdefault(lease, {}).update({attempt.job.id: attempt for attempt in attempts})

    def remove(self, attempts: Iterable[Attempt]) -> None:
        for attempt in attempts:
            held = self._leases[attempt.lease]
            del held[attempt.job.id]
            if not held:
                del self._leases[attempt.lease]

    def mark_revoked(self, lost: Lost) -> bool:
        """Returns whether any of those jobs is here."""
        attempts = [
            attempt for lease in lost.leases for attempt in list(self._leases.get(lease, {}).values())
        ]
        attempts += filter(None, (self._leases.get(lease, {}).get(id) for lease, id in lost.jobs))
        for attempt in attempts:
            attempt.revoked = True
        return bool(attempts)
