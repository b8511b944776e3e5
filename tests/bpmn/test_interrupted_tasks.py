"""A task neither starts nor completes once an event that interrupts it has occurred."""

import pytest
from drawing import boundary, call, each, model, on, on_event, service, start, subprocess, user
from sending import overdue, send

from leafwork import ActionRefused, current
from leafwork.testing import drain

SOON, STOP = on("timer", "PT0.01S"), on("message", "stop")
GUARDED = "start > x > end; b > end2"
SHIP = service("x", type="ship")
CHILD = model("start > x", SHIP, id="child")


@pytest.fixture
def shipped(app):
    runs = []

    @app.task
    def ship() -> None:
        runs.append(current().id)

    return runs


@pytest.mark.parametrize("event", [SOON, STOP], ids=["timer", "message"])
@pytest.mark.parametrize(
    "work",
    [SHIP, subprocess("x", "start2 > y", service("y", each("=[1, 2]"), type="ship")), call("x", "child")],
    ids=["task", "subprocess", "call"],
)
def test_a_queued_task_does_not_start_after_its_interruption(app, shipped, work, event):
    run = overdue(app, model(GUARDED, work, boundary("b", "x", event)), CHILD)
    send(app, "message", "stop")
    drain(app, ahead=0, types=["ship"])
    drain(app, ahead=1)
    assert (shipped, run.path.split()[-2:]) == ([], ["b", "end2"])


def test_an_event_subprocess_stops_the_queued_task_and_runs_its_own(app, shipped):
    handler = on_event("h", "start2 > y", start("start2", SOON), service("y", type="ship"))
    run = overdue(app, model("start > x", SHIP, handler))
    drain(app, ahead=0, types=["ship"])
    drain(app, ahead=1)
    assert (len(shipped), run.path) == (1, "start start2 y h")


@pytest.mark.parametrize("timer", ["does not interrupt", "pause", "cancel"])
def test_a_timer_that_will_not_interrupt_stops_no_task(app, shipped, timer):
    overdue(app, model(GUARDED, SHIP, boundary("b", "x", SOON, timer != "does not interrupt")))
    if timer != "does not interrupt":
        getattr(app.handle(app.jobs(type="leafwork:timer").list()[0].id), timer)()
    drain(app, ahead=0, types=["ship"])
    assert [job.state for job in app.jobs(type="ship").list()] == ["succeeded"]


def test_the_writes_of_a_task_that_is_interrupted_while_it_runs_are_rolled_back(app, sql):
    @app.task
    def ship() -> None:
        send(app, "message", "stop")
        app.enqueue(app.job("written"), conn=current().connection())

    run = overdue(app, model(GUARDED, SHIP, boundary("b", "x", STOP)))
    drain(app, ahead=0, types=["ship"])
    assert [job.state for job in app.jobs(type="ship").list()] != ["succeeded"]
    assert (run.wait(0).path, app.jobs(type="written").list()) == ("start b end2", [])


def test_a_user_task_cannot_be_completed_after_its_timer_was_due(app):
    run = overdue(app, model(GUARDED, user("x"), boundary("b", "x", SOON)))
    with pytest.raises(ActionRefused, match="cancelled"):
        run.complete("x")
    drain(app, ahead=1)
    assert run.path == "start b end2"


def test_the_tree_that_a_task_has_returned_does_not_start_after_the_tasks_interruption(app, shipped):
    @app.task
    def plan():
        ship = app.tasks["ship"]
        return ship.job() << [ship.job() << [ship.job()]]

    app.deploy(model(GUARDED, service("x", type="plan"), boundary("b", "x", on("timer", "PT1H"))))
    handle = app.start("p")
    drain(app, ahead=3601, types=["leafwork:process", "plan"])
    drain(app, ahead=0, types=["ship"])
    drain(app, ahead=1)
    assert (shipped, app.instances.inspect(handle.id).path[-1]) == ([], "end2")
