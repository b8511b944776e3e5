"""Assertions about enqueued jobs. When one fails, its message lists the jobs that are enqueued."""

from dataclasses import dataclass
from typing import Any, get_args

from leafwork.app import App, client_of
from leafwork.jobs.documents import untyped_job
from leafwork.jobs.raw_json import plain_value
from leafwork.jobs.results import LiveState, State
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import Job
from leafwork.jobs.values.untyped import dump_loosely
from leafwork.store.jobs import status
from leafwork.testing.draining import bound

MAX_LISTED = 30

Wanted = Job[Any] | TaskDefinition | str


@dataclass(frozen=True)
class EnqueuedJob:
    id: int
    type: str | None
    args: dict[str, Any]
    state: State
    options: dict[str, Any]

    def __str__(self) -> str:
        return f"{_call(self.type, self.args)} is job {self.id}, {self.state}"


def _call(type: str | None, args: dict[str, Any]) -> str:
    return f"{type}({', '.join(f'{name}={value!r:.80}' for name, value in args.items())})"


def enqueued(app: App, conn: object = None) -> list[EnqueuedJob]:
    """The live jobs, oldest first."""
    with bound(app, conn):
        return [
            EnqueuedJob(job.id, job.type, plain_value(detail.args), job.state, detail.options)
            for job in reversed(app.jobs(state=get_args(LiveState)).list(limit=10**9))
            if (detail := client_of(app).database.run(status.detail(job.id)))
        ]


def _search(
    app: App, wanted: Wanted, args: dict[str, Any], conn: object
) -> tuple[str, list[EnqueuedJob], str]:
    """Gives the wanted call as text, the jobs that match it, and the listing for a failure's message."""
    exact = isinstance(wanted, Job)
    if not isinstance(wanted, Job):
        task = app.tasks.get(wanted) if isinstance(wanted, str) else wanted
        args = task.signature.arguments.as_json(args) if task else dump_loosely(args)
        wanted = untyped_job(wanted if isinstance(wanted, str) else wanted.name, args)
    jobs, args = enqueued(app, conn), wanted.args
    found = [
        j
        for j in jobs
        if j.type == wanted.type and (j.args == args if exact else args.items() <= j.args.items())
    ]
    lines = sorted(jobs, key=lambda job: job.type != wanted.type)[:MAX_LISTED]
    rest = f"\n  ... and {len(jobs) - MAX_LISTED} more" if len(jobs) > MAX_LISTED else ""
    listing = "".join(f"\n  {job}" for job in lines) + rest
    return _call(wanted.type, args), found, f"Enqueued are:{listing}" if jobs else "Nothing is enqueued."


def assert_enqueued(app: App, wanted: Wanted, /, *, conn: object = None, **args: Any) -> EnqueuedJob:
    """`wanted` is a job, or a task or a type's name with some of its arguments. Returns the first match."""
    __tracebackhide__ = True
    call, found, listing = _search(app, wanted, args, conn)
    if not found:
        raise AssertionError(f"{call} is not enqueued. {listing}")
    return found[0]


def assert_not_enqueued(app: App, wanted: Wanted, /, *, conn: object = None, **args: Any) -> None:
    __tracebackhide__ = True
    call, found, listing = _search(app, wanted, args, conn)
    if found:
        raise AssertionError(f"{call} is enqueued, as job {found[0].id}. {listing}")
