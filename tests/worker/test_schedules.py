import itertools
import json
from datetime import UTC, datetime, timedelta

import pytest
from sample import double, nap, total, triple

from leafwork import App, ConfigurationError, NotFound, current


def times(expression, start, count):
    (app := App()).cron(expression, double.job(1), tz="Europe/Berlin")
    following = app.crons["double"].times_after(datetime.fromisoformat(start))
    return [f"{time:%d %H:%M}" for time in itertools.islice(following, count)]


def test_a_time_that_daylight_saving_skips_runs_just_after_and_one_that_it_repeats_runs_once():
    assert times("30 2 * * *", "2027-03-27T00:00Z", 3) == ["27 01:30", "28 01:00", "29 00:30"]
    assert times("30 2 * * *", "2027-10-30T00:00Z", 3) == ["30 00:30", "31 00:30", "01 01:30"]
    assert times("30 2 * * *", "2027-10-31T01:10Z", 1) == ["01 01:30"]
    assert times("30 * * * *", "2027-10-31T00:00Z", 3) == ["31 00:30", "31 01:30", "31 02:30"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"expression": "0 9 * * MON-FRY"}, r"Did you mean '0 9 \* \* MON-FRI'"),
        ({"expression": "0 9 ? * monday"}, r"Did you mean '0 9 \* \* MON'"),
        ({"expression": "0 9 * *"}, r"Did you mean '0 9 \* \* \*'"),
        ({"expression": "dayly"}, "Did you mean '@daily'"),
        ({"expression": "0 25 * * *"}, r"bad hour.*hour \(0-23\)"),
        ({"tz": "Europe/Berln"}, "Did you mean 'Europe/Berlin'"),
        ({"overlap": "skp"}, "Did you mean 'skip'"),
        ({"catch_up": "all"}, 'needs overlap="allow"'),
        ({"name": "taken"}, "already"),
    ],
)
def test_a_mistaken_schedule_is_refused_where_it_is_declared(arguments, message):
    (app := App()).cron("@daily", double.job(1), name="taken")
    with pytest.raises(ConfigurationError, match=message):
        app.cron(**{"expression": "@daily", "tree": double.job(1), **arguments})


@pytest.fixture
def set_clock(sql, move_clock):
    """Puts the database's clock at some days and a quarter after the start of 2040."""

    def move(days):
        [(now,)] = sql("select statement_timestamp()")
        move_clock(f"{(datetime(2040, 1, 1, 6, tzinfo=UTC) + timedelta(days) - now).total_seconds()} seconds")

    move(0)
    return move


@pytest.fixture
def release(app, new_app, serve, wait_until, monkeypatch):
    """Starts workers of an app with one daily schedule, and waits until it is stored."""
    monkeypatch.setattr("leafwork.worker.cron.LOOK_EVERY", 0.03)

    def start(tree, workers=1, **options):
        version = new_app(app.dsn, app.schema)
        version.task("when")(lambda: current().scheduled_for.day)
        version.cron("@daily", tree, name="daily", **options)
        started = [serve(version, lease=10**9) for _ in range(workers)]
        wait_until(lambda: any(schedule.active for schedule in app.schedules.list()))
        return started

    return start


@pytest.fixture
def pass_to(app, set_clock, wait_until):
    """Moves the clock, waits until the schedule has caught up, and gives the ids of all runs."""

    def move(days):
        set_clock(days)
        wait_until(
            lambda: app.schedules.list()[0].next_at == datetime(2040, 1, 2, tzinfo=UTC) + timedelta(days)
        )
        return [job.id for job in reversed(app.jobs(roots=True).list())]

    return move


def test_twenty_workers_start_each_run_once(app, release, pass_to):
    release(total.job() << [app.job("when")], workers=20, overlap="allow")
    assert (len(pass_to(0)), len(pass_to(1))) == (0, 1)
    assert [app.handle(id).result(30) for id in pass_to(2)] == [2, 3]


@pytest.mark.parametrize(("catch_up", "days"), [("once", [4]), ("all", [2, 3, 4]), ("none", [])])
def test_runs_missed_in_downtime_are_caught_up_as_asked(app, release, pass_to, catch_up, days):
    release(app.job("when"), catch_up=catch_up, overlap="allow")
    assert [app.handle(id).result(30) for id in pass_to(3)] == days


@pytest.mark.parametrize(
    ("overlap", "states"), [("skip", ["ready"]), ("allow", ["ready"] * 2), ("cancel", ["cancelled", "ready"])]
)
def test_a_run_that_meets_a_live_one_does_as_asked(app, release, pass_to, overlap, states):
    release(app.job("unserved"), overlap=overlap)
    pass_to(1)
    assert [app.handle(id).status().state for id in pass_to(2)] == states


def test_the_newer_release_holds_while_it_has_a_worker_and_a_pause_survives_it(
    app, release, pass_to, wait_until, sql
):
    def value_of_a_run():
        return app.schedules.fire("daily").result(30)

    release(double.job(1))
    app.schedules.pause("daily")
    [new] = release(triple.job(1))
    wait_until(lambda: value_of_a_run() == 3)
    release(double.job(1))
    wait_until(lambda: len(sql("select from worker")) == 3)
    assert (len(pass_to(0)) == len(pass_to(1)), value_of_a_run()) == (True, 3)
    new.stop()
    wait_until(lambda: value_of_a_run() == 2)
    app.schedules.resume("daily")
    assert len(pass_to(1)) + 1 == len(pass_to(2))


def test_a_schedule_that_left_the_code_is_listed_and_runs_no_more(
    app, cli, release, serve, set_clock, wait_until
):
    def command(*arguments):
        return cli("schedules", *arguments, "--database-url", app.dsn, "--schema", app.schema).stdout

    [old] = release(nap.job(0))
    old.stop()
    wait_until(lambda: not app.schedules.list()[0].active)
    set_clock(5)
    serve(app)
    assert command().splitlines()[1].split() == ["daily", "0", "0", "*", "*", "*", "UTC", "no", "worker"]
    assert app.jobs().list() == []
    assert app.handle(command("fire", "daily").strip()).result(30) == 1
    with pytest.raises(NotFound, match="Did you mean 'daily'"):
        app.schedules.pause("dayly")
    assert (command("delete", "daily"), json.loads(command("--json"))) == ("Deleted daily.\n", [])


def test_a_draining_worker_fires_no_schedule(app):
    app.cron("* * * * * *", double.job(1))
    app.enqueue(nap.job(1.1))
    app.work(drain=True)
    assert (app.schedules.list(), len(app.jobs().list())) == ([], 1)
