"""`leafwork schedules`."""

from zoneinfo import ZoneInfo

import cyclopts

from leafwork.cli.output import local_time, print_json, print_table, printable
from leafwork.cli.target import ENVIRONMENT, Json, Target
from leafwork.jobs.records import Schedule

schedules = cyclopts.App(name="schedules", help="List the cron schedules, or act on one.")


def _row(schedule: Schedule) -> list[object]:
    state = "paused" if schedule.paused else "active" if schedule.active else "no worker"
    runs = schedule.next_at if state == "active" else None, schedule.last_at
    times = [local_time(run, ZoneInfo(schedule.tz)) for run in runs]
    return [schedule.name, schedule.expression, schedule.tz, state, *times, schedule.last_job or ""]


@schedules.default
def show(*, json: Json = False, target: Target = ENVIRONMENT) -> None:
    """List the cron schedules."""
    with target.open() as app:
        stored = app.schedules.list()
    if json:
        print_json(stored)
    elif stored:
        print_table(
            ["Name", "Times", "Zone", "State", "Next run", "Last run", ">Last job"], map(_row, stored)
        )
    else:
        print("No schedules yet. One is stored when a worker that declares it starts.")


@schedules.command
def pause(name: str, /, *, target: Target = ENVIRONMENT) -> None:
    """Leave out a schedule's runs until it is resumed, whatever is deployed meanwhile."""
    with target.open() as app:
        app.schedules.pause(name)
    print(printable(f"Paused {name}."))


@schedules.command
def resume(name: str, /, *, target: Target = ENVIRONMENT) -> None:
    """Let a paused schedule run again."""
    with target.open() as app:
        app.schedules.resume(name)
    print(printable(f"Resumed {name}."))


@schedules.command
def fire(name: str, /, *, target: Target = ENVIRONMENT) -> None:
    """Start a run now, and print its job's id."""
    with target.open() as app:
        print(app.schedules.fire(name).id)


@schedules.command
def delete(name: str, /, *, target: Target = ENVIRONMENT) -> None:
    """Forget a schedule that has left the code."""
    with target.open() as app:
        app.schedules.delete(name)
    print(printable(f"Deleted {name}."))
