"""An operator who cancels, retries, pauses and resumes random jobs of the trees that are under way."""

import heapq
import time
from collections import Counter
from contextlib import suppress
from random import Random

from leafwork.errors import ActionRefused
from soak.ledger import Ledger
from soak.server import Server
from soak.workloads import app

JOBS_PER_ACTION = 400
NAMES = {"cancel": "cancels", "retry": "retries", "pause": "pauses", "resume": "resumes"}


class Meddler:
    def __init__(self, seed: int, server: Server, ledger: Ledger, counts: Counter[str]) -> None:
        self._server, self._ledger, self._counts = server, ledger, counts
        self._random = Random(f"{seed} meddler")
        self._actions = 0
        self._follow_ups: list[tuple[float, str, int, int]] = []

    @property
    def is_done(self) -> bool:
        return not self._follow_ups

    def catch_up(self) -> None:
        while self._ledger.open and self._actions * JOBS_PER_ACTION < self._ledger.jobs:
            self._actions += 1
            self._meddle()
        while self._follow_ups and self._follow_ups[0][0] < time.monotonic():
            _, action, root, job = heapq.heappop(self._follow_ups)
            # Nobody would see a closed tree through if it came back to life.
            if action == "resume" or root in self._ledger.open:
                self._act(action, job)

    def _meddle(self) -> None:
        random = self._random
        root = random.choice(list(self._ledger.open))
        jobs = self._server.run_with_retry(lambda _: app.handle(root).jobs)
        job = root if random.random() < 0.3 else random.choice(jobs).id
        action = random.choice(["cancel"] * 2 * self._ledger.open[root].cancellable + ["pause", "retry"])
        if action == "cancel":
            self._ledger.open[root].interruptible = True
        self._act(action, job)
        if action == "pause":
            self._follow_up("resume", root, job, random.random())
        elif action == "cancel" and random.random() < 0.5:
            # Soon enough to race with the handlers that were told to stop.
            self._follow_up("retry", root, job, random.random() / 10)

    def _follow_up(self, action: str, root: int, job: int, delay: float) -> None:
        heapq.heappush(self._follow_ups, (time.monotonic() + delay, action, root, job))

    def _act(self, action: str, job: int) -> None:
        """Counts only what changed something."""
        with suppress(ActionRefused):
            self._counts[NAMES[action]] += self._server.run_with_retry(getattr(app.handle(job), action)) > 0
