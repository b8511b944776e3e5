"""The same work through each of Leafwork's interfaces, and how long it takes to start."""

from bench.metrics import MEDIAN_WAIT
from bench.workloads.workload import Workload

WAYS = {"sync": "sync Python", "async": "async Python", "conn": "`conn=`", "sql": "SQL", "http": "HTTP"}
COMMANDS = {
    "import": ("`import leafwork`", ["-c", "import leafwork"]),
    "help": ("`leafwork --help`", ["-m", "leafwork", "--help"]),
    "jobs": ("`leafwork jobs`", ["-m", "leafwork", "jobs"]),
}

INTERFACES = [
    *(
        Workload(f"one-{way}", f"Enqueue one at a time, {label}", "enqueue_one", 1000, inputs={"way": way})
        for way, label in WAYS.items()
    ),
    *(
        Workload(f"bulk-{way}", f"Enqueue {{count}} at once, {label}", "enqueue", 20_000, inputs={"way": way})
        for way, label in WAYS.items()
    ),
    Workload("v2-create", "`/v2`: create an instance, 8 connections", "v2_create", count=2000),
    Workload("v2-work", "`/v2`: activate and complete, 8 connections", "drain_v2", count=2000),
    *(
        Workload(
            f"start-{name}", label, "start_up", 3, inputs={"command": command}, figures={MEDIAN_WAIT: None}
        )
        for name, (label, command) in COMMANDS.items()
    ),
]
