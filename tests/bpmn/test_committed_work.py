"""Resolving an incident never repeats what a handler has committed."""

import pytest
from drawing import boundary, call, model, on, on_event, service, start

from leafwork import BpmnError, current


def in_transaction(app):
    app.enqueue(app.job("written"), conn=current().connection())


def as_follow_up(app):
    current().enqueue(app.job("written"))


def written(app):
    return len(app.jobs(type="written").list())


WRITES = pytest.mark.parametrize("write", [in_transaction, as_follow_up])


@pytest.mark.parametrize("result", [5, [1], {"": 1}, "a tree"], ids=str)
def test_a_task_whose_result_is_not_variables_goes_on_without_it_when_resolved(app, run_model, result):
    five = app.task("five")(lambda: 5)
    app.task("t")(lambda: in_transaction(app) or (five.job() if result == "a tree" else result))
    run = run_model(
        model("start > t > end; b > end2", service("t"), boundary("b", "t", on("signal", "stop")))
    )
    assert "goes on without the result" in run.incident.message
    assert (run.mend(id=5).result, run.path, written(app)) == ({"id": 5}, "start t end", 1)


@WRITES
def test_an_error_that_nothing_catches_undoes_the_writes_of_its_handler(app, run_model, write):
    @app.task
    def t(code: str) -> None:
        write(app)
        raise BpmnError(code)

    run = run_model(
        model("start > t; b > end", service("t"), boundary("b", "t", on("error", "known"))), code="odd"
    )
    assert (run.mend().incident.kind, written(app)) == ("UNHANDLED_ERROR_EVENT", 0)
    assert (run.mend(code="known").path, written(app)) == ("start b end", 1)


CATCHING = {
    "any code": [model("start > t; b > end", service("t"), boundary("b", "t", on("error")))],
    "event subprocess": [
        model("start > t", service("t"), on_event("e", "s > end", start("s", on("error", "bad"))))
    ],
    "caller": [
        model("start > c; b > end", call("c", "inner"), boundary("b", "c", on("error", "bad"))),
        model("start > t", service("t"), id="inner"),
    ],
}


@pytest.mark.parametrize("catcher", CATCHING)
def test_an_error_that_is_caught_commits_the_writes_of_its_handler(app, run_model, catcher):
    @app.task
    def t() -> None:
        in_transaction(app)
        raise BpmnError("bad")

    assert (run_model(*CATCHING[catcher]).result, written(app)) == ({}, 1)


@pytest.mark.parametrize("variables", [{}, {"n": 1}])
def test_a_returned_tree_that_cannot_be_retried_yet_keeps_its_incident(app, run_model, variables):
    answers = [{"done": True}, None]

    @app.task(max_attempts=1)
    def leaf() -> dict:
        return {**answers.pop()}

    app.task("t")(lambda: in_transaction(app) or leaf.job().options(unique="u"))
    run = run_model(model("start > t", service("t")))
    holder = app.enqueue(leaf.job().options(unique="u", delay=1000))
    if variables:
        app.instances.set_variables(run.handle.id, variables)
    app.incidents.resolve(run.incident.id)
    assert (run.wait(0).incident.element, written(app)) == ("t", 1)
    assert "unique key" in run.incident.message
    holder.cancel()
    assert (run.mend().result, written(app)) == ({"done": True, **variables}, 1)
