"""One run, from an empty folder to the final checks."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from soak import checks
from soak.app import TABLES
from soak.chaos import Chaos
from soak.operator import Operator
from soak.server import Server
from soak.settings import Settings
from soak.submissions import Submissions
from soak.workers import Workers
from soak.workloads import MODELS, app

BATCH = 500
BACKLOG = 12_000
INSPECTIONS = 5
TICK = 0.05


class Run:
    """The database stays up until `close`, so that it can be checked more than once."""

    def __init__(self, settings: Settings, folder: Path) -> None:
        self.settings = settings
        self.counts: Counter[str] = Counter()
        self._faults: list[str] = []
        self._inspections = 0
        with ExitStack() as stack:
            self.server = stack.enter_context(closing(Server(folder / "postgres")))
            stack.enter_context(app).configure(self.server.dsn)
            app.migrate()
            app.deploy(*MODELS)
            self.server.run_with_retry(lambda conn: conn.execute(TABLES))
            self._workers = stack.enter_context(closing(Workers(folder, self.server.dsn, settings.lease)))
            self.close = stack.pop_all().close
        self.submissions = Submissions(settings.seed, self.server, self.counts)
        self._chaos = Chaos(settings, self.server, self._workers, self.counts)
        self._operator = Operator(settings.seed, self.server, self.submissions, self.counts)

    def execute(self) -> None:
        """Returns when all trees have finished, or when none has finished within the stall timeout."""
        settings, submissions = self.settings, self.submissions
        batch, backlog = min(BATCH, settings.jobs // 50 + 1), min(BACKLOG, settings.jobs // 5 + 1)
        moved_at = time.monotonic()
        while time.monotonic() - moved_at < settings.stall_timeout:
            self._workers.replace_exited()
            caught_up = self._chaos.catch_up(submissions.jobs)
            if caught_up and submissions.jobs < settings.jobs and submissions.backlog < backlog:
                submissions.submit(batch)
                self._inspect()
            elif caught_up and not submissions.open and self._is_quiet():
                return
            else:
                time.sleep(TICK)
            self._operator.catch_up()
            if submissions.collect():
                moved_at = time.monotonic()
        self._faults.append(f"stuck: no tree ended for {settings.stall_timeout:g} seconds")

    def faults(self) -> list[str]:
        return [
            *self._faults,
            *self._workers.faults(),
            *checks.find_faults(self.server, self.submissions.expected),
        ]

    def _inspect(self) -> None:
        """Checks the invariants during the run, since most concern live jobs and none remain at the end."""
        if self.submissions.jobs * INSPECTIONS >= self.settings.jobs * (self._inspections + 1):
            self._inspections += 1
            self._faults += checks.broken_invariants(self.server)
            print(f"{self.submissions.jobs:,} jobs submitted, {len(self._faults)} faults", file=sys.stderr)

    def _is_quiet(self) -> bool:
        """Whether no work is left. Frozen workers resume first, so that the checks see any harm they do."""
        self.server.await_recovery()
        self._workers.await_unfreezing()
        time.sleep(self.settings.lease / 2)
        return self._operator.is_done and not self.server.rows(f"select id {checks.LIVE} limit 1")
