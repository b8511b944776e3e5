"""Inputs that nothing was tuned to. They have no targets."""

from bench.workloads.workload import Workload


def _drain(name: str, title: str, count: int, **inputs: object) -> Workload:
    return Workload(name, title, "drain", count=count, inputs=inputs)


def _sleeping(milliseconds: int, concurrency: int, count: int) -> Workload:
    """The peers get the same concurrency, since that is what bounds the rate."""
    name, title = f"sleep-{milliseconds}ms-{concurrency}", f"Handlers that sleep {milliseconds} ms"
    inputs = {"handler": "sleep", "sleep": milliseconds / 1000, "concurrency": concurrency}
    return _drain(name, f"{title}, {concurrency:,} at once", count, **inputs)


INPUTS = [
    *(
        Workload(
            f"{shape}-{label.lower().replace(' ', '')}",
            f"{shape.capitalize()} {{count}} jobs of {label}",
            shape,
            count=count,
            payload=payload,
            inputs={"handler": "read"},
        )
        for label, payload, count in (("10 KB", 10_000, 2000), ("1 MB", 1_000_000, 24))
        for shape in ("enqueue", "drain")
    ),
    _drain("types", "Drain {count} jobs of 200 types", 20_000, types=200),
    # Graphile Worker's priorities end at 32,767.
    _drain("priorities", "Drain {count} jobs, each of its own priority", 15_000, priorities=True),
    _sleeping(1, 32, 3000),
    _sleeping(1, 1000, 15_000),
    _sleeping(100, 32, 320),
    _sleeping(100, 1000, 8000),
    _drain("failing", "Drain {count} jobs, a fifth failing for good", 10_000, handler="fail"),
    # Only in Leafwork does the row commit together with the job's completion.
    Workload("writing", "Drain {count} jobs that each commit a row", "drain_writing", count=2000),
    Workload("unfolding", "A tree of {size} jobs that handlers return", "unfolding", size=20_000),
    Workload("far-drain", "Drain {count} jobs, 2 ms away", "drain", count=20_000, round_trip=0.002),
    Workload("far-chain", "A chain {size} deep, 2 ms away", "chain", size=100, round_trip=0.002),
    Workload(
        "far-enqueue-one", "One enqueue per transaction, 2 ms away", "enqueue_one", 200, round_trip=0.002
    ),
]

WORKERS = [
    Workload(
        f"workers-{n}",
        f"Drain {{count}} jobs, worker processes: {n}",
        "load",
        60_000,
        extra_processes=("work",) * n,
    )
    for n in (1, 2, 4, 8, 16, 32)
]
