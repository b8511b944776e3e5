"""The pages about models: the deployed processes, one version with its instances, and one instance.

They import the model packages only when they have a model to show, since those are another extra.
"""

import asyncio
from collections import Counter
from typing import Any, Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.client.handles import job_id
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store.processes import instances as store
from leafwork.store.processes.process_records import (
    Incident,
    Instance,
    ListedDefinition,
    Search,
    UserTask,
    Variable,
)

PAGE = 50


class InstancesQuery(msgspec.Struct):
    state: Literal["active", "completed", "terminated"] | None = None
    after: str | None = None


async def processes(request: Request) -> Response:
    run = service_of(request).database.arun
    definitions, occupancy, incidents, now = await asyncio.gather(
        run(Search(ListedDefinition, {}, ["id", "-version"], limit=None).page()),
        run(store.occupancy()),
        run(Search(Incident, {"resolved_at": None}, ["-id"], limit=PAGE).page()),
        run(store.now()),
    )
    totals = {each.definition: each for each in occupancy if each.element is None}
    shown = [each for each in definitions if each.latest or each.key in totals]
    return page(request, "processes.html", definitions=shown, totals=totals, incidents=incidents, now=now)


async def process(request: Request) -> Response:
    from leafwork.processes import library

    database, query = service_of(request).database, read_query(request, InstancesQuery)
    definition = await database.afollow(library.find("process", job_id(request.path_params["key"])))
    where = {"definition_key": definition.key, **({"state": query.state} if query.state else {})}
    compiled, versions, instances, occupancy, now = await asyncio.gather(
        database.afollow(library.process(definition)),
        database.arun(
            Search(ListedDefinition, {"kind": "process", "id": definition.id}, ["-version"], limit=10).page()
        ),
        database.arun(
            Search(Instance, where, ["-id"], job_id(query.after) if query.after else None, limit=PAGE).page()
        ),
        database.arun(store.occupancy()),
        database.arun(store.now()),
    )
    # An event that only listens beside an activity or a scope has no token of its own.
    listeners = {id for id, node in compiled.nodes.items() if node.kind in ("boundaryEvent", "startEvent")}
    here = [each for each in occupancy if each.definition == definition.key and each.element]
    marks = {
        "tokens": {each.element: each.count for each in here if each.element not in listeners},
        "incidents": {each.element: each.incidents for each in here if each.incidents},
    }
    values: dict[str, Any] = {
        "definition": definition,
        "versions": versions,
        "instances": instances,
        "marks": marks,
    }
    return page(
        request,
        "process.html",
        query=query,
        now=now,
        page_size=PAGE,
        can_start=bool(compiled.root.start),
        **values,
    )


async def diagram(request: Request) -> Response:
    """As text, which no browser runs, whatever the file holds."""
    from leafwork.dmn.xml import as_text
    from leafwork.processes import library

    database = service_of(request).database
    definition = await database.afollow(library.find("process", job_id(request.path_params["key"])))
    content = await database.afollow(library.content(definition))
    return Response(as_text(content, definition.filename), media_type="text/plain")


async def instance(request: Request) -> Response:
    from leafwork.processes import library

    service = service_of(request)
    database, seen = service.database, await service.app.instances.ainspect(request.path_params["id"])
    id, definition = (
        seen.instance.id,
        await database.afollow(library.find("process", seen.instance.definition_key)),
    )
    compiled, variables, tasks, called, now = await asyncio.gather(
        database.afollow(library.process(definition)),
        database.arun(Search(Variable, {"instance": id}, ["scope_key", "name"], limit=200).page()),
        database.arun(Search(UserTask, {"instance": id, "open": True}, limit=PAGE).page()),
        database.arun(Search(Instance, {"caller": id}, limit=PAGE).page()),
        database.arun(store.now()),
    )
    marks = {
        "tokens": Counter(each.element for each in seen.active),
        "incidents": Counter(each.element for each in seen.incidents),
        "visits": seen.visits,
    }
    return page(
        request,
        "instance.html",
        seen=seen,
        marks=marks,
        names={id: node.name or id for id, node in compiled.nodes.items()},
        scopes={each.key: each.element for each in seen.active},
        variables=[(each, shown_json(msgspec.Raw(each.value))) for each in variables],
        tasks=tasks,
        called=called,
        now=now,
    )
