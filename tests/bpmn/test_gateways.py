import pytest
from drawing import boundary, catch, end, gateway, model, on, on_event, start, subprocess, throw, user

CHOICE = model("start > g >[n > 10] big; g >[n > 1] some; g > none", gateway("exclusive", "g", "none"))


@pytest.mark.parametrize(("n", "taken"), [(11, "big"), (2, "some"), (0, "none")])
def test_an_exclusive_gateway_takes_the_first_true_flow_or_its_default(run_model, n, taken):
    run = run_model(CHOICE, n=n)
    assert (run.path, run.result) == (f"start g {taken}", {"n": n})


def test_a_condition_that_is_not_boolean_is_an_incident_for_as_long_as_that_stands(run_model):
    run = run_model(CHOICE, n="text")
    first = run.incident
    assert first.message == "The condition `n > 10` must be true or false, but is null."
    assert run.mend().incident.id != first.id
    assert run.mend(n=5).path == "start g some"


@pytest.mark.parametrize("kind", ["exclusive", "inclusive"])
def test_a_gateway_with_no_flow_to_take_is_an_incident(run_model, kind):
    run = run_model(model("start > g >[a] x; g >[false] y", gateway(kind, "g")), a=False)
    assert run.incident.kind == "CONDITION_ERROR"
    assert run.mend(a=True).path == "start g x"


def fork(kind, flows, *elements):
    return model(flows, gateway(kind, "fork"), gateway(kind, "join"), user("a"), user("b"), *elements)


def test_a_parallel_join_waits_for_every_flow(run_model):
    run = run_model(fork("parallel", "start > fork > a > join > end; fork > b > join")).complete("b", y=2)
    assert (run.path, run.active) == ("start fork b", ["a"])
    assert (run.complete("a", x=1).path, run.result) == ("start fork b a join end", {"x": 1, "y": 2})


def test_two_tokens_on_one_flow_do_not_fire_a_parallel_join(run_model):
    run = run_model(
        fork("parallel", "start > fork > x > m > join > end; fork > y > m; fork > a > join; fork > b > a")
    )
    assert "join" not in run.path
    assert run.complete("a").complete("b").complete("a").path.split().count("end") == 2
    assert run.result == {}


INCLUSIVE = "start > fork >[x] a > join > end; fork >[y] b > join"


def test_an_inclusive_join_waits_only_for_the_branches_that_were_taken(run_model):
    assert (
        run_model(fork("inclusive", INCLUSIVE), x=True, y=False).complete("a").path == "start fork a join end"
    )
    both = run_model(fork("inclusive", INCLUSIVE), x=True, y=True).complete("a")
    assert both.path == "start fork a"
    assert (both.complete("b").path, both.result) == ("start fork a b join end", {"x": True, "y": True})


def test_an_inclusive_join_fires_when_the_other_branch_leaves_by_a_boundary_event(run_model):
    drawn = fork(
        "inclusive",
        f"{INCLUSIVE}; late > elsewhere",
        boundary("late", "b", on("timer", "PT1H")),
        user("elsewhere"),
    )
    run = run_model(drawn, x=True, y=True).complete("a").wait(3601)
    assert (run.path, run.active) == ("start fork a late join end", ["elsewhere"])


def test_an_inclusive_join_waits_for_a_token_that_can_come_by_a_link(run_model):
    links = throw("out", on("link", "l")), catch("in", on("link", "l"))
    run = run_model(
        fork("inclusive", "start > fork >[true] a > join > end; fork >[true] b > out; in > join", *links)
    )
    assert run.complete("a").path == "start fork a"
    assert (run.complete("b").path, run.result) == ("start fork a b out in join end", {})


RACE = model(
    "start > g > paid > end; g > late > end2; g > closed > end3",
    gateway("eventBased", "g"),
    catch("paid", on("message", "paid")),
    catch("late", on("timer", "P1D")),
    catch("closed", on("signal", "closed")),
)


def test_the_first_event_wins_at_an_event_based_gateway(app, run_model):
    run = run_model(RACE)
    app.publish("paid", "k", {"amount": 3})
    app.broadcast("closed")
    assert (run.wait(10**6).path, run.result) == ("start g paid end", {"amount": 3})
    assert run_model(RACE).wait(86401).path == "start g late end2"


def test_a_terminate_end_event_drops_tokens_that_wait_at_a_join(app, run_model):
    inner = subprocess(
        "sub",
        "start2 > fork > join; fork > a > join; fork > b > stop",
        *(
            gateway("parallel", "fork"),
            gateway("parallel", "join"),
            user("a"),
            user("b"),
            end("stop", on("terminate")),
        ),
    )
    run = run_model(model("start > sub > end", inner)).complete("b")
    assert (run.path, run.result, app.user_tasks.list()) == ("start start2 fork b stop sub end", {}, [])


def test_an_interruption_drops_tokens_that_wait_at_a_join(run_model):
    handler = on_event("handler", "stop > end2", start("stop", on("message", "stop")))
    run = run_model(fork("parallel", "start > fork > join > end; fork > a > join", handler)).send(
        "stop", why="x"
    )
    assert (run.path, run.result) == ("start fork stop end2 handler", {"why": "x"})
