from dataclasses import dataclass
from decimal import Decimal

import pydantic
import pytest
from drawing import (
    boundary,
    call,
    element,
    end,
    gateway,
    model,
    on,
    script,
    service,
    start,
    subprocess,
    throw,
    user,
    zeebe,
)

from leafwork import BpmnError, current


def test_variables_fill_parameters_and_the_result_is_merged_back(app, run_model):
    @app.task("charge")
    def charge(amount: int, currency: str = "EUR") -> dict:
        return {"receipt": f"{amount} {currency} by {current().headers['provider']}"}

    run = run_model(
        model("start > charge > end", service("charge", headers={"provider": "acme"})), amount=5, other=1
    )
    assert run.path == "start charge end"
    assert run.result == {"amount": 5, "other": 1, "receipt": "5 EUR by acme"}


@pytest.mark.parametrize(
    "kind", ["sendTask", "businessRuleTask", "scriptTask", "intermediateThrowEvent", "endEvent"]
)
def test_every_element_with_a_job_type_is_served_by_its_task(app, run_model, kind):
    app.task("work")(lambda **variables: {"saw": sorted(variables)})
    parts = [zeebe("taskDefinition", type='="wo" + "rk"'), *[on("message")] * kind.endswith("Event")]
    run = run_model(model("start > it", element(kind, "it", *parts)), a=1)
    assert (run.path, run.result) == ("start it", {"a": 1, "saw": ["a", "key"]})


def test_plain_and_manual_tasks_and_none_events_are_passed_through(run_model):
    run = run_model(
        model("start > a > b > c > end", element("manualTask", "b"), throw("c", outputs={"x": "=1"}))
    )
    assert (run.path, run.result) == ("start a b c end", {"x": 1})


def test_a_feel_script_sets_its_result_variable(run_model):
    assert run_model(model("start > s", script("s", "sum", "=a + 0.1")), a=0.2).result == {
        "a": 0.2,
        "sum": 0.3,
    }


def test_input_mappings_are_local_and_output_mappings_choose_what_leaves(app, run_model):
    app.task("t")(lambda doubled, label, nested: {"out": [doubled, label, nested], "noise": 1})
    inputs = {"doubled": "=n * 2", "label": "fixed", "nested.a": "=doubled + 1", "nested.b": "=missing"}
    run = run_model(model("start > t", service("t", inputs=inputs, outputs={"kept": "=out"})), n=2)
    assert run.result == {"n": 2, "kept": [4, "fixed", {"a": 5, "b": None}]}


def test_output_mappings_see_each_other_and_keep_sibling_fields(run_model):
    outputs = {"order.price.net": "=10", "order.price.gross": "=order.price.net * 2", "copy": "=order.price"}
    run = run_model(
        model("start > t", throw("t", outputs=outputs)), order={"id": 1, "price": {"unit": "EUR"}}
    )
    price = {"unit": "EUR", "net": 10, "gross": 20}
    assert run.result == {"order": {"id": 1, "price": price}, "copy": price}


def test_a_result_updates_the_nearest_scope_even_with_an_equal_value(app, run_model):
    app.task("t")(lambda: {"same": 1, "changed": 3, "new": 4})
    inner = subprocess(
        "sub",
        "start2 > t",
        service("t"),
        inputs={"same": "=1", "changed": "=2"},
        outputs={"seen": "=changed"},
    )
    assert run_model(model("start > sub", inner)).result == {"new": 4, "seen": 3}


@dataclass
class Price:
    price: Decimal


class Tax(pydantic.BaseModel):
    tax: Decimal


def test_a_decimal_is_a_number_to_feel_and_comes_back_exact(app, run_model):
    @app.task("price")
    def price(base: Decimal) -> Price:
        return Price(base + Decimal("0.000000000000000000001"))

    @app.task("tax")
    def tax() -> Tax:
        return Tax(tax=Decimal("0.5"))

    check = script("s", "sum", "=string(base + price + tax)")
    run = run_model(
        model("start > price > tax > s", service("price"), service("tax"), check), base=Decimal("1.10")
    )
    assert run.result["sum"] == "2.700000000000000000001"


def test_a_large_variable_reaches_only_the_task_that_names_it(app, run_model):
    app.task("t")(lambda big: {"size": len(big)})
    drawn = model("start > u > t > s", user("u"), service("t"), script("s", "again", "=string length(big)"))
    result = run_model(drawn, big="x" * 50_000).complete("u").result
    assert (result["size"], result["again"], len(result["big"])) == (50_000, 50_000, 50_000)


def test_a_task_may_return_a_tree(app, run_model):
    count = app.finalizer("count")(lambda results: {"total": sum(results.values())})
    app.task("t")(lambda: count.job() << [app.tasks["double"].job(n) for n in range(4)])
    assert run_model(model("start > t", service("t"))).result == {"total": 12}


