"""The pages about the whole system: the overview, the Workers view and the schedules."""

import asyncio
from typing import Literal

import msgspec
from starlette.requests import Request
from starlette.responses import Response

from leafwork.gateway import Gateway
from leafwork.gateway.monitoring import Period
from leafwork.server.dashboard.rendering import page

# The seconds that one point of a chart covers, by range. monitoring/metrics.sql has the same pairs.
PERIOD_SECONDS = {"10m": 5, "1h": 30, "24h": 600, "7d": 3600}
BUSIEST = 8


class OverviewQuery(msgspec.Struct):
    range: Literal["10m", "1h", "24h", "7d"] = "10m"
    type: str | None = None


async def overview(gateway: Gateway, request: Request, query: OverviewQuery) -> Response:
    activity = gateway.monitoring.activity(PERIOD_SECONDS[query.range], query.type)
    stats, periods = await asyncio.gather(gateway.monitoring.recent_stats(), activity)
    types = [type for type in stats.types if query.type in (None, type.name)]
    in_use = [type for type in types if not (type.reserved and type.idle)]
    busiest = sorted(in_use, key=lambda t: (-t.live - t.succeeded_last_minute, -t.dead, t.index))[:BUSIEST]
    return page(
        request,
        "overview.html",
        query=query,
        ranges=PERIOD_SECONDS,
        stats=stats,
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


async def workers(gateway: Gateway, request: Request) -> Response:
    return page(request, "workers.html", stats=await gateway.monitoring.recent_stats())


async def schedules(gateway: Gateway, request: Request) -> Response:
    found = await gateway.app.schedules.alist()
    runs = await gateway.monitoring.nodes([each.last_job for each in found if each.last_job])
    return page(request, "schedules.html", schedules=found, now=runs.now, runs={n.id: n for n in runs.nodes})
