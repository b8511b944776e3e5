"""The pages that list jobs: the search, and the dead ones by cause."""

import asyncio
from typing import get_args

import msgspec
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from leafwork.client.selection import checked_filter, search
from leafwork.jobs.results import FinalState, LiveState
from leafwork.server.access import prefix_of
from leafwork.server.api.jobs import Filter
from leafwork.server.api.shapes import Id
from leafwork.server.dashboard.readings import census_for
from leafwork.server.dashboard.rendering import page
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store.actions.control import NEWEST
from leafwork.store.monitoring import inspection

PAGE = 50
SEARCH_SECONDS = 0.06
DEAD_WINDOW = 5000
MOST_CAUSES = 100


class JobsQuery(Filter, forbid_unknown_fields=False):
    id: Id | None = None
    before: Id | None = None


class DeadQuery(msgspec.Struct):
    before: Id | None = None


async def jobs(request: Request) -> Response:
    query, database = read_query(request, JobsQuery), service_of(request).database
    if query.id:
        return RedirectResponse(f"{prefix_of(request)}jobs/{int(query.id)}", 303)
    plan = search(checked_filter(query.as_given()), int(query.before or NEWEST), PAGE, SEARCH_SECONDS)
    census, found = await asyncio.gather(census_for(request), database.afollow(plan))
    nodes = await database.arun(inspection.nodes([job.id for job in found.jobs]))
    types = [type for type in census.types if not query.type or query.type == type.name]
    return page(
        request,
        "jobs.html",
        query=query,
        filter=query.as_given(),
        census=census,
        now=nodes.now,
        jobs=nodes.nodes[::-1],
        next=found.next,
        cut_short=found.next is not None and len(found.jobs) < PAGE,
        states=(*get_args(LiveState), *get_args(FinalState)),
        counts={s: sum(getattr(type, s) for type in types) for s in (*get_args(LiveState), "dead")},
    )


async def dead(request: Request) -> Response:
    before = read_query(request, DeadQuery).before
    found = await service_of(request).database.arun(inspection.causes(int(before or NEWEST), DEAD_WINDOW))
    return page(
        request,
        "dead.html",
        found=found,
        causes=found.causes[:MOST_CAUSES],
        total=sum(cause.jobs for cause in found.causes),
        before=before,
    )
