"""Prometheus metrics. They are read from the database, so every server gives the same ones."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.responses import Response

from leafwork.client.stats import Stats
from leafwork.gateway import Gateway
from leafwork.gateway.monitoring import Totals
from leafwork.server.endpoints import Endpoint, routes

_STATES = {state: state for state in ("waiting", "scheduled", "blocked", "ready", "running", "dead")}
_STATES["paused"] = "paused_jobs"


async def metrics(gateway: Gateway) -> Response:
    scrape = _Scrape(await gateway.monitoring.stats(), await gateway.monitoring.totals())
    return Response(generate_latest(scrape), media_type=CONTENT_TYPE_PLAIN_0_0_4)


ROUTES = routes("", [Endpoint("GET", "/metrics", metrics)])


@dataclass
class _Scrape:
    stats: Stats
    totals: Totals

    def collect(self) -> list[Metric]:
        return [*self._depths(), *self._rates(), self._durations()]

    def _depths(self) -> Iterator[Metric]:
        jobs = GaugeMetricFamily("leafwork_jobs", "Live and dead jobs.", labels=["type", "state"])
        oldest = GaugeMetricFamily(
            "leafwork_oldest_ready_job_age_seconds",
            "How long the oldest ready job has waited.",
            labels=["type"],
        )
        workers = GaugeMetricFamily("leafwork_workers", "Live workers that serve the type.", labels=["type"])
        paused = GaugeMetricFamily("leafwork_type_paused", "1 if the type is paused.", labels=["type"])
        for type in self.stats.types:
            labels = [type.name or ""]
            for state, field in _STATES.items():
                jobs.add_metric([*labels, state], getattr(type, field))
            oldest.add_metric(labels, type.oldest_age or 0)
            workers.add_metric(labels, len(type.served_by))
            paused.add_metric(labels, type.paused)
        yield from (jobs, oldest, workers, paused)
        yield GaugeMetricFamily("leafwork_type_collisions", "Colliding types.", len(self.stats.collisions))
        orphaned = sum(orphan.jobs for orphan in self.stats.orphans)
        yield GaugeMetricFamily("leafwork_orphaned_jobs", "Live jobs whose index has no name.", orphaned)

    def _rates(self) -> Iterator[Metric]:
        counts = Counter[tuple[str, str]]()
        for total in self.totals.totals:
            counts[total.type, total.event] += total.jobs
        ended = CounterMetricFamily("leafwork_jobs_finished", "Jobs that ended.", labels=["type", "state"])
        failed = CounterMetricFamily("leafwork_attempts_failed", "Attempts that failed.", labels=["type"])
        # Zeros too, since rate() misses the first event of a series that it has not seen before.
        for name in (type.name or "" for type in self.stats.types):
            for state in ("succeeded", "dead", "cancelled"):
                ended.add_metric([name, state], counts[name, state])
            failed.add_metric([name], counts[name, "failed"])
        yield from (ended, failed)

    def _durations(self) -> Metric:
        upper_bounds = [*map(str, map(float, self.totals.bounds[1:])), "+Inf"]
        counts: dict[str, list[int]] = defaultdict(lambda: [0] * len(upper_bounds))
        seconds: dict[str, float] = defaultdict(float)
        for total in self.totals.totals:
            if total.bucket and total.event in ("succeeded", "failed"):
                counts[total.type][total.bucket - 1] += total.jobs
                seconds[total.type] += total.seconds
        durations = HistogramMetricFamily(
            "leafwork_attempt_duration_seconds", "From an attempt's claim to its report.", labels=["type"]
        )
        for name, buckets in counts.items():
            durations.add_metric(
                [name], list(zip(upper_bounds, accumulate(buckets), strict=True)), seconds[name]
            )
        return durations
