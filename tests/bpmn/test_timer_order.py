"""A timer happens when it is due, however late its job runs."""

from datetime import UTC, datetime

import pytest
from drawing import boundary, call, catch, each, gateway, model, on, subprocess, user
from sending import KINDS, overdue, send

from leafwork.testing import drain

EARLY, LATE = on("timer", "PT0.01S"), on("timer", "PT0.02S")
CHILD = model("start > early", catch("early", EARLY), id="child")
IN_TIME, TIMEOUT = "start > x > end; late > end2", boundary("late", "x", LATE)

pytestmark = pytest.mark.usefixtures("no_busy_retries")


def earliest_timer(app):
    handles = [app.handle(job.id) for job in app.jobs(type="leafwork:timer").list()]
    return min(handles, key=lambda handle: handle.detail().run_at)


def path_once_served(run):
    drain(run.app, ahead=1)
    return run.path


def race(other, timer=EARLY):
    flows = "start > g > other; g > early"
    return flows, gateway("eventBased", "g"), catch("other", other), catch("early", timer)


@pytest.mark.parametrize("fire_together", [True, False])
@pytest.mark.parametrize(
    ("drawn", "path"),
    [
        (race(LATE), "start g early"),
        ((IN_TIME, user("x"), TIMEOUT, boundary("early", "x", EARLY)), "start early"),
        ((IN_TIME, user("x"), TIMEOUT, boundary("early", "x", EARLY, False)), "start early late end2"),
        (
            (IN_TIME, subprocess("x", "start2 > early", catch("early", EARLY)), TIMEOUT),
            "start start2 early x end",
        ),
    ],
    ids=["gateway", "boundary", "reminder", "subprocess"],
)
def test_overdue_timers_fire_in_the_order_of_their_times(app, drawn, path, fire_together):
    run = overdue(app, model(*drawn))
    if not fire_together:
        (early := earliest_timer(app)).pause()
        drain(app, ahead=0, types=["leafwork:timer"])
        early.resume()
        run.wait(0)
    assert path_once_served(run) == path


@KINDS
def test_a_timer_goes_before_what_is_sent_after_it_was_due(app, kind):
    run = overdue(app, model(*race(on(kind, "go"))))
    send(app, kind)
    assert path_once_served(run.wait(0)) == "start g early"


@KINDS
def test_what_is_sent_before_a_timer_is_due_goes_first(app, run_model, kind):
    run = run_model(model(*race(on(kind, "go"), on("timer", "PT1H"))))
    send(app, kind)
    drain(app, ahead=3601, types=["leafwork:timer"])
    assert path_once_served(run) == "start g other"


@pytest.mark.parametrize(
    "work", [call("x", "child"), subprocess("x", "start2 > t", catch("t", EARLY), loop=each("=[1, 2]"))]
)
def test_a_timer_in_a_called_process_or_an_item_goes_before_a_later_message(app, work):
    run = overdue(
        app, model("start > x > end; b > end2", work, boundary("b", "x", on("message", "go"))), CHILD
    )
    assert path_once_served(run.send("go")).endswith("x end")


def test_a_date_that_passed_before_a_late_step_reached_it_goes_before_a_later_message(app):
    inner = subprocess(
        "x", "start2 > u > t", user("u"), catch("t", on("timer", f"{datetime.now(UTC):%FT%TZ}"))
    )
    run = overdue(app, model("start > x > end; b > end2", inner, boundary("b", "x", on("message", "go"))))
    app.user_tasks.complete(app.user_tasks.list()[0].id)
    assert path_once_served(run.send("go")) == "start start2 u t x end"


@pytest.mark.parametrize("action", ["pause", "cancel"])
def test_a_stopped_timer_does_not_hold_up_its_instance(app, action):
    run = overdue(app, model(*race(on("message", "go"))))
    getattr(earliest_timer(app), action)()
    assert run.send("go").path == "start g other"


def test_an_event_is_taken_in_the_end_though_no_worker_serves_timers(app, monkeypatch):
    monkeypatch.setattr("leafwork.bpmn.ordering.MAX_RETRIES", 3)
    run = overdue(app, model(*race(on("message", "go"))))
    assert run.send("go").active == ["g"]
    assert run.wait(2).path == "start g other"
