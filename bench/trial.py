"""One run of one workload by one contender: a fresh database, fresh processes, a checked outcome.

A driver reads its orders as a line of JSON, and sets up. It prints `ready` and waits for a line, which
gives every store the same treatment before the clock starts. It ends by printing an `Outcome` as JSON.

A workload's crew are further processes of the same driver. They start once the first is ready, and all
get their line together. Their input closes when the first has ended.
"""

import json
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import msgspec

from bench import payloads
from bench.contenders import Contender, Settings
from bench.metrics import Outcome
from bench.servers import Server
from bench.servers.distance import delayed
from bench.workloads.workload import Workload

REPOSITORY = Path(__file__).parent.parent


class TrialFailed(Exception):
    pass


def run_trial(
    workload: Workload, contender: Contender, settings: Settings, server: Server, timeout: float
) -> Outcome:
    with server.fresh_database() as database, delayed(database.address, workload.round_trip) as address:
        orders = {
            "count": workload.count,
            "size": workload.size,
            "address": address,
            "settings": settings,
            "inputs": {"document": payloads.document(workload.payload), **workload.inputs},
        }
        lines = [json.dumps({"shape": shape, **orders}) for shape in (workload.shape, *workload.crew)]
        outcome = _drive(
            contender.driver.command(), lines, lambda: database.settle(workload.preloaded), timeout
        )
    _check(workload, outcome)
    return outcome


class _Driver:
    def __init__(self, process: subprocess.Popen[str], deadline: float) -> None:
        self._process, self._deadline = process, deadline

    def tell(self, line: str) -> None:
        print(line, file=self._process.stdin, flush=True)

    def wait_until_ready(self) -> None:
        if "ready\n" not in self._process.stdout:
            raise self._failure()

    def outcome(self) -> Outcome:
        output, _ = self._process.communicate()
        if self._process.returncode or not output:
            raise self._failure()
        return msgspec.json.decode(output.splitlines()[-1], type=Outcome)

    def _failure(self) -> TrialFailed:
        status = self._process.wait()
        if time.monotonic() >= self._deadline:
            return TrialFailed("no outcome in time; see --timeout")
        return TrialFailed(f"the driver gave no outcome (exit status {status})")


@contextmanager
def _started(command: list[str], orders: str, deadline: float) -> Iterator[_Driver]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=REPOSITORY, stdin=pipe, stdout=pipe, text=True) as process:
        watchdog = threading.Timer(deadline - time.monotonic(), process.kill)
        watchdog.start()
        try:
            driver = _Driver(process, deadline)
            driver.tell(orders)
            yield driver
        finally:
            watchdog.cancel()
            process.kill()


def _drive(command: list[str], orders: Sequence[str], settle: Callable[[], None], timeout: float) -> Outcome:
    deadline = time.monotonic() + timeout
    with ExitStack() as stack:
        first = stack.enter_context(_started(command, orders[0], deadline))
        first.wait_until_ready()
        crew = [stack.enter_context(_started(command, line, deadline)) for line in orders[1:]]
        for driver in crew:
            driver.wait_until_ready()
        settle()
        for driver in first, *crew:
            driver.tell("go")
        return sum((driver.outcome() for driver in crew), first.outcome())


def _check(workload: Workload, outcome: Outcome) -> None:
    if sorted(outcome.seen) != list(range(workload.jobs)):
        expected, found = Counter(range(workload.jobs)), Counter(outcome.seen)
        missing, extra = (expected - found).total(), (found - expected).total()
        raise TrialFailed(f"of {workload.jobs:,} jobs, {missing:,} were missed and {extra:,} repeated")
    if outcome.results != workload.root_results:
        raise TrialFailed("a root's result is not the sum of its tree")
