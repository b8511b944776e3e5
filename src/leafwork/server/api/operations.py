"""What an operator reads and does: actions on jobs, job types, workers and schedules."""

from collections.abc import Awaitable, Callable
from datetime import datetime
from typing import Annotated, Any, TypeVar, get_args

from msgspec import Meta, Struct
from starlette.requests import Request

from leafwork.client import selection
from leafwork.client.confirmation import Confirmation
from leafwork.client.doctor import Finding
from leafwork.client.handles import missing_job
from leafwork.client.stats import read_stats
from leafwork.errors import ActionRefused, InvalidValue
from leafwork.jobs.documents import document_arguments
from leafwork.jobs.limits import MAX_BATCH_SIZE
from leafwork.jobs.records import Action, Effect
from leafwork.server.api.endpoints import Endpoint
from leafwork.server.api.jobs import Filter, handle_of
from leafwork.server.api.shapes import Id, Input, text_id
from leafwork.server.messages import convert_json, read_json
from leafwork.server.service import service_of
from leafwork.store.actions import control
from leafwork.store.job_types import Collision, Move, Orphan
from leafwork.store.monitoring.stats import TypeStats, WorkerStats, workers

Handler = Callable[[Request], Awaitable[object]]


class Retry(Input):
    args: dict[str, Any] | None = None


class Targets(Input):
    """Either `ids` or a `filter`. An empty filter passes every job."""

    ids: Annotated[list[Id], Meta(max_length=MAX_BATCH_SIZE)] | None = None
    filter: Filter | None = None

    def job_ids(self) -> list[int]:
        return [int(id) for id in self.ids or ()]


class ConfirmedTargets(Targets):
    """Either `ids` or a `filter`. With a preview's `among`, the filter takes only jobs that matched then."""

    among: str | None = None


class PlannedAction(Targets, kw_only=True):
    action: Action


T = TypeVar("T", bound=Targets)


class JobTypes(Struct):
    types: list[TypeStats]
    collisions: list[Collision]
    orphans: list[Orphan]


class Workers(Struct):
    workers: list[WorkerStats]


class Repairs(Struct):
    moves: list[Move]


class Schedule(Struct):
    """`active` says whether a live worker declares it. Only such a worker starts its runs."""

    name: str
    expression: str
    tz: str
    paused: bool
    active: bool
    next_at: datetime
    last_at: datetime | None
    last_job: str | None


class Schedules(Struct):
    schedules: list[Schedule]


class Done(Struct, omit_defaults=True):
    """`id` is that of the job which was started, if one was."""

    id: str | None = None


class Findings(Struct):
    findings: list[Finding]


def _named(handler: Handler, name: str, summary: str) -> Handler:
    handler.__name__, handler.__doc__ = name, summary
    return handler


def _only(effect: Effect, id: int) -> Effect:
    if effect.refusals:
        raise ActionRefused(effect.refusals[0])
    if not effect.found:
        raise missing_job(id)
    return effect


def _on_job(action: Action, summary: str) -> Handler:
    async def act(request: Request) -> Effect:
        id = handle_of(request).id
        return _only(await service_of(request).database.arun(control.act(action, [id])), id)

    return _named(act, f"{action}_job", summary)


async def retry_job(request: Request) -> Effect:
    """Revive what failed in a job's subtree. With `args`, a dead or cancelled job gets those first."""

    def encoded(retry: Retry) -> bytes | None:
        return None if retry.args is None else document_arguments(retry.args)

    id, args = handle_of(request).id, await convert_json(request, Retry, encoded)
    operation = control.act("retry", [id]) if args is None else control.retry_edited(id, args)
    return _only(await service_of(request).database.arun(operation), id)


async def _read_targets(request: Request, shape: type[T]) -> T:
    if request.query_params:
        raise InvalidValue('this takes no query. Put the filter in the body, as {"filter": {...}}.')
    targets = await read_json(request, shape)
    if (targets.ids is None) == (targets.filter is None):
        raise InvalidValue('give either "ids" or a "filter".')
    return targets


