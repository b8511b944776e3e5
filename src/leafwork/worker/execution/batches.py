"""Gathers the jobs of batch tasks, and runs each batch as one call in one slot."""

import asyncio
from collections.abc import Callable, Sequence
from typing import Any

from leafwork.errors import InvalidValue, LeafworkError, Permanent
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import measure
from leafwork.worker.execution import child_results
from leafwork.worker.execution.run import Run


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
        if self.detached:
            self._share_detached()

    def _share_detached(self) -> None:
        try:
            jobs, size = measure(tuple(self.detached))
        except InvalidValue as error:
            self.fail(Permanent(error))
            return
        self.called[0].size += size + 100 * jobs
        for run in self.members:
            run.batch = self

    def fail(self, error: BaseException | None) -> None:
        for run in self.called or self.members:
            if not run.failure:
                self._share_halt(run)
                run.fail(error)

    def _share_halt(self, run: Run) -> None:
        if self.halted and not run.halted:
            run.halted, run.noticed_halt, run.timeout = self.halted, self.noticed_halt, self.timeout


class Batcher:
    """Passes a batch on when it is full, or when its first job has waited long enough."""

    def __init__(self, start: Callable[[list[Run]], None]) -> None:
        self._start = start
        self._waiting: dict[TaskDefinition, tuple[list[Run], asyncio.TimerHandle]] = {}

    def add(self, runs: list[Run], may_wait: bool) -> None:
        task = runs[0].task
        assert task.batching
        size, wait = task.batching
        if task not in self._waiting:
            self._waiting[task] = [], asyncio.get_running_loop().call_later(wait, self._flush, task)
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
        (runs, timer), size = self._waiting.pop(task), task.batching.size
        timer.cancel()
        self._start([Batch(runs[n : n + size]) for n in range(0, len(runs), size)])
