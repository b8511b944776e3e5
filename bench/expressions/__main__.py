"""Time a FEEL condition beside bkflow-feel and pySFeel, and a decision table of 1,000 rules.

The exit status is 1 if anything gave a wrong result.
"""

import argparse
import statistics
import sys
import time

from bench import environment
from bench.expressions.cases import CONDITION, RULES, Case, conditions, tables

SECONDS_PER_RUN = 0.2


def time_once(case: Case) -> float:
    """Microseconds of processor time for one call."""
    calls, started = 0, time.process_time()
    while (elapsed := time.process_time() - started) < SECONDS_PER_RUN:
        if list(map(case.run, case.inputs)) != case.expected:
            sys.exit(f"{case.name} gave a wrong result.")
        calls += len(case.inputs)
    return elapsed / calls * 1e6


def report(title: str, cases: list[Case], runs: int) -> None:
    rounds = [[time_once(case) for case in cases] for _ in range(runs)]
    series = list(zip(*rounds, strict=True))
    print(f"\n{title}\n{'':40}{'median µs':>12}{'least':>12}{'most':>12}{'vs first':>10}")
    for case, times in zip(cases, series, strict=True):
        median = statistics.median(times)
        ratio = median / statistics.median(series[0])
        print(f"{case.name:40}{median:12.1f}{min(times):12.1f}{max(times):12.1f}{ratio:10.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.expressions", description=__doc__)
    parser.add_argument("-r", "--runs", type=int, default=5, help="alternating runs of each (default 5)")
    runs = parser.parse_args().runs
    print(*environment.describe([], {}).values(), sep="; ")
    report(CONDITION, conditions(), runs)
    report(f"A UNIQUE table of {RULES:,} rules", tables(), runs)


if __name__ == "__main__":
    main()
