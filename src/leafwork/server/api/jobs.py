"""Submitting jobs and reading them."""

from datetime import datetime
from typing import Annotated, Any, cast

from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from starlette.requests import Request
from starlette.responses import Response

from leafwork.client.handles import Handle, missing_job
from leafwork.client.selection import JobFilter, checked_filter, search
from leafwork.jobs.documents import tree_from_document
from leafwork.jobs.limits import MAX_BATCH_SIZE
from leafwork.jobs.records import FailedAttempt
from leafwork.jobs.results import State
from leafwork.jobs.trees import Tree
from leafwork.server.access import prefix_of
from leafwork.server.api.endpoints import Endpoint
from leafwork.server.api.shapes import Id, Input, Name, TreeDocument, Wait, text_id
from leafwork.server.messages import convert_json, hang_up_of, json_response, read_query
from leafwork.server.service import service_of
from leafwork.store.actions.control import NEWEST
from leafwork.store.jobs import status as store

SEARCH_SECONDS = 1.0

Limit = Annotated[int, Meta(ge=1, le=1000)]


class SubmitQuery(Input):
    parent: Id | None = None


class JobRef(Struct, gc=False):
    id: str
    type: str | None
    parent_id: str | None


class Submitted(Struct):
    """`jobs` has every inserted job, in pre-order. For a duplicate it is empty, and `id` is the old job."""

    id: str
    duplicate: bool
    jobs: list[JobRef]


class Trees(Input):
    jobs: list[TreeDocument]


class _Documents(Input):
    jobs: Annotated[list[Any], Meta(max_length=10 * MAX_BATCH_SIZE)]


class AllSubmitted(Struct):
    jobs: list[Submitted]


class WaitQuery(Input):
    wait: Wait = 0


class JobProgress(Struct):
    done: int
    total: int | None


class Job(Struct):
    """`released` says that the result was given up when the parent succeeded. `counts` covers the subtree."""

    id: str
    type: str | None
    state: State
    result: Raw
    error: str | None
    args: Raw
    paused: bool
    released: bool
    attempt: int
    progress: JobProgress | None
    name: str | None
    parent_id: str | None
    root_id: str
    created_at: datetime
    run_at: datetime
    finished_at: datetime | None
    options: dict[str, Any]
    counts: dict[State, int]
    failures: list[FailedAttempt]


class Filter(Input):
    """`error` and `args` are text that those contain. `cause` is a group of the dashboard's dead jobs."""

    # None of these may be null, which would widen an action to the jobs with any value.
    type: Name | UnsetType = UNSET
    state: State | UnsetType = UNSET
    tenant: Name | UnsetType = UNSET
    error: Name | UnsetType = UNSET
    cause: Name | UnsetType = UNSET
    args: Name | UnsetType = UNSET
    unique: Name | UnsetType = UNSET
    roots: bool = False

    def as_given(self) -> JobFilter:
        return cast(
            JobFilter, {name: value for name in Filter.__struct_fields__ if (value := getattr(self, name))}
        )


class SearchQuery(Filter):
    before: Id | None = None
    limit: Limit = 100


class ChildrenQuery(Input):
    after: Id = "0"
    limit: Limit = 100


class ListedJob(Struct):
    id: str
    type: str | None
    state: State
    paused: bool
    error: str | None
    finished_at: datetime | None


class FoundJob(ListedJob):
    parent_id: str | None
    root_id: str
    tenant: str | None
    created_at: datetime
    unique: str | None


class Child(ListedJob):
    name: str | None
    has_children: bool


class Found(Struct):
    """`next` is the `before` of the next page, or null at the end. A page before that may be short."""

    jobs: list[FoundJob]
    next: str | None


class Children(Struct):
    jobs: list[Child]
    next: str | None


def handle_of(request: Request) -> Handle[Any]:
    return service_of(request).app.handle(request.path_params["id"])


def _submitted(handle: Handle[Any]) -> Submitted:
    jobs = [] if handle.duplicate else [JobRef(str(j.id), j.type, text_id(j.parent_id)) for j in handle.jobs]
    return Submitted(str(handle.id), handle.duplicate, jobs)


