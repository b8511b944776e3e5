"""Messages and signals that are sent before a worker has acted on a start or a completion."""

import psycopg
import pytest
from drawing import (
    Running,
    boundary,
    call,
    catch,
    element,
    gateway,
    model,
    on,
    script,
    start,
    throw,
    user,
)
from sending import DECISION, DISCOUNT, KINDS, begin, send

from leafwork import LeafworkError
from leafwork.testing import drain


def complete(app):
    [task] = app.user_tasks.list()
    app.user_tasks.complete(task.id)


@KINDS
@pytest.mark.parametrize(
    "before",
    [element("task", "x"), DECISION, call("x", "empty"), throw("x", on("signal", "other"))],
    ids=["task", "decision", "call", "thrown signal"],
)
@pytest.mark.parametrize("called", [False, True])
def test_what_is_sent_after_a_start_arrives_and_what_was_sent_before_does_not(app, kind, before, called):
    waits = catch("c", on(kind, "go"))
    drawn = model("start > x > c", before, call("c", "child") if called else waits)
    app.deploy(drawn, model("start > c", waits, id="child"), model("start > end", id="empty"), DISCOUNT)
    send(app, kind, n="early")
    handle = begin(app)
    send(app, kind, n="in time")
    late = begin(app)
    assert Running(app, handle).result["n"] == "in time"
    assert Running(app, late).active == ["c"]


@KINDS
@pytest.mark.parametrize("called", [False, True])
def test_what_is_sent_after_a_completion_arrives_and_what_was_sent_before_does_not(
    app, run_model, kind, called
):
    drawn = model("start > u > c", call("u", "child") if called else user("u"), catch("c", on(kind, "go")))
    run = run_model(drawn, model("start > u", user("u"), id="child")).wait(100)
    send(app, kind, n="early")
    complete(app)
    send(app, kind, n="in time")
    assert run.wait(0).result == {"n": "in time"}


@KINDS
def test_a_wait_that_a_completion_has_ended_does_not_swallow_what_the_next_is_for(app, run_model, kind):
    events = boundary("b", "u", on(kind, "go")), catch("c", on(kind, "go"))
    run = run_model(model("start > u > c; b > end", user("u"), *events))
    complete(app)
    send(app, kind)
    assert run.wait(0).path == "start u c"


@KINDS
@pytest.mark.parametrize("shape", ["loop", "boundary"])
def test_several_in_a_row_each_arrive_once_and_in_order(app, kind, shape):
    note = script("note", "seen", "=append(seen, n)")
    if shape == "loop":
        app.deploy(model("start > c > note > c", catch("c", on(kind, "go")), note))
    else:
        app.deploy(model("start > u; b > note", user("u"), boundary("b", "u", on(kind, "go"), False), note))
    handle = begin(app)
    for n in range(5):
        send(app, kind, n=n)
    assert Running(app, handle).seen.variables["seen"] == list(range(5))


def test_a_signal_whose_transaction_is_open_as_the_wait_opens_arrives_once(app):
    note = script("note", "seen", "=append(seen, n)")
    app.deploy(model("start > u; b > note", user("u"), boundary("b", "u", on("signal", "go"), False), note))
    handle = begin(app)
    with psycopg.connect(app.dsn) as conn:
        app.broadcast("go", {"n": 1}, conn)
        run = Running(app, handle)
        app.broadcast("go", {"n": 2}, conn)
    assert sorted(run.wait(1).seen.variables["seen"]) == [1, 2]


def test_the_first_to_be_sent_wins_at_a_gateway(app):
    events = [catch(name, on("message", name)) for name in "ab"]
    app.deploy(model("start > g > a; g > b", gateway("eventBased", "g"), *events))
    handle = begin(app)
    send(app, "message", "b"), send(app, "message", "a")
    assert Running(app, handle).path == "start g b"


def test_an_instance_does_not_catch_the_signal_that_it_has_just_thrown(run_model):
    run = run_model(model("start > t > c", throw("t", on("signal", "go")), catch("c", on("signal", "go"))))
    assert run.active == ["c"]


THROWER = model("start > u > t", user("u"), throw("t", on("signal", "go")))


@pytest.mark.parametrize(("listens_first", "active"), [(True, []), (False, ["c"])])
def test_a_thrown_signal_reaches_only_who_listened_at_its_cause(app, run_model, listens_first, active):
    run_model(THROWER, model("start > c", catch("c", on("signal", "go")), id="q"))
    if not listens_first:
        complete(app)
    listener = app.start("q")
    if listens_first:
        complete(app)
    assert Running(app, listener).active == active


