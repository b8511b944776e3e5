"""Reading and writing cron schedules."""

import hashlib
from datetime import datetime
from typing import Literal

import msgspec

from leafwork.jobs.cron import CatchUp, Cron, Overlap
from leafwork.store.inserts import FOREST, forest_parameters
from leafwork.store.operation import Operation, call, json, select


class Schedule(msgspec.Struct, frozen=True):
    name: str
    expression: str
    tz: str
    overlap: Overlap
    catch_up: CatchUp
    paused: bool
    active: bool
    """Whether a live worker declares it. Only such a worker starts its runs."""
    next_at: datetime
    last_at: datetime | None
    last_job: int | None
    digest: str


class Timetable(msgspec.Struct):
    now: datetime
    schedules: list[Schedule]


class Started(msgspec.Struct):
    job: int | None = None
    refusal: str | None = None


def _settings(cron: Cron) -> dict[str, object]:
    return {
        "expression": cron.expression,
        "tz": cron.zone.key,
        "overlap": cron.overlap,
        "catch_up": cron.catch_up,
    }


def digest(cron: Cron) -> str:
    """Tells one release's definition of a schedule from another's."""
    definition = [cron.name, _settings(cron), forest_parameters(cron.forest)]
    return hashlib.sha256(json(definition).encode()).hexdigest()[:32]


def read() -> Operation[Timetable]:
    return call("read_schedules", returns=Timetable)


def declare(cron: Cron, next_at: datetime) -> Operation[None]:
    definition = json({**_settings(cron), "name": cron.name, "digest": digest(cron), "next_at": next_at})
    return select(
        "{{schema}}.declare_schedule(" + FOREST + ", $7::text::json)",
        *forest_parameters(cron.forest),
        definition,
    )


def advance(seen: Schedule, runs: list[datetime], next_at: datetime) -> Operation[list[str]]:
    """Gives the reason for each run that was left out."""
    return call(
        "advance_schedule",
        ("text", seen.name),
        ("text", seen.digest),
        ("timestamptz", seen.next_at),
        ("timestamptz[]", runs),
        ("timestamptz", next_at),
        returns=list[str],
    )


def act(action: Literal["pause", "resume", "fire", "delete"], name: str) -> Operation[Started | None]:
    return call("act_on_schedule", ("text", action), ("text", name), returns=Started | None)
