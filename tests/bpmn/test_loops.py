import pytest
from drawing import Running, boundary, call, each, element, model, on, script, service, subprocess, user

from leafwork import BpmnError

LOOP = each("=items", "=out")
KINDS = {
    "task": user("u", LOOP),
    "subprocess": subprocess("u", "start2 > inner", user("inner"), loop=LOOP),
    "call": call("u", "child", LOOP),
}


@pytest.mark.parametrize("kind", KINDS)
def test_outputs_are_in_input_order_whatever_order_the_items_end_in(app, run_model, kind):
    run = run_model(
        model("start > u > end", KINDS[kind]),
        model("start > c", user("c"), id="child"),
        items=["a", "b", "c"],
    )
    tasks = app.user_tasks.list()
    for task in tasks[2], tasks[0], tasks[1]:
        seen = app.user_tasks.variables(task.id)
        app.user_tasks.complete(task.id, {"out": f"{seen['item']}{seen['loopCounter']}"})
        run.wait(0)
    assert run.result == {"items": ["a", "b", "c"], "results": ["a1", "b2", "c3"]}


def test_sequential_items_run_one_at_a_time_and_see_earlier_outputs(app, run_model):
    app.task("t")(lambda item, results: {"out": item + sum(filter(None, results))})
    run = run_model(model("start > t > end", service("t", each("=[1, 2, 3]", "=out", sequential=True))))
    assert (run.path, run.result) == ("start t t t t end", {"results": [1, 3, 7]})


@pytest.mark.parametrize("reader", ["job", "expression", "called instance"])
def test_an_item_sees_the_outputs_before_it_in_a_long_collection_too(app, run_model, reader):
    app.task("t")(lambda item, results: {"out": (results[item - 2] or 0) + 1})
    loop = each("=for i in 1..500 return i", "=out", sequential=True, until="=loopCounter = 8")
    following = "=if loopCounter = 1 then 1 else results[loopCounter - 1] + 1"
    activity = {
        "job": service("t", loop),
        "expression": subprocess(
            "t", "start2 > s > j", script("s", "out", following), service("j"), loop=loop
        ),
        "called instance": call("t", "child", loop),
    }
    app.task("j")(lambda: None)
    run = run_model(model("start > t", activity[reader]), model("start > t", service("t"), id="child"))
    assert run.result["results"] == [*range(1, 9), *[None] * 492]


def test_an_empty_collection_is_passed_and_a_non_list_is_an_incident(run_model):
    run = run_model(model("start > u > end", KINDS["task"]), items=5)
    assert run.incident.message == "The input collection `items` must be a list, but is 5."
    assert (run.mend(items=[]).path, run.result) == ("start u end", {"items": [], "results": []})


def test_a_completion_condition_ends_the_other_items(app, run_model):
    loop = each(
        "=[1, 2, 3]", "=out", until="=numberOfCompletedInstances = 2 and count(results[item != null]) = 2"
    )
    run = run_model(model("start > u > end", user("u", loop))).complete("u", out="a").complete("u", out="b")
    assert (run.result, app.user_tasks.list()) == ({"results": ["a", "b", None]}, [])


@pytest.mark.parametrize("count", [2, 201])
def test_an_output_collection_that_is_overwritten_is_an_incident(app, run_model, count):
    app.task("t")(lambda item: {"out": item, **({"results": "oops"} if item == 1 else {})})
    run = run_model(
        model("start > t", service("t", each(f"=for i in 1..{count} return i", "=out", sequential=True)))
    )
    assert (
        run.mend().incident.message
        == """The output collection 'results' must be a list, but was set to "oops"."""
    )
    app.instances.set_variables(run.incident.element_key, {"results": []})
    app.incidents.resolve(run.incident.id)
    assert run.wait(0).result == {"results": list(range(1, count + 1))}


def test_an_item_keeps_its_element_through_an_incident_after_a_mapping_of_the_same_name(app, run_model):
    app.task("t")(lambda item: {"out": item})
    task = service("t", each("=[{id: 7}]", "=out"), type="=type", inputs={"item": "=item.id"})
    assert run_model(model("start > t", task)).mend(type="t").result["results"] == [7]


def test_a_completion_condition_counts_items_that_have_not_started_as_active(run_model):
    loop = each("=for i in 1..350 return i", "=item", until="=numberOfActiveInstances = 349")
    assert run_model(model("start > t", element("task", "t", loop))).result["results"] == [1] + [None] * 349


def test_outputs_outlast_a_release_that_keeps_longer_collections_current(app, run_model, monkeypatch):
    monkeypatch.setattr("leafwork.bpmn.loops.MAX_EAGER_OUTPUTS", 1)
    run = run_model(model("start > u", KINDS["task"]), items=[1, 2]).complete("u", out="a")
    monkeypatch.undo()
    assert run.complete("u", out="b").result["results"] == ["a", "b"]


