"""The page of one job."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from leafwork.client.handles import missing_job
from leafwork.server.api.jobs import handle_of
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page
from leafwork.server.dashboard.tree import FILTERS, Outline, Timeline, TreeQuery
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store.jobs import status
from leafwork.store.monitoring import inspection


async def job(request: Request) -> Response:
    id, database = handle_of(request).id, service_of(request).database
    outline = Outline(read_query(request, TreeQuery))
    story, detail = await asyncio.gather(
        database.arun(inspection.story(id)), database.arun(status.detail(id))
    )
    if story is None or detail is None:
        raise missing_job(id)
    return page(
        request,
        "job.html",
        now=story.now,
        story=story,
        job=story.job,
        detail=detail,
        args=shown_json(detail.args),
        result=shown_json(detail.result),
        rows=await database.afollow(outline.rows(story.job)),
        outline=outline,
        filters=FILTERS,
        timeline=Timeline(story.job.created_at, story.job.finished_at or story.now),
    )


async def value(request: Request) -> Response:
    """The whole of a job's arguments or result, of which the page may show only the start."""
    id, part = handle_of(request).id, request.path_params["part"]
    if part not in ("args", "result"):
        raise HTTPException(404)
    if (detail := await service_of(request).database.arun(status.detail(id))) is None:
        raise missing_job(id)
    return Response(bytes(getattr(detail, part)), media_type="application/json")
