"""The pages about models: the deployed processes, one version with its instances, and one instance."""

import asyncio
from collections import Counter
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.client.handles import job_id
from leafwork.gateway import Gateway
from leafwork.gateway.records import Incident, Instance, ListedDefinition, Search, UserTask, Variable
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page

PAGE = 50


class InstancesQuery(msgspec.Struct):
    state: Literal["active", "completed", "terminated"] | None = None
    after: str | None = None


async def processes(gateway: Gateway, request: Request) -> Response:
    definitions, occupancy, incidents, now = await asyncio.gather(
        gateway.records.find(Search(ListedDefinition, {}, ["id", "-version"], limit=None)),
        gateway.records.occupancy(),
        gateway.records.find(Search(Incident, {"resolved_at": None}, ["-id"], limit=PAGE)),
        gateway.monitoring.now(),
    )
    totals = {each.definition: each for each in occupancy if each.element is None}
    shown = [each for each in definitions if each.latest or each.key in totals]
    return page(request, "processes.html", definitions=shown, totals=totals, incidents=incidents, now=now)


async def process(gateway: Gateway, request: Request, key: int, query: InstancesQuery) -> Response:
    (definition, compiled), find = await gateway.definitions.process(key), gateway.records.find
    where = {"definition_key": key, **({"state": query.state} if query.state else {})}
    versions, instances, occupancy, now = await asyncio.gather(
        find(Search(ListedDefinition, {"kind": "process", "id": definition.id}, ["-version"], limit=10)),
        find(Search(Instance, where, ["-id"], job_id(query.after) if query.after else None, limit=PAGE)),
        gateway.records.occupancy(),
        gateway.monitoring.now(),
    )
    # A boundary event or an event subprocess's start event is counted as a wait, but holds no token.
    listeners = {id for id, node in compiled.nodes.items() if node.kind in ("boundaryEvent", "startEvent")}
    here = [each for each in occupancy if each.definition == definition.key and each.element]
    marks = {
        "tokens": {each.element: each.count for each in here if each.element not in listeners},
        "incidents": {each.element: each.incidents for each in here if each.incidents},
    }
    return page(
        request,
        "process.html",
        definition=definition,
        versions=versions,
        instances=instances,
        marks=marks,
        query=query,
        now=now,
        page_size=PAGE,
        can_start=bool(compiled.root.start),
    )


async def diagram(gateway: Gateway, key: int) -> Response:
    """Sent as plain text, so that no browser runs a script that the file may hold."""
    return Response(await gateway.definitions.process_xml(key), media_type="text/plain")


async def instance(gateway: Gateway, request: Request, id: int) -> Response:
    inspection, find = await gateway.app.instances.ainspect(id), gateway.records.find
    (_, compiled), variables, tasks, called, now = await asyncio.gather(
        gateway.definitions.process(inspection.instance.definition_key),
        find(Search(Variable, {"instance": id}, ["scope_key", "name"], limit=200)),
        find(Search(UserTask, {"instance": id, "open": True}, limit=PAGE)),
        find(Search(Instance, {"caller": id}, limit=PAGE)),
        gateway.monitoring.now(),
    )
    marks = {
        "tokens": Counter(each.element for each in inspection.active),
        "incidents": Counter(each.element for each in inspection.incidents),
        "visits": inspection.visits,
    }
    return page(
        request,
        "instance.html",
        inspection=inspection,
        marks=marks,
        names={id: node.name or id for id, node in compiled.nodes.items()},
        scopes={each.key: each.element for each in inspection.active},
        variables=[(each, shown_json(msgspec.Raw(each.value))) for each in variables],
        tasks=tasks,
        called=called,
        now=now,
    )
