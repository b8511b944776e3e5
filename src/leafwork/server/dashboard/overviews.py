"""The pages about the whole system: the overview, the Workers view and the schedules."""

import asyncio
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.jobs.names import checked_name
from leafwork.server.dashboard.readings import census_for
from leafwork.server.dashboard.rendering import page
from leafwork.server.messages import read_query
from leafwork.server.service import service_of
from leafwork.store import schedules as timetables
from leafwork.store.monitoring import inspection
from leafwork.store.monitoring import stats as store
from leafwork.store.monitoring.stats import Period

# The length of period that each range is drawn with. monitoring/metrics.sql has the same pairs.
SPANS = {"10m": 5, "1h": 30, "24h": 600, "7d": 3600}
BUSIEST = 8


class OverviewQuery(msgspec.Struct):
    range: Literal["10m", "1h", "24h", "7d"] = "10m"
    type: str | None = None


async def overview(request: Request) -> Response:
    query = read_query(request, OverviewQuery)
    activity = store.activity(SPANS[query.range], query.type and checked_name(query.type))
    census, periods = await asyncio.gather(census_for(request), service_of(request).database.arun(activity))
    types = [type for type in census.types if query.type in (None, type.name)]
    in_use = [type for type in types if not (type.reserved and type.idle)]
    busiest = sorted(in_use, key=lambda t: (-t.live - t.succeeded_last_minute, -t.dead, t.index))[:BUSIEST]
    return page(
        request,
        "overview.html",
        query=query,
        ranges=SPANS,
        census=census,
        types=types,
        busiest=busiest,
        succeeded=sum(period.succeeded for period in periods),
        failed=sum(period.failed for period in periods),
        charts=_charts(periods),
    )


def _charts(periods: list[Period]) -> dict[str, str]:
    # The newest figures are up to a second late, so a period that has only begun would show as a dip.
    periods = periods[:-1] if periods[-1].seconds < 3 else periods
    times = [period.start for period in periods]
    lengths = [period.seconds for period in periods[:-1]] + [max(periods[-1].seconds - 0.5, 1)]
    rates = [
        [round(getattr(period, count) / length, 4) for period, length in zip(periods, lengths, strict=True)]
        for count in ("succeeded", "failed")
    ]
    durations = [period.mean_duration and round(period.mean_duration, 4) for period in periods]
    return {
        "throughput": msgspec.json.encode([times, *rates]).decode(),
        "durations": msgspec.json.encode([times, durations]).decode(),
    }


async def workers(request: Request) -> Response:
    return page(request, "workers.html", census=await census_for(request))


async def schedules(request: Request) -> Response:
    database = service_of(request).database
    timetable = await database.arun(timetables.read())
    runs = await database.arun(inspection.nodes([s.last_job for s in timetable.schedules if s.last_job]))
    return page(request, "schedules.html", timetable=timetable, runs={run.id: run for run in runs.nodes})
