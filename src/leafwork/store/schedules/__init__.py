"""Reading and writing cron schedules."""

import hashlib
from datetime import datetime
from typing import Literal

import msgspec

from leafwork.jobs.cron import Cron, Due, FormerTimes, Pause
from leafwork.jobs.records import Schedule
from leafwork.store.enqueue.inserts import FOREST, forest_parameters
from leafwork.store.operation import Operation, call, json, select


class Position(msgspec.Struct):
    """What a worker needs to know of a stored schedule."""

    digest: str
    active: bool
    paused: bool
    next_at: datetime
    pauses: list[Pause]
    former_times: list[FormerTimes]


class Started(msgspec.Struct):
    job: int | None = None
    refusal: str | None = None


def _settings(cron: Cron) -> dict[str, object]:
    return {
        "expression": cron.expression.text,
        "tz": cron.zone.key,
        "overlap": cron.overlap,
        "catch_up": cron.catch_up,
    }


def digest(cron: Cron) -> str:
    """A hash of a schedule's definition, by which a worker sees whether the stored one is its own."""
    definition = [cron.name, _settings(cron), forest_parameters(cron.forest)]
    return hashlib.sha256(json(definition).encode()).hexdigest()[:32]


def read() -> Operation[list[Schedule]]:
    return call("read_schedules", returns=list[Schedule])


def positions(names: list[str]) -> Operation[tuple[datetime, dict[str, Position]]]:
    """Gives the present time, and those of the schedules that are stored."""
    return call("schedule_positions", ("text[]", names), returns=tuple[datetime, dict[str, Position]])


def declare(cron: Cron, next_at: datetime) -> Operation[None]:
    definition = json({**_settings(cron), "name": cron.name, "digest": digest(cron), "next_at": next_at})
    return select(
        "{{schema}}.declare_schedule(" + FOREST + ", $7::text::json)",
        *forest_parameters(cron.forest),
        definition,
    )


def advance(name: str, seen: Position, due: Due) -> Operation[list[str] | None]:
    """Enqueues the due runs and sets the next time. Gives the reason for each run that was left out.

    It starts none, and gives None, if the schedule has changed since `seen` was read, or the runs must wait.
    """
    return call(
        "advance_schedule",
        ("text", name),
        ("text", seen.digest),
        ("timestamptz", seen.next_at),
        ("timestamptz[]", due.runs),
        ("timestamptz", due.next_at),
        returns=list[str] | None,
    )


def act(action: Literal["pause", "resume", "fire", "delete"], name: str) -> Operation[Started | None]:
    return call("act_on_schedule", ("text", action), ("text", name), returns=Started | None)
