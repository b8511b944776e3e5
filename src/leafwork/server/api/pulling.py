"""What a worker calls: activate, complete, fail, release and extend."""

from collections.abc import Awaitable, Callable, Iterator, Sequence
from decimal import Decimal
from typing import Annotated, Any, TypeVar

from msgspec import UNSET, Meta, Raw, Struct, UnsetType
from msgspec.json import Decoder
from starlette.requests import Request

from leafwork.client.pulling import MAX_JOBS, FailureReport, Pulled, Token
from leafwork.errors import BpmnError, InvalidValue
from leafwork.jobs.documents import tree_from_document
from leafwork.jobs.failures import MAX_TRACEBACK, reported_error, storable
from leafwork.jobs.limits import MAX_BATCH_SIZE, MAX_SECONDS
from leafwork.jobs.names import checked_name
from leafwork.jobs.raw_json import encode_verbatim
from leafwork.jobs.results import FinalState
from leafwork.jobs.trees import Tree
from leafwork.jobs.variables import thrown_result
from leafwork.server.api.endpoints import Endpoint
from leafwork.server.api.shapes import Input, Name, Seconds, Wait
from leafwork.server.messages import convert_json, hang_up_of, read_json
from leafwork.server.service import service_of
from leafwork.store.processes.elements import element_of
from leafwork.store.processes.instances import outside_models
from leafwork.store.workers.claims import ChildrenPage
from leafwork.store.workers.pulling import PullRequest

T = TypeVar("T")
R = TypeVar("R", bound="Report")

MAX_TYPES = 1000

Lease = Annotated[float, Meta(gt=0, le=MAX_SECONDS)]
Count = Annotated[int, Meta(ge=0, le=2**53)]
BATCH = Meta(max_length=MAX_BATCH_SIZE)

_decode_variables = Decoder(float_hook=Decimal).decode


class Activation(Input):
    types: Annotated[list[Name], Meta(min_length=1, max_length=MAX_TYPES)]
    worker: Name = "unnamed"
    max: Annotated[int, Meta(ge=1, le=MAX_JOBS)] = 1
    lease: Lease = 30
    wait: Wait = 0


class ChildOutcome(Struct, gc=False):
    id: str
    type: str
    name: str | None
    state: FinalState
    result: Raw
    error: str | None


class ActiveJob(Struct, gc=False):
    id: str
    token: str
    type: str
    args: Raw
    attempt: int
    root_id: str
    children: Sequence[ChildOutcome]
    headers: dict[str, str]


class ActiveJobs(Struct):
    jobs: list[ActiveJob]


class Report(Input):
    id: str
    token: str


class Thrown(Input):
    code: Name
    message: str = ""
    variables: dict[str, Any] | None = None


class Completion(Report):
    """A result, or a tree whose result is to become the job's, or for a model's task a BPMN error."""

    bpmn_error: Thrown | None = None
    result: Any = UNSET
    tree: (
        Annotated[dict[str, Any], Meta(extra_json_schema={"$ref": "#/components/schemas/TreeDocument"})]
        | UnsetType
    ) = UNSET


class Failure(Report):
    """The job runs again after `delay`, by default its task's backoff, unless the failure is `permanent`."""

    error: str = ""
    traceback: str | None = None
    delay: Seconds | None = None
    permanent: bool = False


class Release(Report):
    delay: Seconds = 0


class Progress(Input):
    done: Count
    total: Count | None = None


class Extension(Report):
    """`lease` counts from now, and is by default the one that the job was activated with."""

    lease: Lease | None = None
    progress: Progress | None = None


class Completions(Input):
    jobs: Annotated[list[Completion], BATCH]


class Failures(Input):
    jobs: Annotated[list[Failure], BATCH]


class Releases(Input):
    jobs: Annotated[list[Release], BATCH]


class Extensions(Input):
    jobs: Annotated[list[Extension], BATCH]


class Verdict(Struct):
    """A job is refused once it has been reported, cancelled or taken back. Stop working on it."""

    accepted: list[str]
    refused: list[str]


async def activate_jobs(request: Request) -> ActiveJobs:
    """Take up to `max` jobs of some types, for `lease` seconds each.

    If there are none, the request waits up to `wait` seconds for the first."""
    asked = await read_json(request, Activation)
    types = [checked_name(name) for name in asked.types]
    order = PullRequest(checked_name(asked.worker, "the worker's name"), types, asked.max, asked.lease)
    async with hang_up_of(request) as hung_up:
        jobs = await service_of(request).puller.pull(order, asked.wait, hung_up, sees_children=True)
    return ActiveJobs([_active(pulled) for pulled in jobs])


def _active(pulled: Pulled) -> ActiveJob:
    lease, type, job = pulled.lease, pulled.type, pulled.job
    children = list(_outcomes(job.family)) if job.family else ()
    headers = element.headers if (element := element_of(job)) else {}
    return ActiveJob(
        str(job.id), str(lease), type, job.args, job.attempt, str(job.root_id), children, headers
    )


