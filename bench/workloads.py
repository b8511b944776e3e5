"""What is measured, and the target for each.

Every job carries its own number, counted from 0 through the whole workload. Its handler notes that
number, and in a tree returns it plus the results of its children.
"""

from dataclasses import dataclass, replace


@dataclass(frozen=True)
class Target:
    """Leafwork's rate is at least `factor` times that of the fastest of `peers`."""

    factor: float
    peers: tuple[str, ...]


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    shape: str
    """The function, in each contender's driver, that performs it."""
    target: Target
    count: int = 1
    """How many separate jobs or trees."""
    size: int = 1
    """How many jobs in each."""
    preloaded: bool = False
    peers_run: str | None = None
    """The workload that peers run instead, where they have no counterpart to this one."""

    @property
    def jobs(self) -> int:
        return self.count * self.size

    @property
    def root_results(self) -> list[int]:
        if self.size == 1:
            return []
        return [sum(range(first, first + self.size)) for first in range(0, self.jobs, self.size)]

    def scaled(self, scale: float) -> "Workload":
        if self.count > 1:
            return replace(self, count=max(2, round(self.count * scale)))
        return replace(self, size=max(2, round(self.size * scale)))


WORKLOADS = [
    Workload(
        name="drain",
        title="Drain, async handlers",
        shape="drain",
        count=100_000,
        preloaded=True,
        target=Target(2, ("graphile",)),
    ),
    Workload(
        name="drain-sync",
        title="Drain, sync handlers",
        shape="drain_sync",
        count=100_000,
        preloaded=True,
        peers_run="drain",
        target=Target(3, ("pgqueuer",)),
    ),
    Workload(
        name="drain-http",
        title="Drain over HTTP, 100 jobs a request",
        shape="drain_http",
        count=100_000,
        preloaded=True,
        peers_run="drain",
        target=Target(2, ("pgqueuer",)),
    ),
    Workload(
        name="enqueue",
        title="Bulk enqueue",
        shape="enqueue",
        count=100_000,
        target=Target(2, ("pgqueuer",)),
    ),
    Workload(
        name="wide-tree",
        title="One wide tree",
        shape="trees",
        size=1 + 10_000,
        target=Target(5, ("bullmq",)),
    ),
    Workload(
        name="small-trees",
        title="Many small trees",
        shape="trees",
        count=10_000,
        size=1 + 4,
        target=Target(5, ("bullmq",)),
    ),
    Workload(
        name="chain",
        title="A deep chain",
        shape="chain",
        size=1_000,
        # Only peers that commit to disk count: each link waits for the commit before it.
        target=Target(1, ("bullmq-fsync", "bullmq-postgres")),
    ),
    Workload(
        name="instances",
        title="One-task BPMN instances, start to end",
        shape="instances",
        count=30_000,
        target=Target(2, ("spiffworkflow",)),
    ),
]
