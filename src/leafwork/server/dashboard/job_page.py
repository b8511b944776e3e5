"""The page of one job."""

import asyncio

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from leafwork.gateway import Gateway
from leafwork.server.dashboard.formats import shown_json
from leafwork.server.dashboard.rendering import page
from leafwork.server.dashboard.tree import FILTERS, Outline, Timeline, TreeQuery


async def job(gateway: Gateway, request: Request, id: int, query: TreeQuery) -> Response:
    history, detail = await asyncio.gather(gateway.monitoring.history(id), gateway.jobs.detail(id))
    outline = Outline(gateway.monitoring, query)
    return page(
        request,
        "job.html",
        now=history.now,
        history=history,
        job=history.job,
        detail=detail,
        args=shown_json(detail.args),
        result=shown_json(detail.result),
        rows=await outline.rows(history.job),
        outline=outline,
        filters=FILTERS,
        timeline=Timeline(history.job.created_at, history.job.finished_at or history.now),
    )


async def value(gateway: Gateway, id: int, part: str) -> Response:
    """The whole of a job's arguments or result, of which the page may show only the start."""
    if part not in ("args", "result"):
        raise HTTPException(404)
    return Response(bytes(getattr(await gateway.jobs.detail(id), part)), media_type="application/json")
