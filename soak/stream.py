"""A steady stream of good jobs, and the checks that it kept moving whatever else went on."""

import math
import threading
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from random import Random
from typing import Any, NamedTuple

from soak.server import Server, with_retry
from soak.settings import Settings
from soak.workloads import app, steady_jobs

TASKS: list[Any] = [steady_jobs.steady, steady_jobs.asteady]
INTERVAL = 0.1
LONGEST_JOB = 0.3
# In each period of `max_delay`, at least this share of the jobs must finish within a fifth of it.
PROMPT_SHARE = 0.8


class Timing(NamedTuple):
    """In seconds, with the database's outages left out."""

    job: int
    due: float  # since the first job was
    delay: float  # from then until it had succeeded; infinite if it never did


class Stream:
    """A job's delay counts from when it was due to be enqueued, so an enqueue that is held up shows too."""

    def __init__(self, settings: Settings, server: Server) -> None:
        self._settings, self._server = settings, server
        self._due: dict[int, float] = {}
        self._stopping = threading.Event()
        self._thread = ThreadPoolExecutor(1)

    def start(self) -> None:
        self._sending = self._thread.submit(self._send)

    def stop(self) -> None:
        self.close()
        self._sending.result()

    def close(self) -> None:
        self._stopping.set()
        self._thread.shutdown()

    def watch(self, job: int, due: float) -> None:
        """Adds a job that somebody else has enqueued."""
        self._due[job] = due

    def _send(self) -> None:
        random, due = Random(f"{self._settings.seed} stream"), time.time()
        while not self._stopping.wait(due - time.time()):
            # All that are due go together, so that it catches up at once after an outage.
            count = 1 + max(0, int((time.time() - due) / INTERVAL))
            jobs = [random.choice(TASKS).job(random.uniform(0, LONGEST_JOB)) for _ in range(count)]
            for handle in with_retry(partial(app.enqueue_many, jobs)):
                self.watch(handle.id, due)
                due += INTERVAL

    def timings(self) -> list[Timing]:
        query = """
            select job, date_part('epoch', finished_at) from leafwork.outcome
            where job = any(%s::bigint[]) and state = 'succeeded'"""
        finished = {job: self._uptime(at) for job, at in self._server.rows(query, list(self._due))}
        due = {job: self._uptime(at) for job, at in self._due.items()}
        first = min(due.values(), default=0)
        return [Timing(job, at - first, finished.get(job, math.inf) - at) for job, at in due.items()]

    def _uptime(self, moment: float) -> float:
        """The time on a clock that stands still during outages."""
        return moment - sum(max(0, min(moment, each.ended) - each.began) for each in self._server.outages)

    def _history(self, job: int) -> str:
        query = """
            select string_agg(to_char(at, 'HH24:MI:SS ') || event, ', ' order by at) from (
              select created_at, 'enqueued' from leafwork.job where id = %s
              union all select at, reason from leafwork.interruption where job = %s
              union all select finished_at, 'finished' from leafwork.outcome where job = %s
            ) events (at, event)"""
        return str(self._server.rows(query, job, job, job)[0][0])

    def faults(self) -> Iterator[str]:
        max_delay, periods = self._settings.max_delay, defaultdict(list)
        for job, due, delay in self.timings():
            periods[due // max_delay].append(delay <= max_delay / 5)
            if delay == math.inf:
                yield f"stream: good job {job} did not succeed"
            elif delay > max_delay:
                history = self._history(job)
                yield f"delay: good job {job}, due at second {due:.0f}, took {delay:.1f} s: {history}"
        for number, prompt in periods.items():
            if sum(prompt) < PROMPT_SHARE * len(prompt):
                yield (
                    f"rate: of the {len(prompt)} good jobs due in the {max_delay:g} seconds from second "
                    f"{number * max_delay:.0f}, only {sum(prompt)} finished within {max_delay / 5:g} seconds"
                )
