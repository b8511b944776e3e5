"""Gathers the jobs of batch tasks, and runs each batch as one call in one slot."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import Any

from leafwork.errors import InvalidValue, LeafworkError, Permanent
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import measure
from leafwork.worker.execution import child_results
from leafwork.worker.execution.run import Run, StopReason

RECHECK_AFTER = 0.5


class Batch(Run):
    """To the handler it is its first job. A job that is cancelled does not stop the others."""

    def __init__(self, members: Sequence[Run]) -> None:
        first = members[0]
        super().__init__(first.job, first.lease, first.task, first.runtime)
        self.members = members
        self.prepared = all(run.prepared for run in members)
        self.timeout = min((run.timeout for run in members if run.timeout), default=None)
        self.start_by = first.start_by
        self.called: list[Run] = []

    def call(self) -> Any:
        items = []
        for run in self.members:
            try:
                child_results.require_success(run.job)
                if not run.halted:
                    items.append(run.arguments()["item"])
                    self.called.append(run)
            except LeafworkError as error:
                run.fail(error)
        if items:
            return self.task.function(items)
        return asyncio.sleep(0) if self.task.is_async else None

    def succeed(self, value: Any) -> None:
        values = [None] * len(self.called) if value is None else value
        if not isinstance(values, list | tuple) or len(values) != len(self.called):
            got = (
                f"{len(values)} results" if isinstance(values, list | tuple) else f"a {type(values).__name__}"
            )
            wanted = f"a list with one result for each of its {len(self.called)} items"
            self.fail(Permanent(f"{self.type!r} must return {wanted}, not {got}"))
            return
        for run, result in zip(self.called, values, strict=True):
            self._share_halt(run)
            if isinstance(result, BaseException):
                run.fail(result)
            else:
                run.trace = self.trace
                run.succeed(result)
        if not (self.detached or self.transaction):
            return
        if failed := [run for run in self.called if run.failure and not run.halted]:
            self._give_back(failed)
        elif self.detached:
            self._share_detached()

    def _give_back(self, suspects: Sequence[Run]) -> None:
        self.runtime.unbatch(suspects)
        for run in self.called:
            if run.result is not None:
                run.fail(None)

    def _share_detached(self) -> None:
        try:
            jobs, size = measure(tuple(self.detached))
        except InvalidValue as error:
            self._give_back(self.called) if len(self.called) > 1 else self.fail(Permanent(error))
            return
        self.called[0].size += size + 100 * jobs
        if len(self.called) == 1:
            self.called[0].detached = self.detached
            return
        for run in self.members:
            run.batch = self

    def fail(self, error: BaseException | None) -> None:
        for run in self.called or self.members:
            if not run.failure:
                self._share_halt(run)
                run.fail(error)

    def _share_halt(self, run: Run) -> None:
        if self.halted and not run.halted:
            innocent = self.halted is StopReason.TIMEOUT and run.timeout != self.timeout
            run.halted, run.noticed_halt = StopReason.REVOKED if innocent else self.halted, self.noticed_halt


def batches(runs: list[Run], size: int) -> list[Run]:
    unbatched = runs[0].runtime.unbatched if runs else ()
    together = [run for run in runs if run.id not in unbatched]
    full = [Batch(together[n : n + size]) for n in range(0, len(together), size)]
    return [*full, *(Batch([run]) for run in runs if run.id in unbatched)]


class Batcher:
    """Passes a batch on when it is full, or when its first job has waited long enough."""

    def __init__(self, start: Callable[[list[Run]], None]) -> None:
        self._start = start
        self._waiting: dict[TaskDefinition, tuple[list[Run], asyncio.TimerHandle, float]] = {}

    def add(self, runs: list[Run], may_wait: bool) -> None:
        task = runs[0].task
        assert task.batching
        size, wait = task.batching
        if task not in self._waiting:
            timer = asyncio.get_running_loop().call_later(wait, self._flush, task)
            self._waiting[task] = [], timer, time.monotonic()
        gathered = self._waiting[task][0]
        gathered += runs
        if not may_wait:
            self._flush(task)
        elif len(gathered) >= size:
            whole = len(gathered) - len(gathered) % size
            rest, gathered[whole:] = gathered[whole:], []
            self._flush(task)
            if rest:
                self.add(rest, may_wait)

    def flush_all(self) -> None:
        for task in list(self._waiting):
            self._flush(task)

    def _flush(self, task: TaskDefinition) -> None:
        assert task.batching
        (runs, timer, since), size = self._waiting.pop(task), task.batching.size
        timer.cancel()
        ready = batches(runs, size)
        if time.monotonic() - since > RECHECK_AFTER:
            for batch in ready:
                batch.waited, batch.prepared = True, False
        self._start(ready)
