"""An instance takes events in the order in which they happened, however late its steps are."""

import time
from datetime import timedelta

import pytest
from drawing import Running, boundary, call, catch, each, end, model, on, on_event, script, start, user
from sending import DECISION, DISCOUNT, KINDS, begin, send

from leafwork import ActionRefused, NotFound
from leafwork.testing import drain

CHILD = model("start > u", user("u"), id="child")
MIDDLE = model("start > c", call("c", "child"), id="middle")


def approve(app):
    for task in app.user_tasks.list():
        app.user_tasks.complete(task.id, {"approved": True})


@KINDS
@pytest.mark.parametrize("interrupting", [True, False])
@pytest.mark.parametrize(
    "called", [call("c", "child"), call("c", "middle"), call("c", "child", each("=[1, 2]"))]
)
def test_a_completion_in_a_called_process_goes_before_a_later_boundary_event(
    app, run_model, kind, interrupting, called
):
    events = boundary("b", "c", on(kind, "go"), interrupting), catch("next", on(kind, "go"))
    run = run_model(model("start > c > next; b > end", called, *events), CHILD, MIDDLE)
    approve(app)
    send(app, kind, n=1)
    assert run.wait(0).result == {"approved": True, "n": 1}
    assert "b" not in run.path.split()


@KINDS
def test_a_boundary_event_goes_before_a_later_completion_in_a_called_process(app, run_model, kind):
    run = run_model(
        model("start > c; b > end", call("c", "child"), boundary("b", "c", on(kind, "go"))), CHILD
    )
    send(app, kind, n=1)
    with pytest.raises(ActionRefused):
        approve(app)
    assert run.wait(0).result == {"n": 1}


@pytest.mark.parametrize("work", [DECISION, call("x", "empty"), catch("x", on("message", "first"))])
@pytest.mark.parametrize(
    ("flows", "interruption"),
    [
        ("", [on_event("sub", "stop > end2", start("stop", on("message", "go")))]),
        ("; start > stop > all", [catch("stop", on("message", "go")), end("all", on("terminate"))]),
    ],
    ids=["event subprocess", "terminating branch"],
)
def test_what_a_completion_leads_to_goes_before_a_later_interruption(app, work, flows, interruption):
    drawn = "start > u > x > mark > wait" + flows
    parts = user("u"), work, script("mark", "reached", "=true"), user("wait"), *interruption
    app.deploy(model(drawn, *parts), model("start > end", id="empty"), DISCOUNT)
    run = Running(app, begin(app))
    approve(app)
    send(app, "message", "first"), send(app, "message")
    assert run.wait(0).result["reached"] is True


def test_a_completion_in_a_called_process_goes_before_a_timer_that_fires_later(app, run_model):
    drawn = model("start > c; b > end", call("c", "middle"), boundary("b", "c", on("timer", "PT1H")))
    run = run_model(drawn, CHILD, MIDDLE)
    approve(app)
    drain(app, ahead=3601, types=["leafwork:timer"])
    assert run.wait(0).result == {"approved": True}


@KINDS
def test_what_is_sent_after_a_timer_was_due_arrives(app, run_model, sql, kind):
    run = run_model(model("start > t > c", catch("t", on("timer", "PT1H")), catch("c", on(kind, "go"))))
    send(app, kind, n="early")
    sql("update scheduled set run_at = now(); update job set run_at = now(), first_due = null")
    send(app, kind, n="in time")
    assert run.wait(0).result == {"n": "in time"}


def test_variables_that_are_set_later_go_after_a_called_processs_result(app, run_model):
    run = run_model(model("start > c > wait", call("c", "child"), user("wait")), CHILD)
    approve(app)
    app.instances.set_variables(run.handle.id, {"approved": False})
    assert run.wait(0).seen.variables["approved"] is False


def test_a_paused_called_instance_does_not_hold_up_its_caller(app, run_model):
    drawn = model("start > c; b > end", call("c", "child"), boundary("b", "c", on("message", "go")))
    run = run_model(drawn, CHILD)
    approve(app)
    app.handle(app.instances.list(process="child")[0].id).pause()
    assert run.send("go", n=1).result == {"n": 1}


def test_an_event_is_taken_in_the_end_though_a_decision_never_runs(app, monkeypatch):
    monkeypatch.setattr("leafwork.bpmn.ordering.RETRY_AT_ONCE_FOR", timedelta(0))
    monkeypatch.setattr("leafwork.bpmn.ordering.MAX_RETRIES", 3)
    app.deploy(model("start > x; b > end", DECISION, boundary("b", "x", on("message", "go"))), DISCOUNT)
    app.job_types.pause("leafwork:decision")
    run = Running(app, begin(app))
    assert run.send("go").active == ["x"]
    assert run.wait(2).path == "start b end"


@pytest.mark.parametrize(("held_by", "first"), [("nothing", 1), ("delay", 2), ("child", 2)])
def test_variables_can_be_set_before_the_first_step(app, held_by, first):
    app.deploy(model("start > note > u", script("note", "first", "=n"), user("u")))
    job = app.process("p", {"n": 1})
    held = {"nothing": job, "delay": job.options(delay=0.3), "child": app.tasks["double"].job(1) >> job}
    handle = app.enqueue(held[held_by])
    app.instances.set_variables(handle.id, {"n": 2})
    time.sleep(0.3 * (held_by == "delay"))
    assert Running(app, handle).seen.variables == {"n": 2, "first": first}


def test_only_a_live_instance_takes_variables_and_none_outlast_it(app, sql):
    app.deploy(model("start > end"))
    handle, other = app.start("p"), app.enqueue(app.job("other"))
    app.instances.set_variables(handle.id, {"n": 1})
    handle.cancel()
    for refused in handle, other:
        with pytest.raises(NotFound):
            app.instances.set_variables(refused.id, {"n": 1})
    handle.delete()
    sql("select prune(100)")
    assert sql("select from event") == []
