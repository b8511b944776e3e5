"""Measure Leafwork at its defaults beside its peers at their best settings.

The exit status is 1 if a run failed or gave a wrong result. A missed target is only reported.
"""

import argparse
import json
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from bench import environment, report
from bench.contenders import CONTENDERS, Contender
from bench.series import measure, plan
from bench.servers import CACHE, Server
from bench.workloads import WORKLOADS


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench", description=__doc__)
    add = parser.add_argument
    for flags, entries in (("-w", "--workloads"), WORKLOADS), (("-c", "--contenders"), CONTENDERS):
        names = [entry.name for entry in entries]
        add(*flags, nargs="+", choices=names, default=names, metavar="NAME", help=", ".join(names))
    add("-r", "--runs", type=int, default=5, help="runs of each, of which the median counts (default 5)")
    add("-s", "--scale", type=float, default=1, help="multiply the number of jobs by this")
    add("--sweep", action="store_true", help="also run the peers' other settings, one knob at a time")
    add("--timeout", type=float, default=300, help="seconds before a run counts as failed (default 300)")
    # Not the system's temporary folder, which is often in memory, where fsync costs nothing.
    add("--data-dir", type=Path, default=CACHE, help="where the servers write (default bench/.cache)")
    add("--json", action="store_true", help="print JSON instead of tables")
    options = parser.parse_args()
    if min(options.runs, options.scale, options.timeout) <= 0:
        parser.error("--runs, --scale and --timeout must be above zero")
    return options


@contextmanager
def start_servers(contenders: Sequence[Contender], data_dir: Path) -> Iterator[dict[str, Server]]:
    """Yield each contender's server by its name. Contenders on the same store share one."""
    data_dir.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=data_dir.resolve()) as folder, ExitStack() as stack:
        starters = dict.fromkeys(contender.start_server for contender in contenders)
        running = {
            start: stack.enter_context(start(Path(folder, str(n)))) for n, start in enumerate(starters)
        }
        yield {contender.name: running[contender.start_server] for contender in contenders}


def main() -> int:
    options = parse_options()
    workloads = [workload for workload in WORKLOADS if workload.name in options.workloads]
    chosen = [contender for contender in CONTENDERS if contender.name in options.contenders]
    planned = plan(workloads, chosen, options.scale, options.sweep)
    if not planned:
        sys.exit("None of these contenders runs any of these workloads.")
    contenders = [contender for contender in chosen if any(s.contender is contender for s in planned)]

    with start_servers(contenders, options.data_dir) as servers:
        facts = environment.describe(contenders, servers)
        measure(planned, servers, options.runs, options.timeout)

    summaries = [report.summarize(workload.scaled(options.scale), planned) for workload in workloads]
    summaries = [summary for summary in summaries if summary["contenders"]]
    if options.json:
        print(json.dumps({"environment": facts, "workloads": summaries}, indent=2))
    else:
        report.show(facts, summaries, options.runs)
    return 1 if any(series.error for series in planned) else 0


if __name__ == "__main__":
    sys.exit(main())
