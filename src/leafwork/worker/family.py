"""What a claimed parent gets to know of its children."""

from typing import Any

from leafwork.jobs.catalog import Catalog
from leafwork.jobs.codec import Codec
from leafwork.jobs.results import Outcome, Results
from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.claims import ClaimedJob


def is_incomplete(job: ClaimedJob, task: TaskDefinition) -> bool:
    """Whether children that the run will need are still to be loaded."""
    return bool(job.family and job.family.more and (task.takes_results or job.on_failure is None))


def require_success(job: ClaimedJob) -> None:
    """Applies a plain task's default, where the sender did not know that the task is one."""
    if job.family and job.on_failure is None:
        Results(Outcome[None](c.id, c.state, None, c.name, c.error) for c in job.family.children).values()


def _codec(type: str, finalizer: TaskDefinition, catalog: Catalog) -> Codec:
    task = catalog.tasks.get(type)
    if task and task.signature.result.annotation is not Any:
        return task.signature.result
    return finalizer.signature.child


def results(job: ClaimedJob, finalizer: TaskDefinition, catalog: Catalog) -> Results[Any]:
    outcomes: list[Outcome[Any]] = []
    type, decode = None, finalizer.signature.child.decode
    for child in job.family.children if job.family else ():
        if child.type is not None and child.type != type:
            type, decode = child.type, _codec(child.type, finalizer, catalog).decode
        value = decode(child.result) if child.state == "succeeded" else None
        outcomes.append(Outcome(child.id, child.state, value, child.name, child.error))
    return Results(outcomes)
