"""Who is measured, on which store, and with which settings."""

import json
import sys
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from importlib import metadata
from pathlib import Path

from bench.servers import Server, memory, postgres, redis
from bench.workloads import WORKLOADS

NODE = Path(__file__).parent / "node"

Settings = Mapping[str, object]
Knobs = Mapping[str, tuple[object, ...]]
"""The values tried for each setting. The first is the best found, and is the one used."""


@dataclass(frozen=True)
class PythonDriver:
    package: str

    def command(self) -> list[str]:
        return [sys.executable, "-m", f"bench.drivers.{self.package}"]

    def version(self) -> str:
        return metadata.version(self.package)


@dataclass(frozen=True)
class NodeDriver:
    package: str

    def command(self) -> list[str]:
        return ["node", str(NODE / f"{self.package}.js")]

    def version(self) -> str:
        return str(json.loads((NODE / "node_modules" / self.package / "package.json").read_text())["version"])


@dataclass(frozen=True)
class Contender:
    name: str
    driver: PythonDriver | NodeDriver
    start_server: Callable[[Path], AbstractContextManager[Server]]
    workloads: Mapping[str, Knobs]

    def best_settings(self, workload: str) -> Settings:
        return {knob: values[0] for knob, values in self.workloads[workload].items()}

    def other_settings(self, workload: str) -> list[Settings]:
        """The best settings with one knob changed, for each other value tried."""
        best = self.best_settings(workload)
        knobs = self.workloads[workload]
        return [{**best, knob: value} for knob, values in knobs.items() for value in values[1:]]


# Settings that give up durability on PostgreSQL, such as unlogged tables, are not tried.
# `chunk` is the number of jobs or trees in each call that enqueues, and `lanes` the calls in flight.
PGQUEUER: Mapping[str, Knobs] = {
    "drain": {"batch_size": (1000, 100, 300, 3000), "connections": (4, 1, 2, 8)},
    "enqueue": {"chunk": (2500, 1000, 10_000, 100_000), "connections": (4, 1, 2)},
}
GRAPHILE: Mapping[str, Knobs] = {
    "drain": {
        "localQueue": (5000, 500, 2000, 10_000, 30_000),
        "concurrentJobs": (24, 4, 100, 500),
        "completeJobBatchDelay": (0, 10, 50),
    },
    "enqueue": {"chunk": (10_000, 1000, 2500, 100_000), "lanes": (2, 1, 4), "api": ("sql", "addJobs")},
}
BULLMQ_SWITCHES: Knobs = {"autoPipelining": (False, True), "removeOnComplete": (False, True)}
BULLMQ: Mapping[str, Knobs] = {
    "drain": {"concurrency": (200, 50, 400, 1000), **BULLMQ_SWITCHES},
    "enqueue": {"chunk": (100, 1000, 10_000), "lanes": (2, 1, 4)},
    "wide-tree": {"concurrency": (200, 50, 400, 1000), **BULLMQ_SWITCHES},
    "small-trees": {
        "concurrency": (200, 50, 1000),
        "chunk": (20, 200, 10_000),
        "lanes": (2, 1),
        **BULLMQ_SWITCHES,
    },
    "chain": {"concurrency": (1, 10), "autoPipelining": (False, True), "removeOnComplete": (True, False)},
}
BULLMQ_ON_DISK: Mapping[str, Knobs] = {"chain": {"concurrency": (1, 10), "removeOnComplete": (False, True)}}

LEAFWORK = Contender("leafwork", PythonDriver("leafwork"), postgres.start, {w.name: {} for w in WORKLOADS})
CONTENDERS = [
    LEAFWORK,
    Contender("pgqueuer", PythonDriver("pgqueuer"), postgres.start, PGQUEUER),
    Contender("graphile", NodeDriver("graphile-worker"), postgres.start, GRAPHILE),
    Contender("bullmq", NodeDriver("bullmq"), redis.start, BULLMQ),
    Contender("bullmq-fsync", NodeDriver("bullmq"), partial(redis.start, fsync=True), BULLMQ_ON_DISK),
    Contender("bullmq-postgres", NodeDriver("bullmq"), postgres.start, BULLMQ_ON_DISK),
    Contender("spiffworkflow", PythonDriver("spiffworkflow"), memory.start, {"instances": {}}),
]
