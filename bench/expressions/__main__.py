"""Time a FEEL condition beside bkflow-feel and pySFeel, and a decision table of 1,000 rules.

The exit status is 1 if anything gave a wrong result.
"""

import sys
import time

from bench import environment, tables
from bench.expressions import cases
from bench.expressions.cases import CONDITION, RULES, Case
from bench.options import new_parser
from bench.results import Comparison, Line, Results
from bench.turns import take_turns

SECONDS_PER_RUN = 0.2


def time_once(case: Case) -> float:
    """Microseconds of processor time for one call."""
    calls, started = 0, time.process_time()
    while (elapsed := time.process_time() - started) < SECONDS_PER_RUN:
        if list(map(case.run, case.inputs)) != case.expected:
            sys.exit(f"{case.name} gave a wrong result.")
        calls += len(case.inputs)
    return elapsed / calls * 1e6


def compare(group: str, title: str, entrants: list[Case], runs: int) -> Comparison:
    lines = {case.name: Line(case.name, []) for case in entrants}
    for _, case in take_turns(entrants, runs):
        lines[case.name].values.append(time_once(case))
    comparison = Comparison(title, group, title, "µs", False, list(lines.values()))
    comparison.take_ratios()
    return comparison


def main() -> None:
    options = new_parser("bench.expressions", __doc__, runs=5).parse_args()
    results = Results(environment.describe())
    results.comparisons.append(compare("expressions", f"`{CONDITION}`", cases.conditions(), options.runs))
    for title, case in cases.tables().items():
        results.comparisons.append(compare(f"a table of {RULES:,} rules", title, [case], options.runs))
    tables.show(results, options.json)


if __name__ == "__main__":
    main()
