"""Starting, finding and cancelling process instances."""

from typing import Any

import msgspec
from msgspec import Raw
from starlette.exceptions import HTTPException
from starlette.requests import Request

from leafwork.errors import ActionRefused, InvalidValue, NotFound
from leafwork.jobs import built_in
from leafwork.processes.settling import settle
from leafwork.server.camunda import filters
from leafwork.server.camunda.searching import Records
from leafwork.server.camunda.services import desk_of
from leafwork.server.camunda.shapes import (
    TENANT,
    Body,
    Document,
    Patience,
    TenantBody,
    Variables,
    as_key,
    key_of,
    read,
)
from leafwork.server.messages import hang_up_of
from leafwork.server.service import service_of
from leafwork.store.jobs import status
from leafwork.store.processes.lineage import lineages
from leafwork.store.processes.process_records import Instance

DEFAULT_WAIT = 15
LATEST = -1

INSTANCES = Records(
    Instance,
    "process instance",
    {
        "processInstanceKey": filters.key("id"),
        "processDefinitionKey": filters.key("definition_key"),
        "processDefinitionId": filters.text("process"),
        "processDefinitionName": filters.text("name"),
        "processDefinitionVersion": filters.number("version"),
        "processDefinitionVersionTag": filters.text("version_tag"),
        "state": filters.state(
            {"ACTIVE": "active", "COMPLETED": "completed", "TERMINATED": "terminated"}, never="SUSPENDED"
        ),
        "hasIncident": filters.flag("has_incident"),
        "startDate": filters.time("started_at"),
        "endDate": filters.time("finished_at"),
        "parentProcessInstanceKey": filters.key("caller"),
        "parentElementInstanceKey": filters.key("caller_element_key"),
    },
    lambda instance, lineage: {"suspendedDate": None, "tags": (), "businessId": None},
    by_variables="variables",
)


class Creation(TenantBody):
    lacking = ("start_instructions", "runtime_instructions", "tags", "business_id")
    process_definition_id: str | None = None
    process_definition_key: str | None = None
    process_definition_version: int | None = None
    process_definition_version_tag: str | None = None
    variables: Variables = None
    await_completion: bool | None = None
    fetch_variables: list[str] | None = None
    request_timeout: Patience | None = None
    start_instructions: Any = None
    runtime_instructions: Any = None
    tags: Any = None
    business_id: Any = None


async def start(request: Request) -> Document:
    asked = await read(request, Creation)
    id, key = asked.process_definition_id, asked.process_definition_key
    version = None if asked.process_definition_version == LATEST else asked.process_definition_version
    tag = asked.process_definition_version_tag
    if bool(id) == bool(key) or (key and (version or tag)):
        raise InvalidValue(
            "give either processDefinitionId, with any version or tag, or processDefinitionKey."
        )
    instance, definition = await desk_of(request).starts.start(
        (id or as_key(key or ""), version, tag), asked.variables
    )
    return {
        "processInstanceKey": str(instance),
        "processDefinitionKey": str(definition.key),
        "processDefinitionId": definition.id,
        "processDefinitionVersion": definition.version,
        "variables": await _result(request, instance, asked) if asked.await_completion else {},
        "tenantId": TENANT,
        "tags": (),
        "businessId": None,
    }


async def _result(request: Request, id: int, asked: Creation) -> dict[str, Raw]:
    service, seconds = service_of(request), (asked.request_timeout or 0) / 1000 or DEFAULT_WAIT
    async with hang_up_of(request) as hung_up:
        await service.await_end(id, max(seconds, 0), hung_up)
    outcome = await service.database.arun(status.outcome(id))
    if outcome and not outcome.final:
        raise HTTPException(504, f"process instance {id} did not end in time. It goes on.")
    if not outcome or outcome.state != "succeeded":
        raise ActionRefused(f"process instance {id} was terminated: {outcome and outcome.error}")
    variables = msgspec.json.decode(outcome.result, type=dict[str, Raw])
    return {name: variables[name] for name in asked.fetch_variables or variables if name in variables}


async def get(request: Request) -> Document:
    await settle(service_of(request).database, key_of(request))
    return await INSTANCES.get(request)


async def cancel(request: Request) -> None:
    await read(request, Body)
    id, service = key_of(request), service_of(request)
    await settle(service.database, id)  # one that has had no step would leave no record
    outcome = await service.database.arun(status.outcome(id))
    if outcome and outcome.type == built_in.PROCESS and not outcome.final:
        for lineage in await service.database.arun(lineages([id])):
            if lineage.root != id:
                raise ActionRefused(
                    f"process instance {id} was called by another. Cancel its root, {lineage.root}."
                )
        if await service.app.handle(id).acancel():
            return
    raise NotFound(f"there is no active process instance {id}.")
