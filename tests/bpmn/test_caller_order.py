"""A called instance takes no event that came after one which interrupts its call."""

import pytest
from drawing import boundary, call, catch, each, end, gateway, model, on, on_event, start, user
from sending import begin, overdue, send

from leafwork.testing import drain

STOP, SOON = on("message", "stop"), on("timer", "PT0.01S")
PAYMENT = model("start > pay > end", catch("pay", on("message", "pay")), id="child")
MIDDLE = model("start > y > end", call("y", "child"), id="middle")
GUARDED = "start > x > end; b > end2"
FORKED = "start > g > x > end; g > b > end2", gateway("parallel", "g"), end("end2", on("terminate"))

pytestmark = pytest.mark.usefixtures("no_busy_retries")


def children(app):
    """The states of the innermost instances, oldest first."""
    return [each.state for each in reversed(app.instances.list()) if each.process == "child"]


@pytest.mark.parametrize("called", ["child", "middle"])
@pytest.mark.parametrize(
    "drawn",
    [
        (GUARDED, boundary("b", "x", STOP)),
        ("start > x > end", on_event("h", "start2 > end2", start("start2", STOP))),
        (*FORKED, catch("b", STOP)),
    ],
    ids=["boundary", "event subprocess", "terminate"],
)
def test_a_message_after_an_interruption_goes_to_the_next_instance(app, drawn, called):
    overdue(app, model(*drawn, call("x", called)), MIDDLE, PAYMENT)
    send(app, "message", "stop")
    begin(app)
    send(app, "message", "pay")
    drain(app, ahead=5)
    assert children(app) == ["terminated", "completed"]


def test_a_message_is_passed_on_though_the_caller_has_gone_on_to_a_later_one(app):
    notes = on_event("h", "start2 > u", start("start2", on("message", "note"), False), user("u"))
    overdue(app, model(GUARDED, call("x", "child"), boundary("b", "x", STOP), notes), PAYMENT)
    send(app, "message", "stop")
    begin(app)
    send(app, "message", "pay")
    send(app, "message", "note")
    drain(app, ahead=5)
    assert children(app) == ["terminated", "completed"]


@pytest.mark.parametrize(
    "drawn",
    [
        (GUARDED, call("x", "child"), boundary("b", "x", SOON)),
        (GUARDED, call("x", "middle"), boundary("b", "x", SOON)),
        (GUARDED, call("x", "child", each("=[1]")), boundary("b", "x", SOON)),
        (*FORKED, call("x", "child"), catch("b", SOON)),
    ],
    ids=["boundary", "nested", "multi-instance", "terminate"],
)
def test_a_message_after_a_callers_timer_was_due_is_not_taken(app, drawn):
    run = overdue(app, model(*drawn), MIDDLE, PAYMENT)
    run.send("pay")
    drain(app, ahead=5)
    assert children(app) == ["terminated"]
    assert run.path.endswith("b end2")


def test_a_message_before_an_interruption_is_taken(app):
    run = overdue(app, model(GUARDED, call("x", "middle"), boundary("b", "x", STOP)), MIDDLE, PAYMENT)
    send(app, "message", "pay")
    assert run.send("stop").wait(5).path == "start x end"


def test_a_timer_that_does_not_interrupt_holds_up_no_called_instance(app):
    overdue(app, model(GUARDED, call("x", "child"), boundary("b", "x", SOON, False)), PAYMENT).send("pay")
    assert children(app) == ["completed"]


@pytest.mark.parametrize("action", ["pause", "cancel"])
def test_a_stopped_timer_holds_up_no_called_instance(app, action):
    run = overdue(app, model(GUARDED, call("x", "child"), boundary("b", "x", SOON)), PAYMENT)
    getattr(app.handle(app.jobs(type="leafwork:timer").list()[0].id), action)()
    run.send("pay")
    assert children(app) == ["completed"]
