"""The runner of a finalizer, whose handler gets the results of its job's children."""

from collections.abc import Callable
from functools import cache, cached_property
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
        type, result_type = "", None
        read: Callable[[Json], Any] = self.task.signature.child.decode
        for child in children:
            if (child.type is not None and child.type != type) or child.result_type != result_type:
                type, result_type = type if child.type is None else child.type, child.result_type
                read = self._reader(type, result_type)
            try:
                value = read(child.result) if child.state == "succeeded" else None
            except InvalidValue as error:
                outcomes.append(_InvalidOutcome(child.id, child.state, str(error), child.name, child.error))
            else:
                outcomes.append(Outcome(child.id, child.state, value, child.name, child.error))
        return Results(outcomes)

    @cached_property
    def _reader(self) -> Callable[[str, str | None], Callable[[Json], Any]]:
        return cache(self._new_reader)

    def _new_reader(self, type: str, result_type: str | None) -> Callable[[Json], Any]:
        """Decodes a child's result by its own task's annotation if there is one, or by the finalizer's."""
        taken, catalog = self.task.signature.child, self.runtime.catalog
        if adapt := self.runtime.plugins.child_codecs.get(type):
            return adapt(taken).decode
        source = catalog.result_reader(catalog.tasks.get(type), result_type)
        return taken.reader_of(source, type).decode if source else taken.decode
