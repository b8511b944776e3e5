"""A new version neither repeats nor drops a start."""

import itertools
from datetime import UTC, datetime, timedelta

import pytest
from drawing import Running, model, on, start, throw, user

from leafwork.processes import start_timers
from leafwork.testing import drain

HOUR = 3600
_versions = itertools.count()


def deploy(app, *times, id="tick"):
    """A new version, with a timer start event for each time."""
    forms = ["timeDate" if time[0] != "R" and "*" not in time else "timeCycle" for time in times]
    events = [start(f"{id}{n}", on("timer", time, form=forms[n])) for n, time in enumerate(times)]
    app.deploy(model(f"start > end{next(_versions)}", *events))


def started(app):
    return sorted(each.version for each in app.instances.list())


def in_hours(hours):
    return (datetime.now(UTC) + timedelta(hours=hours)).replace(microsecond=0)


def daily(hours):
    time = in_hours(hours)
    return f"{time.second} {time.minute} {time.hour} * * *"


FORMS = {
    "date": lambda: in_hours(1).isoformat(),
    "cycle": lambda: f"R/{in_hours(1).isoformat()}/P1D",
    "cycle without a start": lambda: "R1/PT1H",
    "cron": lambda: daily(1),
}


@pytest.fixture(params=FORMS)
def in_an_hour(request):
    return FORMS[request.param]()


def test_a_timer_that_has_fired_does_not_fire_again_for_a_new_version(app, in_an_hour):
    for id in "tick", "tick", "renamed":
        deploy(app, in_an_hour, id=id)
        drain(app, ahead=2 * HOUR)
    assert started(app) == [1]


@pytest.mark.parametrize("is_kept", [True, False], ids=["kept", "removed"])
def test_a_timer_that_is_overdue_at_a_deployment_fires_once(app, in_an_hour, is_kept):
    deploy(app, in_an_hour)
    drain(app, ahead=2 * HOUR, types=["leafwork:process"])
    for _ in range(2):
        deploy(app, *[in_an_hour] * is_kept)
    drain(app, ahead=HOUR if is_kept else 50 * HOUR)
    assert started(app) == [3 if is_kept else 1]


def test_a_timer_that_is_removed_before_its_time_does_not_fire(app, in_an_hour):
    deploy(app, in_an_hour)
    deploy(app)
    drain(app)
    assert started(app) == []


def test_a_cycle_keeps_its_rhythm_and_its_count_across_versions(app):
    for _ in range(7):
        deploy(app, "R3/PT1H")
        drain(app, ahead=0.7 * HOUR)
    assert started(app) == [2, 3, 5]


def test_a_deployment_that_another_overtakes_continues_that_ones_timer(app, monkeypatch):
    def overtaken(*args):
        monkeypatch.undo()
        deploy(app, "R2/PT1H")
        drain(app, ahead=1.5 * HOUR)
        return start_timers.plan(*args)

    monkeypatch.setattr(start_timers, "plan", overtaken)
    deploy(app, "R2/PT1H")
    drain(app)
    assert started(app) == [1, 2]


def test_two_start_events_with_the_same_time_both_go_on(app):
    for id in "tick", "tock":
        deploy(app, "R2/PT1H", "R2/PT1H", id=id)
        drain(app, ahead=1.5 * HOUR)
    paths = [app.instances.inspect(each.id).path for each in app.instances.list()]
    assert sorted(paths) == [["tick0"], ["tick1"], ["tock0"], ["tock1"]]


def test_a_changed_cycle_whose_start_has_passed_waits_for_its_next_time(app):
    for hours in -50, -47:
        deploy(app, f"R2/{in_hours(hours).isoformat()}/P1D")
        drain(app, ahead=0)
    assert started(app) == [1]
    drain(app)
    assert started(app) == [1, 2, 2]


def test_a_time_that_is_computed_from_the_clock_is_new_in_each_version(app):
    for _ in range(2):
        deploy(app, "=now()")
        drain(app, ahead=60)
    assert started(app) == [1, 2]


def test_a_new_version_restarts_a_timer_whose_job_was_cancelled(app, in_an_hour):
    deploy(app, in_an_hour)
    drain(app, ahead=0)
    app.jobs(type="leafwork:timer").cancel()
    deploy(app, in_an_hour)
    drain(app, ahead=2 * HOUR)
    assert started(app) == [2]


def test_a_cycle_whose_job_was_cancelled_restarts_with_its_remaining_repetitions(app):
    deploy(app, "R3/PT1H")
    drain(app, ahead=2.5 * HOUR)
    for _ in range(2):
        app.jobs(type="leafwork:timer", state="scheduled").cancel()
        deploy(app, "R3/PT1H")
    drain(app)
    assert started(app) == [1, 1, 3]


@pytest.mark.parametrize("form", ["date", "cycle without a start"])
def test_a_timer_that_is_over_does_not_fire_again_when_a_later_version_brings_it_back(app, form):
    time = FORMS[form]()
    for times in [time], [in_hours(1000).isoformat()], [], [time], [], [time]:
        deploy(app, *times)
        drain(app, ahead=2 * HOUR)
    assert started(app) == [1]


@pytest.mark.parametrize("hours_away", [0, 5])
def test_a_cycle_that_a_later_version_brings_back_has_its_remaining_repetitions(app, hours_away):
    deploy(app, "R3/PT1H")
    drain(app, ahead=1.5 * HOUR)
    deploy(app)
    drain(app, ahead=hours_away * HOUR)
    deploy(app, "R3/PT1H")
    drain(app)
    assert started(app) == [1, 3, 3]


@pytest.mark.parametrize("later", [["other"], ["other", "go"], ["other", "go", "other"]], ids=str)
def test_a_thrown_signal_starts_the_version_that_listened_at_its_cause(app, later):
    def listen(name):
        app.deploy(model(f"first > end{next(_versions)}", start("first", on("signal", name))))

    app.deploy(model("start > t", throw("t", on("signal", "go")), id="thrower"))
    listen("go")
    app.start("thrower")
    for name in later:
        listen(name)
    drain(app)
    assert [each.version for each in app.instances.list(process="p")] == [1]
    listen("other")
    app.start("thrower")
    drain(app)
    assert len(app.instances.list(process="p")) == 1


def test_a_buffered_message_starts_the_latest_version_if_each_since_has_had_its_start_event(app):
    def listen(name):
        app.deploy(model(f"first > u > end{next(_versions)}", start("first", on("message", name)), user("u")))

    listen("other")
    app.publish("go", "k", {"n": 0})
    listen("go")
    first = Running(app, app.handle(app.publish("go", "k", {"n": 1}).instances[0]))
    app.publish("go", "k", {"n": 2})
    listen("go")
    listen("go")
    app.publish("go", "k", {"n": 3})
    for _ in range(3):
        first.complete("u")
    seen = [(each.version, app.handle(each.id).result(0)["n"]) for each in app.instances.list()]
    assert seen == [(4, 3), (4, 2), (2, 1)]
