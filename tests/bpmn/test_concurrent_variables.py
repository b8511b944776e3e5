"""Work that goes on side by side does not undo or replace each other's variables."""

import pytest
from drawing import (
    boundary,
    call,
    each,
    gateway,
    model,
    on,
    on_event,
    script,
    service,
    start,
    subprocess,
    user,
)

NOTE = on("message", "note")
LARGE = "x" * 3000
SEE = service("see")


@pytest.mark.parametrize("old", ["old", LARGE], ids=["copied", "shared"])
@pytest.mark.parametrize("depth", [1, 2])
def test_a_call_gives_back_only_what_the_called_process_has_set(app, run_model, old, depth):
    app.deploy(model("start > u", user("u"), id="p1"), model("start > c", call("c", "p1"), id="p2"))
    run = run_model(model("start > c > v", call("c", f"p{depth}"), user("v")), address=old, approved=False)
    app.instances.set_variables(run.handle.id, {"address": "new", "approved": None})
    run.complete("u", approved=False)
    assert run.seen.variables == {"key": "k", "address": "new", "approved": False}
    [called] = app.instances.list(process=f"p{depth}")
    assert app.handle(called.id).result(0) == {"key": "k", "address": old, "approved": False}


def test_parallel_calls_keep_each_others_changes(app, run_model):
    app.deploy(*[model("start > s", script("s", name, "=1"), id=name) for name in "ab"])
    run = run_model(model("start > c; start > d", call("c", "a"), call("d", "b")), a=0, b=0)
    assert run.result == {"a": 1, "b": 1}


def test_a_calls_output_mapping_reads_the_called_values_and_keeps_the_other_fields_of_its_target(
    app, run_model
):
    app.deploy(model("start > u", user("u"), id="child"))
    outputs = {"order.ok": "=ok", "then": "=n"}
    run = run_model(model("start > c", call("c", "child", outputs=outputs)), order={"to": "old"}, n=1)
    app.instances.set_variables(run.handle.id, {"order": {"to": "new"}, "n": 2})
    assert run.complete("u", ok=True).result == {"order": {"to": "new", "ok": True}, "n": 2, "then": 1}


@pytest.fixture
def seen(app):
    values = []

    @app.task
    def see(x: int) -> None:
        values.append(x)

    return values


def handling(flows, *elements, **options):
    handler = on_event("h", f"note > {flows}", start("note", NOTE, False, **options), *elements)
    return model("start > u", user("u"), handler)


def beside(flows, *elements, **options):
    return model(
        f"start > u; note > {flows}", user("u"), boundary("note", "u", NOTE, False, **options), *elements
    )


def burst(app, run, name="x"):
    for n in range(3):
        app.publish("note", "k", {name: n})
    return run.wait(0)


@pytest.mark.parametrize("drawn", [handling, beside])
@pytest.mark.parametrize(
    "work",
    [
        ("see", SEE),
        ("a > b > see; a > c", SEE),
        ("a > join > see; a > b > join", gateway("parallel", "join"), SEE),
        ("s", subprocess("s", "start2 > see", SEE)),
        ("see", service("see", each("=[1]"))),
        ("t; late > see", user("t"), boundary("late", "t", on("timer", "PT1S")), SEE),
        ("t > c", service("t", type="idle"), call("c", "child")),
    ],
    ids=["task", "fork", "join", "subprocess", "items", "boundary", "call"],
)
def test_each_run_of_a_non_interrupting_event_sees_its_own_payload(app, run_model, sql, seen, drawn, work):
    app.task("idle")(lambda: None)
    app.deploy(model("start > see", SEE, id="child"))
    run = burst(app, run_model(drawn(*work))).wait(2)
    assert (sorted(seen), run.active) == ([0, 1, 2], ["u"])
    assert sql("select count(*) from variable where scope > 0") == [(0,)]
    assert run.complete("u").result == {"x": 2}


@pytest.mark.parametrize("drawn", [handling, beside])
def test_each_run_sees_what_its_events_output_mapping_gave(app, run_model, seen, drawn):
    burst(app, run_model(drawn("see", SEE, outputs={"x": "=n * 10"})), "n")
    assert sorted(seen) == [0, 10, 20]


@pytest.mark.parametrize("drawn", [handling, beside])
def test_what_a_run_sets_reaches_its_own_copy_and_the_process(app, run_model, seen, drawn):
    run = burst(app, run_model(drawn("t > see", user("t", outputs={"x": "=x + 10"}), SEE)))
    for _ in range(3):
        run.complete("t")
    assert (sorted(seen), run.complete("u").result) == ([10, 11, 12], {"x": seen[-1]})


@pytest.mark.parametrize("drawn", [handling, beside])
def test_an_operator_can_correct_a_runs_payload_through_the_instance(app, run_model, seen, drawn):
    run = run_model(drawn("t > see", user("t"), SEE)).send("note", x="wrong")
    app.instances.set_variables(run.handle.id, {"x": 7})
    assert (run.complete("t").active, seen) == (["u"], [7])


def test_a_runs_copy_ends_where_it_joins_the_main_flow(run_model, seen):
    run = run_model(beside("t > join > see; u > join", user("t"), gateway("parallel", "join"), SEE))
    run.send("note", x=1).complete("u", x=2).complete("t")
    assert seen == [2]


def test_an_interrupted_run_leaves_no_copy_behind(app, run_model, sql):
    inside = "start2 > u; note > t", user("u"), boundary("note", "u", NOTE, False), user("t")
    stop = boundary("stop", "s", on("message", "stop"))
    run = run_model(model("start > s; stop > after", subprocess("s", *inside), stop, user("after")))
    assert burst(app, run).active == ["s", "t", "t", "t", "u"]
    assert (run.send("stop").active, sql("select count(*) from variable where scope > 0")) == (
        ["after"],
        [(0,)],
    )
