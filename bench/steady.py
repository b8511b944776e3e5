"""Run a producer and a worker at a fixed rate, with pruning and autovacuum at work, and report each minute.

The exit status is 1 if a job was missed or ran twice.
"""

import statistics
import sys
from collections.abc import Iterator
from itertools import pairwise

from bench import environment, tables
from bench.contenders import LEAFWORK
from bench.metrics import MIB, Mark, Outcome, p99
from bench.options import add_data_dir, new_parser, positive, whole
from bench.results import Results
from bench.servers import running
from bench.trial import TrialFailed, run_trial
from bench.workloads.workload import Workload

ENQUEUES_A_SECOND = 100


def steady_flow(rate: int, seconds: float, keep: float, period: float) -> Workload:
    batch = max(1, rate // ENQUEUES_A_SECOND)
    inputs = {
        "handler": "note_wait",
        "batch": batch,
        "gap": batch / rate,
        "period": period,
        "task": {"keep": keep},
    }
    title = f"{rate:,} jobs a second, {batch:,} to an enqueue, each kept for {keep:g} s"
    return Workload(
        "steady", title, "produce", round(rate * seconds), inputs=inputs, extra_processes=("consume",)
    )


def timeline(outcome: Outcome) -> Iterator[dict[str, float]]:
    for before, mark in pairwise([Mark(0, 0, 0, 0), *outcome.marks]):
        # Where no job started, the lag is at least the whole period.
        lags = outcome.waits[before.started : mark.started] or [mark.seconds - before.seconds]
        yield {
            "Minute": round(mark.seconds / 60, 1),
            "Jobs a second": (mark.started - before.started) / (mark.seconds - before.seconds),
            "Median lag, ms": 1000 * statistics.median(lags),
            "p99 lag, ms": 1000 * p99(lags),
            "Longest lag, ms": 1000 * max(lags),
            "Schema on disk, MiB": mark.disk / MIB,
            "Worker's memory, MiB": mark.memory / MIB,
        }


def main() -> None:
    parser = new_parser("bench.steady", __doc__)
    add = parser.add_argument
    add("--minutes", type=positive, default=10, help="how long the flow lasts (default 10)")
    add("--rate", type=whole, default=10_000, help="jobs a second (default 10,000)")
    add("--keep", type=positive, default=30, help="seconds that a finished job is kept (default 30)")
    add("--period", type=positive, default=60, help="seconds for each row of the report (default 60)")
    add_data_dir(parser)
    options = parser.parse_args()
    seconds = 60 * options.minutes
    workload = steady_flow(options.rate, seconds, options.keep, options.period)
    with running({LEAFWORK.name: LEAFWORK.start_server}, options.data_dir) as servers:
        facts = {"flow": workload.title, **environment.describe([LEAFWORK], servers)}
        try:
            outcome = run_trial(workload, LEAFWORK, {}, servers[LEAFWORK.name], timeout=2 * seconds + 60)
        except TrialFailed as failure:
            sys.exit(str(failure))
    tables.show(Results(facts, timeline=list(timeline(outcome))), options.json)


if __name__ == "__main__":
    main()
