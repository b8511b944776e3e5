"""What a supervisor and its worker processes agree on."""

from __future__ import annotations

import dataclasses
import time
import uuid
from typing import Literal

import msgspec

from leafwork.jobs.tasks import TaskDefinition
from leafwork.worker.logs import LogSettings
from leafwork.worker.settings import Settings

# In seconds.
TICK = 0.05
HANDLER_STOP_TIMEOUT = 5.0  # for a handler that was told to stop, before it is forced to
START_TIMEOUT = 120.0  # for a process to start serving, before nothing counts on it any more
REPLACE_AFTER = 5.0  # for a process to be blocked, before another takes over its new work

# What a process runs: the jobs of ordinary tasks and the background duties, the jobs of isolated tasks, or
# jobs that are suspected of a crash.
Role = Literal["shared", "isolated", "suspects"]


class ProcessConfig(msgspec.Struct, frozen=True):
    """What a worker process is told. It comes on standard input, since the address may hold a password."""

    command: list[str]
    app: str
    url: str
    schema: str
    settings: Settings
    logging: LogSettings
    max_isolated: int
    max_jobs: int | None = None
    max_memory: int | None = None  # bytes
    role: Role = "shared"
    id: uuid.UUID = uuid.UUID(int=0)
    state_file: int = -1  # the descriptor of the memory that it shares with its starter
    parent_pipe: int = -1  # a pipe that closes when the starter dies

    @property
    def runs_one_job(self) -> bool:
        return self.role != "shared"

    def runs(self, task: TaskDefinition) -> bool:
        return task.isolated == (self.role == "isolated")

    def for_one_job(self, role: Role) -> ProcessConfig:
        settings = dataclasses.replace(
            self.settings, concurrency=1, drain=self.settings.drain and role != "suspects"
        )
        return msgspec.structs.replace(self, settings=settings, role=role)


class Stopwatch:
    """Measures the time between a watcher's ticks. A long gap counts as a short one: the watcher was
    suspended or starved itself, and so most likely was whatever it watches."""

    def __init__(self) -> None:
        self._last = time.monotonic()
        self.gap = 0.0  # what the last lap has left out

    def lap(self) -> float:
        before, self._last = self._last, time.monotonic()
        self.gap = max(0, self._last - before - 10 * TICK)
        return self._last - before - self.gap