def test_an_error_in_one_item_ends_them_all(app, run_model):
    @app.task("t")
    def fail_second(item: int) -> None:
        if item == 2:
            raise BpmnError("bad")

    inner = subprocess("sub", "start2 > t > u", service("t"), user("u"), loop=each("=[1, 2, 3]", "=item"))
    run = run_model(model("start > sub > end; b > end2", inner, boundary("b", "sub", on("error"))))
    assert (run.path.endswith("b end2"), run.result, app.user_tasks.list()) == (True, {}, [])


def test_a_boundary_event_ends_items_that_the_step_has_not_loaded(app, run_model, sql):
    inner = subprocess("sub", "start2 > u", user("u", each("=[1, 2]")), loop=each("=[1, 2]", "=item"))
    run = run_model(
        model("start > sub; b > after", inner, boundary("b", "sub", on("message", "stop")), user("after"))
    )
    assert run.active == ["sub"] * 2 + ["u"] * 4
    assert [task.element for task in run.send("stop").app.user_tasks.list()] == ["after"]
    assert sql("select (select count(*) from frame), (select count(*) from variable where scope > 0)") == [
        (0, 0)
    ]


def test_a_completion_condition_also_stops_items_that_have_not_started(run_model):
    loop = each("=for i in 1..350 return i", "=out", until="=out = 3")
    results = run_model(model("start > s", script("s", "out", "=item", loop))).result["results"]
    assert (results[:3], results[100:]) == ([1, 2, 3], [None] * 250)


def test_nested_loops_collect_nested_lists(run_model):
    inner = subprocess(
        "sub",
        "start2 > s",
        script("s", "out", "=item * 2", each("=item", "=out")),
        loop=each("=rows", "=results"),
        inputs={"results": "=null"},
    )
    assert run_model(model("start > sub", inner), rows=[[1, 2], [], [3]]).result["results"] == [
        [2, 4],
        [],
        [6],
    ]


@pytest.mark.parametrize(
    "activity", [service("t", LOOP), script("t", "out", "=item + 1", LOOP)], ids=["jobs", "scripts"]
)
def test_a_long_collection_is_kept_in_rows_over_many_steps(app, run_model, sql, activity):
    app.task("t")(lambda item: {"out": item + 1})
    run = run_model(model("start > t", activity), items=list(range(3500)))
    assert run.result["results"] == list(range(1, 3501))
    assert sql("select count(*) from item") == [(0,)]
    assert sql("select max(octet_length(args)) from job where parent is not null") in ([(2,)], [(None,)])


def test_called_instances_share_one_copy_of_a_large_variable(app, run_model, sql):
    app.task("t")(lambda item, items: {"out": items.index(item)})
    items = [f"{n:01000}" for n in range(20)]
    run = run_model(
        model("start > u", KINDS["call"]),
        model("start > c", call("c", "inner"), id="child"),
        model("start > t > last", service("t"), user("last"), id="inner"),
        items=items,
    )
    assert sql("select count(*) from job where octet_length(args) > 20000") == [(1,)]
    assert sql("select count(*) from variable where octet_length(value) > 20000") == [(0,)]
    for task in app.user_tasks.list():
        assert app.instances.inspect(task.instance).variables["items"] == items
        app.user_tasks.complete(task.id)
    assert run.wait(0).result == {"items": items, "results": list(range(20))}
    run.handle.delete()
    while sql("select prune(1000)") == [(True,)]:
        pass
    assert sql("select count(*) from shared_value") == [(0,)]


@pytest.mark.parametrize("size", [1, 5000], ids=["small", "shared"])
def test_a_called_instance_has_a_variable_as_it_was_at_the_call(app, run_model, size):
    old, new = "a" * size, "b" * size
    child = model("start > u > s", user("u"), script("s", "seen", "=v"), id="child")
    run = run_model(
        model("start > c > s", call("c", "child"), script("s", "after", "=v")), child, v=old, w=old
    )
    app.instances.set_variables(run.handle.id, {"v": new})
    assert run.wait(0).complete("u", w=new).result == {"v": new, "w": new, "seen": old, "after": new}


@pytest.mark.parametrize(
    "small", [{}, {"n": {"shared": {"v": "#1.1"}, "odd": "\0"}}], ids=["alone", "with others"]
)
def test_a_called_instances_job_shows_the_values_that_it_shares(app, sql, small):
    variables = {'a "b': "é\\" * 2000, "list": list(range(1000)), **small}
    events = boundary("b", "c", on("error", "x]")), boundary("t", "c", on("timer", "P1D"))
    caller = model("start > c > u", call("c", "child"), user("u"), *events)
    app.deploy(caller, model("start > end", id="child"))
    Running(app, app.start("p", variables))
    child = app.handle(app.instances.list(process="child")[0].id)
    assert child.result(0) == child.detail().result == child.detail().args["variables"] == variables
    assert sql("select args, result from jobs where id = %s", child.id) == [(child.detail().args, variables)]
