"""One run, from an empty folder to its verdict."""

import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from pathlib import Path

from soak import verdict
from soak.app import TABLES
from soak.chaos import Chaos
from soak.fleet import Fleet
from soak.ledger import Ledger
from soak.meddler import Meddler
from soak.server import Server
from soak.settings import Settings
from soak.workloads import MODELS, app

BATCH = 500
BACKLOG = 12_000
INSPECTIONS = 5
TICK = 0.05


class Run:
    """The database stays up until `close`, so that it can be judged more than once."""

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
            self._fleet = stack.enter_context(closing(Fleet(folder, self.server.dsn, settings.lease)))
            self.close = stack.pop_all().close
        self.ledger = Ledger(settings.seed, self.server, self.counts)
        self._chaos = Chaos(settings, self.server, self._fleet, self.counts)
        self._meddler = Meddler(settings.seed, self.server, self.ledger, self.counts)

    def play(self) -> None:
        """Returns when all work has ended, or none has for too long."""
        settings, ledger = self.settings, self.ledger
        batch, backlog = min(BATCH, settings.jobs // 50 + 1), min(BACKLOG, settings.jobs // 5 + 1)
        moved_at = time.monotonic()
        while time.monotonic() - moved_at < settings.patience:
            self._fleet.tend()
            caught_up = self._chaos.catch_up(ledger.jobs)
            if caught_up and ledger.jobs < settings.jobs and ledger.backlog < backlog:
                ledger.submit(batch)
                self._inspect()
            elif caught_up and not ledger.open and self._is_quiet():
                return
            else:
                time.sleep(TICK)
            self._meddler.catch_up()
            if ledger.collect():
                moved_at = time.monotonic()
        self._faults.append(f"stuck: no tree ended for {settings.patience:g} seconds")

    def faults(self) -> list[str]:
        return [*self._faults, *self._fleet.faults(), *verdict.judge(self.server, self.ledger.expected)]

    def _inspect(self) -> None:
        """Most invariants are about live jobs, of which the end has none."""
        if self.ledger.jobs * INSPECTIONS >= self.settings.jobs * (self._inspections + 1):
            self._inspections += 1
            self._faults += verdict.broken_invariants(self.server)
            print(f"{self.ledger.jobs:,} jobs submitted, {len(self._faults)} faults", file=sys.stderr)

    def _is_quiet(self) -> bool:
        """A stopped worker must get its chance to do harm before the verdict."""
        self.server.await_recovery()
        self._fleet.await_continuation()
        time.sleep(self.settings.lease / 2)
        return self._meddler.is_done and not self.server.rows(f"select id {verdict.LIVE} limit 1")
