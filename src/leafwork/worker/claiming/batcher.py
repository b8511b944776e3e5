"""Holds the claimed jobs of batch tasks until a batch is full, or its first job has waited long enough."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from leafwork.worker.execution.attempt import Attempt, Call
from leafwork.worker.runners.task import TaskRunner

# A batch that has waited for longer asks the database whether its jobs were paused meanwhile.
CHECK_PAUSED_AFTER = 0.5


class _Filling(NamedTuple):
    attempts: list[Attempt]
    timer: asyncio.TimerHandle
    since: float


class Batcher:
    def __init__(self, start: Callable[[list[Call]], None]) -> None:
        self._start = start
        self._filling: dict[TaskRunner, _Filling] = {}
        self._lock = threading.RLock()  # for `take_all`

    def add(self, runner: TaskRunner, attempts: list[Attempt], may_wait: bool) -> None:
        with self._lock:
            self._add(runner, attempts, may_wait)

    def _add(self, runner: TaskRunner, attempts: list[Attempt], may_wait: bool) -> None:
        assert runner.task.batching
        size, wait = runner.task.batching
        if runner not in self._filling:
            timer = asyncio.get_running_loop().call_later(wait, self._flush, runner)
            self._filling[runner] = _Filling([], timer, time.monotonic())
        gathered = self._filling[runner].attempts
        gathered += attempts
        if not may_wait:
            self._flush(runner)
        elif len(gathered) >= size:
            whole = len(gathered) - len(gathered) % size
            rest, gathered[whole:] = gathered[whole:], []
            self._flush(runner)
            if rest:
                self._add(runner, rest, may_wait)

    def room(self) -> dict[TaskRunner, int]:
        """How many more jobs each batch that is filling has room for."""
        return {
            runner: runner.task.batch_size - len(each.attempts)
            for runner, each in self._filling.copy().items()
        }

    def flush_all(self) -> None:
        for runner in list(self._filling):
            self._flush(runner)

    def take_all(self) -> list[Call]:
        """Gives up the batches without starting them. May be called on any thread."""
        with self._lock:
            taken, self._filling = self._filling, {}
        return [call for runner, filling in taken.items() for call in runner.calls(filling.attempts)]

    def _flush(self, runner: TaskRunner) -> None:
        with self._lock:
            if not (filling := self._filling.pop(runner, None)):
                return
        attempts, timer, since = filling
        timer.cancel()
        calls = runner.calls(attempts)
        if time.monotonic() - since > CHECK_PAUSED_AFTER:
            for call in calls:
                call.check_paused, call.prepared = True, False
        self._start(calls)
