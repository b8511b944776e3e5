"""The runner of a finalizer, whose handler gets the results of its job's children."""

from collections.abc import Callable
from typing import Any

from leafwork.errors import InvalidValue
from leafwork.jobs.codec import Json
from leafwork.jobs.results import Outcome, Results
from leafwork.store.workers.claims import Child, ClaimedJob
from leafwork.worker.execution.attempt import Call
from leafwork.worker.runners.task import TaskRunner


class _InvalidOutcome(Outcome[Any], frozen=True):
    """A child whose result is not what its finalizer takes. That matters only if the finalizer reads it."""

    @property
    def value(self) -> Any:
        raise InvalidValue(f"{self._value} (from job {self.id})")


class FinalizerRunner(TaskRunner):
    def reads_children(self, job: ClaimedJob) -> bool:
        return True

    def invoke(self, call: Call) -> Any:
        job = call.attempts[0].job
        results = self._results(job.child_page.children if job.child_page else [])
        return self.task.function(results, **self.task.signature.arguments.decode(job.args))

    def _results(self, children: list[Child]) -> Results[Any]:
        outcomes: list[Outcome[Any]] = []
        type = None
        read: Callable[[Json], Any] = self.task.signature.child.decode
        for child in children:
            if child.type is not None and child.type != type:
                type, read = child.type, self._reader(child.type)
            try:
                value = read(child.result) if child.state == "succeeded" else None
            except InvalidValue as error:
                outcomes.append(_InvalidOutcome(child.id, child.state, str(error), child.name, child.error))
            else:
                outcomes.append(Outcome(child.id, child.state, value, child.name, child.error))
        return Results(outcomes)

    def _reader(self, type: str) -> Callable[[Json], Any]:
        """Decodes a child's result by its own task's annotation if there is one, or by the finalizer's."""
        taken, task = self.task.signature.child, self.runtime.catalog.tasks.get(type)
        if adapt := self.runtime.plugins.child_codecs.get(type):
            return adapt(taken).decode
        return taken.reader_of(task.signature.result, type) if task else taken.decode