@pytest.mark.parametrize(("deployed_first", "states"), [(True, ["completed"]), (False, [])])
def test_a_thrown_signal_starts_instances_as_of_its_cause(app, run_model, deployed_first, states):
    events = start("first", on("signal", "go")), catch("c", on("signal", "next"))
    started = model("first > c", *events, id="q")
    run_model(THROWER, *[started] * deployed_first)
    complete(app)
    app.deploy(started)
    app.broadcast("next")
    drain(app)
    assert [each.state for each in app.instances.list(process="q")] == states


def test_a_message_starts_the_next_instance_once_the_last_task_of_the_first_is_completed(app):
    app.deploy(model("first > u", start("first", on("message", "go")), user("u")))
    send(app, "message", n=1)
    drain(app)
    send(app, "message", n=2)
    complete(app)
    send(app, "message", n=3)
    drain(app)
    assert [app.user_tasks.variables(task.id) for task in app.user_tasks.list()] == [{"n": 3}]


def test_a_message_for_a_called_instance_that_is_being_interrupted_goes_to_the_next_wait(app, run_model):
    waits = catch("c", on("message", "go"))
    drawn = model(
        "start > first; b > again",
        call("first", "child"),
        call("again", "child"),
        boundary("b", "first", on("message", "stop")),
    )
    run = run_model(drawn, model("start > c", waits, id="child"))
    [child] = app.instances.list(process="child")
    app.handle(child.id).pause()
    send(app, "message", "stop"), send(app, "message", n=1)
    assert run.wait(0).result == {"n": 1}


@pytest.mark.parametrize("held_by", ["delay", "child", "group"])
def test_an_instance_that_is_yet_to_start_gets_no_signal(app, held_by):
    app.deploy(model("start > c", catch("c", on("signal", "go"))))
    job = app.process("p")
    first = app.tasks["double"].job(1).options(group="g")
    held = {
        "delay": [job.options(delay=10)],
        "child": [first >> job],
        "group": [first, job.options(group="g")],
    }
    handle = app.enqueue_many(held[held_by])[-1]
    app.broadcast("go")
    assert Running(app, handle).wait(11).active == ["c"]


@KINDS
@pytest.mark.parametrize("behind_another", [False, True])
def test_an_instance_in_a_group_gets_what_is_sent_once_its_turn_has_come(app, kind, behind_another):
    app.deploy(model("start > c", catch("c", on(kind, "go"))))
    first = behind_another and app.enqueue(app.job("unserved").options(group="g"))
    if first:
        drain(app, ahead=0)
    handle = begin(app, group="g")
    if first:
        send(app, kind, n="early")
        first.cancel()
    send(app, kind, n="in time")
    assert Running(app, handle).result["n"] == "in time"


@KINDS
def test_pruning_spares_what_a_step_to_come_is_in_time_for(app, sql, kind):
    app.deploy(model("start > c", catch("c", on(kind, "go"))))
    send(app, kind, n="early")
    sql("update message set sent_at = sent_at - interval '1h', expires_at = expires_at - interval '1h'")
    handle = begin(app)
    send(app, kind, n="in time")
    sql("update message set sent_at = sent_at - interval '1 day', expires_at = expires_at - interval '1 day'")
    sql("update job set created_at = created_at - interval '1 day', run_at = run_at - interval '1 day'")
    sql("select prune(100)")
    assert sql("select count(*) from message") == [(1,)]
    assert Running(app, handle).result["n"] == "in time"
    sql("select prune(100)")
    assert sql("select (select count(*) from message), (select count(*) from message_use)") == [(0, 0)]


@pytest.mark.parametrize("level", ["repeatable read", "serializable"])
def test_an_old_snapshot_starts_an_instance_and_is_refused_whatever_it_could_lose(app, run_model, level):
    run = run_model(model("start > u; start > c", user("u"), catch("c", on("message", "go"))))
    [task] = app.user_tasks.list()
    actions = [
        lambda conn: app.publish("go", "k", ttl=0, conn=conn),
        lambda conn: app.broadcast("go", conn=conn),
        lambda conn: app.user_tasks.complete(task.id, conn=conn),
        lambda conn: app.instances.set_variables(run.handle.id, {"n": 1}, conn),
    ]
    with psycopg.connect(app.dsn) as conn:
        for action in actions:
            conn.execute(f"set transaction isolation level {level}")
            with pytest.raises(LeafworkError, match=f"READ COMMITTED.*{level.upper()}"):
                action(conn)
            conn.rollback()
        conn.execute(f"set transaction isolation level {level}")
        started = begin(app, conn=conn)
    assert Running(app, started).active == run.active == ["c", "u"]
