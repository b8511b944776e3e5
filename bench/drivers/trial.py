"""A Python driver's side of the exchange that `bench.trial` describes."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

ONE_TASK = Path(__file__).parent.parent / "one_task.bpmn"


@dataclass
class Trial:
    shape: str
    count: int
    size: int
    address: str
    settings: dict[str, Any]
    seconds: float = 0
    seen: list[int] = field(default_factory=list)
    results: list[int] = field(default_factory=list)

    @classmethod
    def from_command_line(cls) -> "Trial":
        return cls(**json.loads(sys.argv[1]))

    @contextmanager
    def clock(self) -> Iterator[None]:
        print("ready", flush=True)
        sys.stdin.readline()
        start = time.perf_counter()
        yield
        self.seconds = time.perf_counter() - start

    def report(self) -> None:
        # Buffered whatever the environment says, since only that finishes a write that was interrupted.
        with open(sys.stdout.fileno(), "w", closefd=False) as out:
            print(json.dumps({"seconds": self.seconds, "seen": self.seen, "results": self.results}), file=out)
