"""Plans a run's troubles, and injects them.

Each is due after a number of jobs and not at a time, so that it happens under load on a machine of any speed.
"""

import math
import signal
from collections import Counter
from collections.abc import Callable
from functools import partial
from random import Random
from typing import NamedTuple

from soak import role
from soak.callers import Callers
from soak.server import Server
from soak.settings import Settings
from soak.submissions import Submissions
from soak.workers import Workers
from soak.workloads import bad_handlers

Inject = Callable[[Random], bool]
"""Returns False if the trouble cannot happen yet, for instance because no process is alive to be killed."""

CRASH_SIGNALS = (signal.SIGKILL, signal.SIGQUIT)
SPAN = (0.05, 0.92)  # of the run, so that even a long trouble is over before the work is
LONG_EVERY = 8  # one in this many open transactions, and of cuts, is a long one


class Trouble(NamedTuple):
    due: float  # as a share of the run's jobs
    name: str
    inject: Inject
    seed: float  # its own, so that one which must wait does not change the others


class Chaos:
    def __init__(
        self,
        settings: Settings,
        server: Server,
        workers: Workers,
        submissions: Submissions,
        callers: Callers,
        counts: Counter[str],
    ) -> None:
        self._settings, self._server, self._workers = settings, server, workers
        self._submissions, self._callers, self._counts = submissions, callers, counts
        random = Random(f"{settings.seed} chaos")
        self._plan = [
            Trouble(due, name, inject, random.random())
            for due, name, inject in [*self._at_random(random), *self._evenly_spaced()]
        ]
        self._plan.sort(key=lambda trouble: -trouble.due)

    def _at_random(self, random: Random) -> list[tuple[float, str, Inject]]:
        settings, workers = self._settings, self._workers
        troubles: list[tuple[str, Inject, int]] = [
            ("worker kills", workers.kill_worker, settings.kills),
            ("supervisor kills", workers.kill_supervisor, math.ceil(settings.kills / 10)),
            ("worker stops", partial(self._stop, workers.stop_worker), math.ceil(settings.kills / 4)),
            (
                "supervisor stops",
                partial(self._stop, workers.stop_supervisor),
                math.ceil(settings.kills / 10),
            ),
            ("crashes", self._crash, settings.crashes),
            ("cuts", self._cut_off, settings.cuts),
            ("callers", self._open_transaction, settings.callers),
            ("snapshots", lambda _: self._callers.hold_snapshot(2 * settings.long_hold), settings.snapshots),
            ("migrations", lambda _: self._callers.migrate(), settings.migrations),
        ]
        for sort in bad_handlers.SORTS:
            if not (settings.quick and sort.is_slow):
                troubles.append(("bad jobs", partial(self._submit_bad_job, sort), settings.bad_jobs))
        return [
            (random.uniform(*SPAN), name, inject) for name, inject, times in troubles for _ in range(times)
        ]

    def _evenly_spaced(self) -> list[tuple[float, str, Inject]]:
        changes, failovers = self._settings.role_changes, self._settings.failovers
        troubles = [(n / changes, "role changes", self._change_role) for n in range(changes)]
        # A standby runs only for a while before each failover, since it takes its share of the cores.
        return [
            *troubles,
            *(
                ((n + 0.5) / failovers, "standbys", lambda _: self._server.add_standby())
                for n in range(failovers)
            ),
            *(((n + 0.65) / failovers, "failovers", self._fail_over) for n in range(failovers)),
        ]

    def catch_up(self) -> bool:
        """Injects the troubles that are due. Returns False if one must wait."""
        while self._plan and self._plan[-1].due * self._settings.jobs <= self._submissions.jobs:
            _, name, inject, seed = self._plan[-1]
            if not inject(Random(seed)):
                return False
            self._counts[name] += 1
            self._plan.pop()
        return True

    def _stop(self, stop: Callable[[Random, float], bool], random: Random) -> bool:
        seconds = random.uniform(0.1, 2.5) * self._settings.lease
        stopped = stop(random, seconds)
        self._counts["long stops"] += stopped and seconds > self._settings.lease
        return stopped

    def _cut_off(self, random: Random) -> bool:
        seconds = self._duration("cuts", random)
        cut = self._workers.cut_off(random, seconds)
        self._counts["long cuts"] += cut and seconds > self._settings.lease
        return cut

    def _open_transaction(self, random: Random) -> bool:
        return self._callers.open_transaction(random, self._duration("callers", random))

    def _duration(self, name: str, random: Random) -> float:
        if self._counts[name] % LONG_EVERY == 0:
            return self._settings.long_hold
        return random.uniform(0.1, 2.5) * self._settings.lease

    def _crash(self, random: Random) -> bool:
        seconds = 1.5 * self._settings.lease if random.random() < 0.2 else random.uniform(0.2, 1)
        return self._server.crash(random.choice(CRASH_SIGNALS), random.random() / 20, seconds)

    def _fail_over(self, random: Random) -> bool:
        return self._server.fail_over(random.choice(CRASH_SIGNALS), random.random() / 20)

    def _change_role(self, random: Random) -> bool:
        self._server.run_with_retry(partial(role.change_settings, self._counts["role changes"], random))
        return True

    def _submit_bad_job(self, sort: bad_handlers.Sort, _: Random) -> bool:
        self._submissions.submit_cases([sort.case(f"bad-{self._counts['bad jobs']}")])
        return True
