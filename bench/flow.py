"""What groups, limits, tenants, unique keys and batches cost, beside the plain drain in the same run.

Each is to keep a third of the plain rate. Where order or a limit bounds the rate, the figure that counts is
the time from one job of a key to its next.
"""

import argparse
import statistics
import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from bench.servers import CACHE, Server, postgres
from leafwork import App

MANY, FEW = (50_000, 3), (5, 10_000)  # keys, and the jobs of each


@dataclass
class Case:
    name: str
    shape: tuple[int, int]
    key: str | None = None
    """The job option that carries the key."""
    task: dict[str, Any] = field(default_factory=dict)
    serial: bool = False
    """A key's jobs run one at a time."""
    seconds: list[float] = field(default_factory=list)


def cases() -> list[Case]:
    # The limits are wide enough not to bind, so that what shows is the cost of keeping them.
    keyed = [
        ("tenants", "tenant", {}, False),
        ("groups", "group", {}, True),
        ("concurrency_per_key=1", "limit_key", {"concurrency_per_key": 1}, True),
        ("concurrency_per_key=1000", "limit_key", {"concurrency_per_key": 1000}, False),
        ("rate_per_key", "limit_key", {"rate_per_key": "100000/minute"}, False),
    ]
    return [
        Case("plain", MANY),
        Case("unique keys", (150_000, 1), "unique"),
        Case("concurrency", MANY, task={"concurrency": 2000}),
        Case("rate", MANY, task={"rate": "1000000/second"}),
        Case("batches", MANY),
        *(Case(name, shape, *rest) for name, *rest in keyed for shape in (MANY, FEW)),
    ]


def drain(case: Case, server: Server, scale: float) -> float:
    """The seconds for each job."""
    keys, each = case.shape
    keys, each = (max(1, round(keys * scale)), each) if keys > each else (keys, max(1, round(each * scale)))
    seen: list[int] = []

    async def one(item: int) -> None:
        seen.append(item)

    async def several(items: list[int]) -> None:
        seen.extend(items)

    with server.fresh_database() as database, App(database.address) as app:
        app.migrate()
        task = app.batch("note")(several) if case.name == "batches" else app.task("note", **case.task)(one)
        jobs = map(task.job, range(keys * each))
        app.enqueue_many(
            job.options(**{case.key: str(n % keys)}) if case.key else job for n, job in enumerate(jobs)
        )
        database.settle(True)
        started = time.perf_counter()
        app.work(drain=True)
        seconds = time.perf_counter() - started
    if sorted(seen) != list(range(keys * each)):
        sys.exit(f"{case.name}: a job was missed or ran twice.")
    if case.key == "group" and sorted(seen, key=lambda n: n % keys) != sorted(
        seen, key=lambda n: (n % keys, n)
    ):
        sys.exit(f"{case.name}: a group ran out of order.")
    return seconds / len(seen)


def show(measured: list[Case]) -> None:
    plain = statistics.median(measured[0].seconds)
    print(f"{'':<26}{'keys':>8}{'jobs/s':>10}{'spread':>20}{'of plain':>10}")
    for case in measured:
        median, keys = statistics.median(case.seconds), case.shape[0]
        spread = f"{1 / max(case.seconds):,.0f} to {1 / min(case.seconds):,.0f}"
        if case.serial and case.shape == FEW:
            verdict = f"{1000 * median * keys:.2f} ms a hand-over"
        else:
            verdict = "" if case is measured[0] else "met" if plain / median >= 1 / 3 else "MISSED"
        shown = f"{keys:,}" if case.key else ""
        print(f"{case.name:<26}{shown:>8}{1 / median:>10,.0f}{spread:>20}{plain / median:>10.2f}  {verdict}")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.flow", description=__doc__)
    parser.add_argument("-r", "--runs", type=int, default=3)
    parser.add_argument("-s", "--scale", type=float, default=1, help="multiply the number of jobs by this")
    parser.add_argument("-k", default="", help="only the cases whose name has this text")
    options = parser.parse_args()
    measured = [case for case in cases() if case.name == "plain" or options.k in case.name]
    CACHE.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=CACHE) as folder, postgres.start(Path(folder, "server")) as server:
        for round_number in range(options.runs):
            for case in measured[:: -1 if round_number % 2 else 1]:
                case.seconds.append(drain(case, server, options.scale))
    show(measured)


if __name__ == "__main__":
    main()
