"""Which trials to run, in which order, and what they add up to."""

import statistics
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from bench.contenders import Contender, Settings
from bench.servers import Server
from bench.trial import TrialFailed, run_trial
from bench.workloads import WORKLOADS, Workload


@dataclass
class Series:
    """The runs of one workload by one contender at one choice of settings."""

    workload: Workload
    contender: Contender
    settings: Settings
    rates: list[float] = field(default_factory=list)
    error: str | None = None

    @property
    def median(self) -> float | None:
        """None if any run failed: the runs that happened to pass are no measure."""
        return None if self.error else statistics.median(self.rates)


def belongs(workload: Workload, ran: str, contender: Contender) -> bool:
    """Whether a contender's run of the workload named `ran` is a line in the table of `workload`."""
    return ran == workload.name or (ran == workload.peers_run and contender.name in workload.target.peers)


def plan(
    chosen: Sequence[Workload], contenders: Sequence[Contender], scale: float, sweep: bool
) -> list[Series]:
    planned = []
    for workload in WORKLOADS:
        name = workload.name
        for contender in contenders:
            if name not in contender.workloads or not any(belongs(w, name, contender) for w in chosen):
                continue
            choices = [contender.best_settings(name), *(contender.other_settings(name) if sweep else [])]
            planned += [Series(workload.scaled(scale), contender, settings) for settings in choices]
    return planned


def measure(planned: Sequence[Series], servers: Mapping[str, Server], runs: int, timeout: float) -> None:
    """Run every series once per round, so that a slow spell of the machine is shared among them."""
    for round_number in range(1, runs + 1):
        # Alternate rounds go backwards, so that nobody always follows the same neighbour.
        for series in planned if round_number % 2 else reversed(planned):
            if series.error:
                continue
            workload, contender = series.workload, series.contender
            try:
                rate = run_trial(workload, contender, series.settings, servers[contender.name], timeout)
            except TrialFailed as failure:
                series.error = str(failure)
            else:
                series.rates.append(rate)
            outcome = series.error or f"{series.rates[-1]:,.0f} jobs/s"
            print(f"[{round_number}/{runs}] {workload.name}, {contender.name}: {outcome}", file=sys.stderr)
