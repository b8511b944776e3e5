"""How many jobs to hold beyond the free slots: about what will start before the next claim is answered."""

from collections import deque

MAX_CLAIM = 1000  # slots' worth of jobs in one claim
MIN_HORIZON = 0.025


class Prefetch:
    """Follows how many jobs have just finished, so slow jobs are not prefetched and quick ones are."""

    def __init__(self, concurrency: int) -> None:
        self._concurrency = concurrency
        self._round_trip = 0.0
        self._samples: deque[tuple[float, int]] = deque()

    @property
    def horizon(self) -> float:
        """The seconds of work to hold, which is a few round trips to the database."""
        return min(max(MIN_HORIZON, 4 * self._round_trip), 0.25)

    @property
    def stale_after(self) -> float:
        """A backlog that has waited this long was misjudged, and another worker may be free."""
        return 4 * self.horizon

    def claim_took(self, seconds: float) -> None:
        self._round_trip += (seconds - self._round_trip) / 4

    def ahead(self, now: float, finished: int) -> int:
        """How many jobs to prefetch. `finished` is the number that the worker has finished so far."""
        samples, start = self._samples, now - self.horizon
        samples.append((now, finished))
        while samples[0][0] < start:
            samples.popleft()
        # One completion for each slot, and a few more, are ignored: slow jobs may have ended together.
        quick = finished - samples[0][1] - self._concurrency - 8
        return min(max(0, 2 * quick), 2 * MAX_CLAIM)