async def submit_job(request: Request) -> Response:
    """Submit a job or a tree: all of it or nothing.

    With `parent`, it becomes a child of that job, which must still be waiting."""
    parent = read_query(request, SubmitQuery).parent
    tree = await convert_json(request, Any, tree_from_document)
    handle = await service_of(request).app.aenqueue(tree, parent=int(parent) if parent else None)
    response = json_response(_submitted(handle), 200 if handle.duplicate else 201)
    response.headers["Location"] = f"{prefix_of(request)}api/v1/jobs/{handle.id}"
    return response


async def submit_jobs(request: Request) -> Response:
    """Submit many jobs or trees: all of them or none."""

    def trees(batch: _Documents) -> list[Tree[Any]]:
        return [tree_from_document(document, f"$.jobs[{n}]") for n, document in enumerate(batch.jobs)]

    handles = await service_of(request).app.aenqueue_many(await convert_json(request, _Documents, trees))
    return json_response(AllSubmitted([_submitted(handle) for handle in handles]), 201)


async def get_job(request: Request) -> Job:
    """Read a job. With `wait`, first wait up to that many seconds for it to end."""
    id, service = handle_of(request).id, service_of(request)
    if wait := read_query(request, WaitQuery).wait:
        async with hang_up_of(request) as hung_up:
            await service.await_end(id, wait, hung_up)
    # The state is read first, so that a job which shows as succeeded comes with its result.
    status = await service.database.arun(store.status(id))
    detail = await service.database.arun(store.detail(id))
    if status is None or detail is None:
        raise missing_job(id)
    return Job(
        **{
            field: getattr(status, field)
            for field in ["type", "state", "error", "paused", "attempt", "counts", "failures"]
        },
        **{
            f: getattr(detail, f)
            for f in ["args", "result", "released", "name", "created_at", "run_at", "finished_at", "options"]
        },
        id=str(id),
        parent_id=text_id(detail.parent_id),
        root_id=str(detail.root_id),
        progress=JobProgress(*status.progress) if status.progress else None,
    )


async def list_children(request: Request) -> Children:
    """List a job's children, in order. `next` is the `after` of the next page."""
    query, id, database = (
        read_query(request, ChildrenQuery),
        handle_of(request).id,
        service_of(request).database,
    )
    found = await database.arun(store.children(id, int(query.after), query.limit))
    if not found and await database.arun(store.detail(id)) is None:
        raise missing_job(id)
    jobs = [
        Child(str(c.id), c.type, c.state, c.paused, c.error, c.finished_at, c.name, c.has_children)
        for c in found
    ]
    return Children(jobs, jobs[-1].id if len(jobs) == query.limit else None)


async def search_jobs(request: Request) -> Found:
    """List the jobs that pass a filter, newest first."""
    query = read_query(request, SearchQuery)
    plan = search(checked_filter(query.as_given()), int(query.before or NEWEST), query.limit, SEARCH_SECONDS)
    page = await service_of(request).database.afollow(plan)
    jobs = [
        FoundJob(
            *(str(job.id), job.type, job.state, job.paused, job.error, job.finished_at),
            *(text_id(job.parent_id), str(job.root_id), job.tenant, job.created_at, job.unique),
        )
        for job in page.jobs
    ]
    return Found(jobs, text_id(page.next))


ENDPOINTS = [
    Endpoint("POST", "/jobs", submit_job, Submitted, TreeDocument, SubmitQuery, statuses=(201, 200)),
    Endpoint("POST", "/jobs/batch", submit_jobs, AllSubmitted, body=Trees, statuses=(201,)),
    Endpoint("GET", "/jobs", search_jobs, Found, query=SearchQuery),
    Endpoint("GET", "/jobs/{id}", get_job, Job, query=WaitQuery),
    Endpoint("GET", "/jobs/{id}/children", list_children, Children, query=ChildrenQuery),
]
