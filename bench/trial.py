"""One run of one workload by one contender: a fresh database, a fresh process, a checked outcome.

The driver gets its orders as JSON in its one argument, and sets up. It prints `ready` and waits for
a line, which gives every store the same treatment before the clock starts. It then prints one line
of JSON: `seconds`, `seen` (the number of every job it ran or, after an enqueue, found stored) and
`results` (the roots' results, read back from the store).
"""

import json
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

from bench.contenders import Contender, Settings
from bench.servers import Server
from bench.workloads import Workload

REPOSITORY = Path(__file__).parent.parent


class TrialFailed(Exception):
    pass


def run_trial(
    workload: Workload, contender: Contender, settings: Settings, server: Server, timeout: float
) -> float:
    """Return the rate, in jobs a second."""
    with server.fresh_database() as database:
        orders = {
            "shape": workload.shape,
            "count": workload.count,
            "size": workload.size,
            "address": database.address,
            "settings": settings,
        }
        command = [*contender.driver.command(), json.dumps(orders)]
        outcome = _drive(command, lambda: database.settle(workload.preloaded), timeout)
    _check(workload, outcome["seen"], outcome["results"])
    return workload.jobs / float(outcome["seconds"])


def _drive(command: list[str], settle: Callable[[], None], timeout: float) -> Any:
    deadline = time.monotonic() + timeout
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True) as driver:
        assert driver.stdout
        watchdog = threading.Timer(timeout, driver.kill)
        watchdog.start()
        try:
            if "ready\n" in driver.stdout:
                settle()
            output, _ = driver.communicate("go\n")
        finally:
            watchdog.cancel()
            driver.kill()
    if driver.returncode and time.monotonic() >= deadline:
        raise TrialFailed(f"no outcome within {timeout:g} s; see --timeout")
    if driver.returncode or not output:
        raise TrialFailed(f"the driver gave no outcome (exit status {driver.returncode})")
    return json.loads(output.splitlines()[-1])


def _check(workload: Workload, seen: list[int], results: list[int]) -> None:
    expected, found = Counter(range(workload.jobs)), Counter(seen)
    if found != expected:
        missing, extra = (expected - found).total(), (found - expected).total()
        raise TrialFailed(f"of {workload.jobs:,} jobs, {missing:,} were missed and {extra:,} repeated")
    if results != workload.root_results:
        raise TrialFailed("a root's result is not the sum of its tree")
