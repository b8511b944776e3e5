"""Injects failures into a run: kills, freezes and database crashes.

Each is due after a number of jobs and not at a time, so that it happens under load on a machine of any speed.
"""

import math
import signal
from collections import Counter
from collections.abc import Callable
from random import Random

from soak.server import Server
from soak.settings import Settings
from soak.workers import Workers


class Chaos:
    def __init__(self, settings: Settings, server: Server, workers: Workers, counts: Counter[str]) -> None:
        self._server, self._workers, self._counts, self._lease = server, workers, counts, settings.lease
        random = Random(f"{settings.seed} chaos")
        failures: list[tuple[str, Callable[[Random], bool], int]] = [
            ("worker kills", workers.kill_worker, settings.kills),
            ("supervisor kills", workers.kill_supervisor, math.ceil(settings.kills / 10)),
            ("worker stops", self._stop_worker, math.ceil(settings.kills / 4)),
            ("supervisor stops", self._stop_supervisor, math.ceil(settings.kills / 10)),
            ("crashes", self._crash, settings.crashes),
        ]
        # Each has its own seed, so that one which must wait for a live process does not change the others.
        self._plan = [
            (random.randrange(settings.jobs // 10, settings.jobs), name, inject, random.random())
            for name, inject, times in failures
            for _ in range(times)
        ]
        self._plan.sort(key=lambda planned: -planned[0])

    def catch_up(self, jobs: int) -> bool:
        """Injects the failures that are due. Returns False if one must wait for a live process to signal."""
        while self._plan and self._plan[-1][0] <= jobs:
            _, name, inject, seed = self._plan[-1]
            if not inject(Random(seed)):
                return False
            self._counts[name] += 1
            self._plan.pop()
        return True

    def _stop_worker(self, random: Random) -> bool:
        return self._stop(self._workers.stop_worker, random)

    def _stop_supervisor(self, random: Random) -> bool:
        return self._stop(self._workers.stop_supervisor, random)

    def _stop(self, stop: Callable[[Random, float], bool], random: Random) -> bool:
        seconds = random.uniform(0.1, 2.5) * self._lease
        stopped = stop(random, seconds)
        self._counts["long stops"] += stopped and seconds > self._lease
        return stopped

    def _crash(self, random: Random) -> bool:
        seconds = 1.5 * self._lease if random.random() < 0.2 else random.uniform(0.2, 1)
        self._server.crash(random.choice([signal.SIGKILL, signal.SIGQUIT]), random.random() / 20, seconds)
        return True