def _on_jobs(action: Action) -> Handler:
    async def act(request: Request) -> Effect:
        database, targets = service_of(request).database, await _read_targets(request, ConfirmedTargets)
        if targets.filter:
            return await database.afollow(selection.act(action, targets.filter.as_given(), targets.among))
        if targets.among is not None:
            raise InvalidValue('"among" goes with a "filter", not with "ids".')
        return await database.arun(control.act(action, targets.job_ids()))

    return _named(act, f"{action}_jobs", f"{action.title()} many jobs, and list why any was left out.")


async def preview_action(request: Request) -> Confirmation:
    """Say what an action on many jobs would do, and change nothing."""
    database, wanted = service_of(request).database, await _read_targets(request, PlannedAction)
    if wanted.filter:
        return await database.afollow(selection.ask(wanted.action, wanted.filter.as_given()))
    return await database.afollow(selection.ask_about_ids(wanted.action, wanted.job_ids()))


def _on_name(part: str, action: str, summary: str) -> Handler:
    async def act(request: Request) -> Done:
        handle = await getattr(getattr(service_of(request).app, part), f"a{action}")(
            request.path_params["name"]
        )
        return Done(handle and str(handle.id))

    return _named(act, f"{action}_{part.removesuffix('s')}", summary)


async def list_job_types(request: Request) -> JobTypes:
    """List the job types in index order, with their jobs, workers, throughput and limits."""
    census = await service_of(request).database.afollow(read_stats())
    return JobTypes(census.types, census.collisions, census.orphans)


async def list_workers(request: Request) -> Workers:
    """List the workers, Python and HTTP."""
    return Workers(await service_of(request).database.arun(workers()))


async def repair_job_types(request: Request) -> Repairs:
    """Move each colliding type, with its jobs, to a fresh index."""
    return Repairs(await service_of(request).app.job_types.arepair())


async def list_schedules(request: Request) -> Schedules:
    """List the cron schedules."""
    return Schedules(
        [
            Schedule(
                s.name, s.expression, s.tz, s.paused, s.active, s.next_at, s.last_at, text_id(s.last_job)
            )
            for s in await service_of(request).app.schedules.alist()
        ]
    )


async def diagnose(request: Request) -> Findings:
    """Look the store over, as `leafwork doctor` does. This reads whole tables."""
    return Findings(await service_of(request).app.adiagnose())


_TYPE, _SCHEDULE = "/job-types/{name:path}", "/schedules/{name:path}"

ENDPOINTS = [
    *(
        Endpoint("POST", f"/jobs/{action}", _on_jobs(action), Effect, ConfirmedTargets)
        for action in get_args(Action)
    ),
    Endpoint("POST", "/jobs/preview", preview_action, Confirmation, PlannedAction),
    Endpoint("POST", "/jobs/{id}/retry", retry_job, Effect, body=Retry),
    Endpoint("POST", "/jobs/{id}/cancel", _on_job("cancel", "Cancel a job and its descendants."), Effect),
    Endpoint("POST", "/jobs/{id}/pause", _on_job("pause", "Keep a subtree's jobs from starting."), Effect),
    Endpoint("POST", "/jobs/{id}/resume", _on_job("resume", "Resume a paused subtree."), Effect),
    Endpoint("DELETE", "/jobs/{id}", _on_job("delete", "Delete a finished tree, by its root."), Effect),
    Endpoint("GET", "/job-types", list_job_types, JobTypes),
    Endpoint("POST", "/job-types/repair", repair_job_types, Repairs),
    Endpoint("POST", f"{_TYPE}/pause", _on_name("job_types", "pause", "Pause a job type."), Done),
    Endpoint("POST", f"{_TYPE}/resume", _on_name("job_types", "resume", "Resume a job type."), Done),
    Endpoint("GET", "/workers", list_workers, Workers),
    Endpoint("GET", "/schedules", list_schedules, Schedules),
    Endpoint("POST", f"{_SCHEDULE}/pause", _on_name("schedules", "pause", "Pause a schedule."), Done),
    Endpoint("POST", f"{_SCHEDULE}/resume", _on_name("schedules", "resume", "Resume a schedule."), Done),
    Endpoint("POST", f"{_SCHEDULE}/fire", _on_name("schedules", "fire", "Start a run now."), Done),
    Endpoint("POST", f"{_SCHEDULE}/delete", _on_name("schedules", "delete", "Forget a schedule."), Done),
    Endpoint("GET", "/diagnosis", diagnose, Findings),
]
