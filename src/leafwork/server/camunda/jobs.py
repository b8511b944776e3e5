"""What a job worker calls."""

import time
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw
from starlette.requests import Request

from leafwork.client.pulling import MAX_JOBS, Pulled
from leafwork.errors import BpmnError, InvalidValue
from leafwork.jobs.names import checked_name
from leafwork.processes.instances import element_key
from leafwork.server.camunda.services import desk_of
from leafwork.server.camunda.shapes import (
    TENANT,
    Body,
    Document,
    Milliseconds,
    Patience,
    Variables,
    check_tenant,
    key_of,
    read,
)
from leafwork.server.messages import MAX_WAIT, hang_up_of
from leafwork.server.service import service_of
from leafwork.store.processes.elements import element_of
from leafwork.store.processes.lineage import Lineage, lineages
from leafwork.store.workers.pulling import PullRequest

DEFAULT_WAIT = 10
MAX_RETRIES = 10**9
NO_MODEL = "none"  # the clients need ids even for a job that no model has made

_decode_variables = msgspec.json.Decoder(dict[str, Raw]).decode


class Activation(Body):
    type: str
    timeout: Milliseconds
    max_jobs_to_activate: Annotated[int, Meta(ge=1)]
    worker: str | None = None
    fetch_variable: list[str] | None = None
    request_timeout: Patience | None = None
    tenant_ids: list[str] | None = None
    tenant_filter: str | None = None  # either kind selects the one tenant
    with_lease: bool | None = None

    def __post_init__(self) -> None:
        if not self.timeout:
            raise InvalidValue("timeout must be at least 1 millisecond")
        for tenant in self.tenant_ids or ():
            check_tenant(tenant)


class Report(Body, kw_only=True):
    job_lease_token: Annotated[str, Meta(pattern="^[0-9a-f]{16}$")] | None = None

    @property
    def lease(self) -> int | None:
        token = self.job_lease_token
        return int.from_bytes(bytes.fromhex(token), signed=True) if token else None


class Completion(Report):
    lacking = ("result", "business_id")
    variables: Variables = None
    result: Any = None
    business_id: Any = None


class Failure(Report):
    retries: Annotated[int, Meta(le=MAX_RETRIES)] = 0
    error_message: str | None = None
    retry_back_off: Milliseconds = 0
    variables: Variables = None


class Error(Report):
    error_code: Annotated[str, Meta(min_length=1)]
    error_message: str | None = None
    variables: Variables = None


class Changes(Body):
    lacking = ("priority",)
    retries: Annotated[int, Meta(ge=1, le=MAX_RETRIES)] | None = None
    timeout: Milliseconds | None = None
    priority: Any = None


class Update(Report):
    changeset: Changes


async def activate(request: Request) -> Document:
    asked, service = await read(request, Activation), service_of(request)
    order = PullRequest(
        checked_name(asked.worker or "unnamed", "the worker's name"),
        [checked_name(asked.type)],
        min(asked.max_jobs_to_activate, MAX_JOBS),
        asked.timeout / 1000,
        lenient=True,
        tokenless=not asked.with_lease,
    )
    names = [checked_name(name, "a variable's name") for name in asked.fetch_variable or ()]
    wait = min(asked.request_timeout / 1000 if asked.request_timeout else DEFAULT_WAIT, MAX_WAIT)
    async with hang_up_of(request) as hung_up:
        taken = await service.puller.pull(order, wait, hung_up, names or None)
    jobs = {pulled.job.id: pulled for pulled in taken}
    deadline = int(time.time() * 1000) + asked.timeout
    found = await service.database.arun(lineages(list(jobs))) if jobs else []
    return {"jobs": [_activated(jobs[each.job], each, asked, deadline) for each in found]}


def _activated(pulled: Pulled, lineage: Lineage, asked: Activation, deadline: int) -> Document:
    job, element = pulled.job, element_of(pulled.job)
    instance, token = (element.instance, element.token) if element else (job.root_id, 0)
    variables: Raw | dict[str, Raw] = job.args
    if asked.fetch_variable:
        known = _decode_variables(job.args)
        variables = {name: known[name] for name in asked.fetch_variable if name in known}
    return {
        "jobKey": str(job.id),
        "jobLeaseToken": pulled.lease.to_bytes(8, signed=True).hex() if asked.with_lease else None,
        "type": pulled.type,
        "worker": asked.worker or "",
        "retries": lineage.retries,
        "priority": lineage.priority,
        "deadline": deadline,
        "variables": variables,
        "customHeaders": element.headers if element else {},
        "elementId": element.id if element else NO_MODEL,
        "elementInstanceKey": str(element_key(instance, token)),
        "processInstanceKey": str(instance),
        "rootProcessInstanceKey": str(lineage.root) if element else None,
        "processDefinitionKey": str(lineage.definition_key or 0),
        "processDefinitionId": lineage.process or NO_MODEL,
        "processDefinitionVersion": lineage.version or 0,
        "kind": "BPMN_ELEMENT",
        "listenerEventType": "UNSPECIFIED",
        "userTask": None,
        "businessId": None,
        "tags": (),
        "tenantId": TENANT,
        "physicalTenantId": "default",
    }


async def complete(request: Request) -> None:
    report = await read(request, Completion)
    await desk_of(request).reports.complete(key_of(request), report.lease, report.variables)


async def fail(request: Request) -> None:
    report = await read(request, Failure)
    await desk_of(request).reports.fail(
        key_of(request),
        report.lease,
        report.error_message or "",
        max(report.retries, 0),
        report.retry_back_off / 1000,
        report.variables,
    )


async def throw(request: Request) -> None:
    report = await read(request, Error)
    error = BpmnError(report.error_code, report.error_message or "", report.variables)
    await desk_of(request).reports.throw(key_of(request), report.lease, error)


async def update(request: Request) -> None:
    asked = await read(request, Update)
    retries, timeout = asked.changeset.retries, asked.changeset.timeout
    if retries is None and timeout is None:
        raise InvalidValue("the changeset is empty. Give retries, a timeout or both.")
    term = None if timeout is None else timeout / 1000
    await desk_of(request).reports.update(key_of(request), asked.lease, retries, term)