@pytest.mark.parametrize(
    ("retries", "declared", "attempts"),
    [(None, {}, 3), ("=1 + 1", {"max_attempts": 5}, 2), (None, {"max_attempts": 5}, 5)],
)
def test_a_job_out_of_retries_is_an_incident_and_runs_again_with_new_variables(
    app, run_model, retries, declared, attempts
):
    calls = []

    @app.task("t", **declared)
    def divide(n: int) -> dict:
        calls.append(current().id)
        return {"share": 6 // n}

    run = run_model(model("start > t > end", service("t", retries=retries)), n=0).wait(1000)
    incident = run.incident
    assert (incident.kind, incident.element, calls) == ("JOB_NO_RETRIES", "t", [incident.job] * attempts)
    assert "ZeroDivisionError" in incident.message
    assert (run.mend(n=2).result, calls[attempts:]) == ({"n": 2, "share": 3}, [incident.job])


def test_resolving_gives_the_retries_that_are_asked_for(app, run_model):
    calls = []
    app.task("t")(lambda: calls.append(1) or 1 / 0)
    run = run_model(model("start > t", service("t", retries=1)))
    app.incidents.resolve(run.incident.id, retries=4)
    assert (run.wait(1000).incident.kind, len(calls)) == ("JOB_NO_RETRIES", 5)


def decline(code):
    raise BpmnError(code, "no funds", {"reason": Decimal(7)})


@pytest.mark.parametrize(("code", "path"), [("declined", "start declined end2"), ("other", "start any end3")])
def test_a_bpmn_error_leaves_by_the_event_with_its_code_or_else_the_catch_all(app, run_model, code, path):
    app.task("t")(decline)
    events = boundary("any", "t", on("error")), boundary("declined", "t", on("error", "declined"))
    run = run_model(model("start > t > end; declined > end2; any > end3", service("t"), *events), code=code)
    assert (run.path, run.result) == (path, {"code": code, "reason": 7})


def test_an_error_that_nobody_catches_is_an_incident(app, run_model):
    app.task("t")(decline)
    run = run_model(
        model("start > t; b > end", service("t"), boundary("b", "t", on("error", "known"))), code="odd"
    )
    assert (run.incident.kind, run.incident.message) == (
        "UNHANDLED_ERROR_EVENT",
        "No error event catches the code 'odd': no funds",
    )
    assert run.mend(code="known").path == "start b end"


CHILD = model("start > s", script("s", "seen", "=[a, b]"), id="child")


@pytest.mark.parametrize(
    ("settings", "result"),
    [
        ({}, {"a": 1, "seen": [1, 2]}),
        ({"propagateAllParentVariables": False}, {"a": 1, "seen": [None, 2]}),
        ({"propagateAllChildVariables": False}, {"a": 1}),
        ({"propagateAllChildVariables": False, "outputs": {"first": "=seen[1]"}}, {"a": 1, "first": 1}),
    ],
)
def test_a_call_activity_passes_and_takes_variables(run_model, settings, result):
    run = run_model(model("start > c > end", call("c", "child", inputs={"b": "=2"}, **settings)), CHILD, a=1)
    assert (run.path, run.result) == ("start c end", result)


def test_calling_a_process_that_is_missing_is_an_incident_until_it_is_deployed(app, run_model):
    run = run_model(model("start > c", call("c", "=name")), name="child")
    assert run.mend().incident.message == "No process 'child' is deployed."
    app.deploy(CHILD)
    assert run.mend().result["seen"] == [None, None]


def test_a_called_process_that_cannot_start_is_called_anew_once_it_is_mended(app, run_model):
    run = run_model(
        model("start > c", call("c", "child")), model("m > end", start("m", on("signal", "s")), id="child")
    )
    assert "has no start event without a trigger" in run.incident.message
    app.deploy(child(2))
    assert run.mend().result == {"version": 2}


def child(version, *more):
    return model("start > s", script("s", "version", f"={version}"), *more, id="child")


@pytest.mark.parametrize(("binding", "version"), [("latest", 3), ("deployment", 2), ("versionTag", 1)])
def test_a_binding_chooses_the_called_version(app, run_model, binding, version):
    caller = model("start > u > c", user("u"), call("c", "child", bindingType=binding, versionTag="old"))
    app.deploy(caller, child(1, zeebe("versionTag", value="old")))
    run = run_model(caller, child(2))
    app.deploy(child(3))
    assert run.complete("u").result == {"version": version}


def test_an_error_in_a_called_instance_is_caught_two_callers_up(app, run_model):
    inner = model("start > fail", end("fail", on("error", "bad"), inputs={"why": "=42"}), id="inner")
    middle = model("start > c > end", call("c", "inner"), id="middle")
    outer = model("start > c > end; b > end2", call("c", "middle"), boundary("b", "c", on("error", "bad")))
    run = run_model(outer, middle, inner)
    assert (run.path, run.result) == ("start b end2", {"why": 42})
    assert [each.state for each in app.instances.list()] == ["terminated", "terminated", "completed"]


def test_an_uncaught_error_is_an_incident_in_the_called_instance(run_model):
    run = run_model(
        model("start > c", call("c", "inner")),
        model("start > fail", end("fail", on("error", "bad")), id="inner"),
    )
    assert (run.incident.process, run.incident.element, run.active) == ("inner", "fail", ["c"])


def test_a_called_instance_that_is_cancelled_is_started_anew_by_resolving(app, run_model):
    run = run_model(model("start > c", call("c", "inner")), model("start > u", user("u"), id="inner"))
    app.handle(app.instances.list(process="inner")[0].id).cancel()
    assert run.incident.kind == "CALLED_ELEMENT_ERROR"
    assert run.mend().complete("u", done=True).result == {"done": True}


def test_an_endless_loop_stops_with_an_incident_and_lets_others_run(app, run_model, monkeypatch):
    monkeypatch.setattr("leafwork.bpmn.flows.MAX_FLOWS_WITHOUT_WAIT", 5000)
    flows = "start > count > g >[n < limit] count; g > end"
    run = run_model(
        model(flows, script("count", "n", "=n + 1"), gateway("exclusive", "g", "end")), n=0, limit=10**9
    )
    assert "endless loop" in run.incident.message
    assert run.mend(limit=0).result["n"] > 2000
