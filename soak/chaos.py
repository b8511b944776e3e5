"""The blows of a run. Each is due after a number of jobs, so that all fall under load at any speed."""

import math
import signal
from collections import Counter
from collections.abc import Callable
from random import Random

from soak.fleet import Fleet
from soak.server import Server
from soak.settings import Settings


class Chaos:
    def __init__(self, settings: Settings, server: Server, fleet: Fleet, counts: Counter[str]) -> None:
        self._server, self._fleet, self._counts, self._lease = server, fleet, counts, settings.lease
        random = Random(f"{settings.seed} chaos")
        blows: list[tuple[str, Callable[[Random], bool], int]] = [
            ("worker kills", fleet.kill_worker, settings.kills),
            ("supervisor kills", fleet.kill_supervisor, math.ceil(settings.kills / 10)),
            ("worker stops", self._stop_worker, math.ceil(settings.kills / 4)),
            ("supervisor stops", self._stop_supervisor, math.ceil(settings.kills / 10)),
            ("crashes", self._crash, settings.crashes),
        ]
        # A seed for each, so that a blow which must wait for a victim does not change the later ones.
        self._plan = [
            (random.randrange(settings.jobs // 10, settings.jobs), name, blow, random.random())
            for name, blow, times in blows
            for _ in range(times)
        ]
        self._plan.sort(key=lambda planned: -planned[0])

    def catch_up(self, jobs: int) -> bool:
        """Deals the blows that are due, and says whether none is left waiting for a victim."""
        while self._plan and self._plan[-1][0] <= jobs:
            _, name, blow, seed = self._plan[-1]
            if not blow(Random(seed)):
                return False
            self._counts[name] += 1
            self._plan.pop()
        return True

    def _stop_worker(self, random: Random) -> bool:
        return self._stop(self._fleet.stop_worker, random)

    def _stop_supervisor(self, random: Random) -> bool:
        return self._stop(self._fleet.stop_supervisor, random)

    def _stop(self, stop: Callable[[Random, float], bool], random: Random) -> bool:
        seconds = random.uniform(0.1, 2.5) * self._lease
        stopped = stop(random, seconds)
        self._counts["long stops"] += stopped and seconds > self._lease
        return stopped

    def _crash(self, random: Random) -> bool:
        seconds = 1.5 * self._lease if random.random() < 0.2 else random.uniform(0.2, 1)
        self._server.crash(random.choice([signal.SIGKILL, signal.SIGQUIT]), random.random() / 20, seconds)
        return True