def _outcomes(family: ChildrenPage) -> Iterator[ChildOutcome]:
    type = ""
    for child in family.children:
        type = type if child.type is None else child.type
        yield ChildOutcome(str(child.id), type, child.name, child.state, child.result, child.error)


def _token(report: Report) -> Token | None:
    try:
        lease, job = int(report.token), int(report.id)
    except ValueError:
        return None
    return Token(lease, job) if -(2**63) <= lease < 2**63 and 0 <= job < 2**63 - 1 else None


async def _report(
    request: Request,
    shape: Any,
    read: Callable[[R], T],
    send: Callable[[dict[Token, T]], Awaitable[set[Token]]],
) -> Verdict:
    """A token that was never issued, and the second report with one token, are refused as a stale one is."""

    def gather(batch: Any) -> tuple[dict[Token, T], list[tuple[str, Token | None]]]:
        values: dict[Token, T] = {}
        listed: list[tuple[str, Token | None]] = []
        for position, report in enumerate(batch.jobs):
            if (token := _token(report)) is None or token in values:
                listed.append((report.id, None))
                continue
            try:
                values[token] = read(report)
            except InvalidValue as error:
                raise InvalidValue(f"{error} - in `$.jobs[{position}]`. No job was reported.") from None
            listed.append((report.id, token))
        return values, listed

    values, listed = await convert_json(request, shape, gather)
    refused = {None, *(await send(values) if values else ())}
    return Verdict(
        [id for id, token in listed if token not in refused], [id for id, token in listed if token in refused]
    )


def _result(report: Completion) -> bytes | Tree[Any]:
    if error := report.bpmn_error:
        if report.tree is not UNSET or report.result not in (UNSET, None):
            raise InvalidValue("give a bpmn_error without a result or a tree")
        variables = _decode_variables(encode_verbatim(error.variables, "variables"))
        return thrown_result(BpmnError(error.code, error.message, variables))
    if report.tree is UNSET:
        return b"null" if report.result in (UNSET, None) else encode_verbatim(report.result, "result")
    if report.result not in (UNSET, None):
        raise InvalidValue("give either a result or a tree, not both")
    return tree_from_document(report.tree, "tree")


def _setback(report: Failure) -> FailureReport:
    traceback = report.traceback and storable(report.traceback, MAX_TRACEBACK)
    error = reported_error(report.error)
    return FailureReport(error, traceback, report.delay, report.permanent)


async def complete_jobs(request: Request) -> Verdict:
    """Report that jobs have succeeded, each with a result or a further tree."""
    service = service_of(request)
    throwing: list[int] = []

    def read(report: Completion) -> bytes | Tree[Any]:
        if report.bpmn_error:
            throwing.append(int(report.id))
        return _result(report)

    async def complete(results: dict[Token, bytes | Tree[Any]]) -> set[Token]:
        # Any other job would succeed, with the error as its result.
        if throwing and (plain := await service.database.arun(outside_models(throwing))):
            raise InvalidValue(f"job {plain[0]} is no model's task, so fail it instead. No job was reported.")
        return await service.puller.complete(results)

    return await _report(request, Completions, read, complete)


async def fail_jobs(request: Request) -> Verdict:
    """Report that jobs have failed, which spends an attempt."""
    return await _report(request, Failures, _setback, service_of(request).puller.fail)


async def release_jobs(request: Request) -> Verdict:
    """Give jobs back without spending an attempt, to run again at once or after a delay."""

    def snooze(report: Release) -> FailureReport:
        return FailureReport(None, delay=report.delay)

    return await _report(request, Releases, snooze, service_of(request).puller.fail)


async def extend_jobs(request: Request) -> Verdict:
    """Ask for more time, and say how far the jobs have got."""
    puller = service_of(request).puller

    async def extend(reports: dict[Token, Extension]) -> set[Token]:
        refused = await puller.extend({token: report.lease for token, report in reports.items()})
        marks = {t: (r.progress.done, r.progress.total) for t, r in reports.items() if r.progress}
        await puller.note_progress({token: marks[token] for token in marks.keys() - refused})
        return refused

    return await _report(request, Extensions, lambda report: report, extend)


ENDPOINTS = [
    Endpoint("POST", "/jobs/activate", activate_jobs, ActiveJobs, body=Activation),
    Endpoint("POST", "/jobs/complete", complete_jobs, Verdict, body=Completions),
    Endpoint("POST", "/jobs/fail", fail_jobs, Verdict, body=Failures),
    Endpoint("POST", "/jobs/release", release_jobs, Verdict, body=Releases),
    Endpoint("POST", "/jobs/extend", extend_jobs, Verdict, body=Extensions),
]
