"""The checks on where and how often handlers started. Each yields one line for every fault that it finds."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from soak import starts
from soak.checks import Expected
from soak.server import Server
from soak.settings import Settings

# No excuse: the run stops no worker in good order, and a supervisor must let good jobs finish before it does.
STOPPED = "its worker was stopped"
FULL_HISTORY = 25  # a job with this many interruptions may have had more


def find_faults(folder: Path, server: Server, settings: Settings, expected: Expected) -> list[str]:
    faults: list[str] = []
    good: Counter[tuple[int, int]] = Counter()
    for process, started in starts.by_process(folder):
        faults += _faults_of_process(process, started, settings)
        good.update((each.job, each.attempt) for each in started if each.sort == "good")
    return [*faults, *_unexplained_restarts(good, server, expected)]


def _faults_of_process(process: str, started: list[starts.Start], settings: Settings) -> Iterator[str]:
    sorts = [each.sort for each in started]
    if len(sorts) > settings.max_jobs:
        yield f"max jobs: process {process} started {len(sorts):,} jobs"
    if (
        "leak" in sorts
        and (late := started[-1].at - started[sorts.index("leak")].at) > settings.max_delay / 2
    ):
        yield f"max memory: process {process} started a job {late:.1f} seconds after a leak"
    if "isolated" in sorts and set(sorts) != {"isolated"}:
        yield f"isolation: process {process} ran both isolated jobs and others"


def _unexplained_restarts(
    good: Counter[tuple[int, int]], server: Server, expected: Expected
) -> Iterator[str]:
    """An attempt may start once more for each interruption in its job's history, or after a retry."""
    repeated = {key: times for key, times in good.items() if times > 1}
    query = """
        select id, root, started.attempt, explained
        from unnest(%s::bigint[], %s::integer[]) started (id, attempt) join leafwork.job using (id), lateral (
          select count(*) as kept,
            count(*) filter (where attempt = started.attempt and reason <> %s) as explained
          from leafwork.interruption where interruption.job = job.id) history
        where kept < %s"""
    jobs, attempts = [job for job, _ in repeated], [attempt for _, attempt in repeated]
    for job, root, attempt, interruptions in server.rows(query, jobs, attempts, STOPPED, FULL_HISTORY):
        was_retried = (tree := expected.get(root)) and (tree.retried or tree.interruptible)
        if (times := repeated[job, attempt]) > 1 + interruptions and not was_retried:
            yield (
                f"restart: attempt {attempt} of good job {job} started {times} times, "
                f"and its history has {interruptions} interruptions to explain that"
            )
