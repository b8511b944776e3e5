"""What a claimed parent gets to know of its children."""

from collections.abc import Callable
from typing import Any

from leafwork.errors import InvalidValue
from leafwork.jobs import built_in
from leafwork.jobs.catalog import Catalog
from leafwork.jobs.codec import Json
from leafwork.jobs.results import Outcome, Results
from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.workers.claims import ClaimedJob


def is_incomplete(job: ClaimedJob, task: TaskDefinition) -> bool:
    """Whether children that the run will need are still to be loaded."""
    return bool(job.family and job.family.more and (task.takes_results or job.on_failure is None))


def require_success(job: ClaimedJob) -> None:
    """Applies a plain task's default, where the sender did not know that the task is one."""
    if job.family and job.on_failure is None:
        Results(Outcome[None](c.id, c.state, None, c.name, c.error) for c in job.family.children).values()


class _Unfit(Outcome[Any], frozen=True):
    """A child whose result is not what its finalizer takes. That matters only if the finalizer reads it."""

    @property
    def value(self) -> Any:
        raise InvalidValue(f"{self._value} (from job {self.id})")


def _reader(type: str, finalizer: TaskDefinition, catalog: Catalog) -> Callable[[Json], Any]:
    taken, task = finalizer.signature.child, catalog.tasks.get(type)
    if type == built_in.PROCESS:
        return taken.for_variables.decode
    return taken.reader_of(task.signature.result, type) if task else taken.decode


def results(job: ClaimedJob, finalizer: TaskDefinition, catalog: Catalog) -> Results[Any]:
    outcomes: list[Outcome[Any]] = []
    type = None
    read: Callable[[Json], Any] = finalizer.signature.child.decode
    for child in job.family.children if job.family else ():
        if child.type is not None and child.type != type:
            type, read = child.type, _reader(child.type, finalizer, catalog)
        try:
            value = read(child.result) if child.state == "succeeded" else None
        except InvalidValue as error:
            outcomes.append(_Unfit(child.id, child.state, str(error), child.name, child.error))
        else:
            outcomes.append(Outcome(child.id, child.state, value, child.name, child.error))
    return Results(outcomes)
