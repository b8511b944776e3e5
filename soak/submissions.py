"""Submits the trees, and tracks their expected outcomes and which of them are still unfinished."""

import itertools
from collections import Counter
from collections.abc import Iterator
from functools import partial
from random import Random

from soak.case import DOOMED, Case, Expectation
from soak.server import Connection, Server
from soak.workloads import WORKLOADS, app


def cases(seed: int) -> Iterator[tuple[int, Case]]:
    for number in itertools.count():
        random = Random(f"{seed} case {number}")
        yield number, random.choice(WORKLOADS)(str(number), random)


class Submissions:
    """Kept in memory, so that it still knows of a tree which the database has lost."""

    def __init__(self, seed: int, server: Server, counts: Counter[str]) -> None:
        self._cases, self._server, self._counts = cases(seed), server, counts
        self.expected: dict[int, Expectation] = {}
        self.open: dict[int, Expectation] = {}
        self.jobs = 0
        """How many jobs the trees submitted so far are certain to insert."""

    @property
    def backlog(self) -> int:
        return sum(each.jobs + each.optional_jobs for each in self.open.values())

    def submit(self, jobs: int) -> None:
        batch: dict[int, Case] = {}
        goal = self.jobs + jobs
        while self.jobs < goal:
            number, case = next(self._cases)
            batch[number] = case
            self.jobs += case[1].jobs
        tries = itertools.count()
        roots = self._server.run_with_retry(partial(self._enqueue, batch, tries))
        self._counts["enqueues in doubt"] += next(tries) > 1
        for root, (_, expectation) in zip(roots, batch.values(), strict=True):
            self.expected[root] = self.open[root] = expectation

    def _enqueue(self, batch: dict[int, Case], tries: Iterator[int], conn: Connection) -> list[int]:
        """The rows in `submitted` commit with the trees, so they show whether an unanswered try committed."""
        numbers = list(batch)
        with conn.transaction():
            marked = "select root from submitted where number = any(%s) order by number"
            roots = [root for (root,) in conn.execute(marked, [numbers])]
            next(tries)
            if not roots:
                roots = [handle.id for handle in app.enqueue_many([tree for tree, _ in batch.values()], conn)]
                mark = "insert into submitted select * from unnest(%s::integer[], %s::bigint[])"
                conn.execute(mark, [numbers, roots])
        return roots

    def collect(self) -> int:
        """Retries interrupted trees, removes the other finished ones from `open`, and returns how many."""
        before = len(self.open)
        ended = "select job, state::text, error from leafwork.outcome where job = any(%s::bigint[])"
        for root, state, error in self._server.rows(ended, list(self.open)):
            if state != "succeeded" and DOOMED not in error and self.open[root].interruptible:
                self._counts["retries"] += self._server.run_with_retry(app.handle(root).retry) > 0
            else:
                del self.open[root]
        return before - len(self.open)
