"""Nothing takes an event that came after the cause with which a call beside it ends their common scope."""

import pytest
from drawing import Running, boundary, call, catch, each, end, gateway, model, on, subprocess, user
from sending import begin, send

from leafwork.testing import drain

PAY = catch("pay", on("message", "pay"))
PAYER = model("start > pay > end", PAY, id="payer")
PASSES = model("start > u > end", user("u"), id="passes")
THROWS = model("start > u > end", user("u"), end("end", on("error", "no")), id="throws")
CAUGHT = boundary("b", "x", on("error", "no"))
FORK = gateway("parallel", "g")


def deep(process):
    """A caller in between makes the process's end take one more step to arrive."""
    return model("start > y > end", call("y", process), id="deep")


def payers(app):
    return [each.state for each in reversed(app.instances.list(process="payer"))]


def complete_and_pay(app, *files):
    """Completes the user task, and then sends the message, for which a later instance waits too."""
    app.deploy(*files, PAYER, PASSES, THROWS)
    run = Running(app, begin(app))
    Running(app, app.start("payer", {"key": "k"}))
    app.user_tasks.complete(app.user_tasks.list()[0].id)
    send(app, "message", "pay")
    drain(app, ahead=5)
    return run


def items(**settings):
    return call("x", "=item", each('=["deep", "payer"]', **settings))


BRANCHES = subprocess("x", "start2 > g > one; g > two", FORK, call("one", "deep"), call("two", "payer"))
TERMINATING = "start > g > one > end; g > two", FORK, call("one", "deep"), end("end", on("terminate"))


@pytest.mark.parametrize(
    ("drawn", "first"),
    [
        (("start > x; b > end", BRANCHES, CAUGHT), "throws"),
        (("start > x; b > end", items(), CAUGHT), "throws"),
        (("start > x", items(until="=true")), "passes"),
        ((*TERMINATING, call("two", "payer", each("=[1]"))), "passes"),
    ],
    ids=["error", "error of an item", "completion condition", "terminate"],
)
def test_a_called_instance_leaves_a_message_that_came_after_its_siblings_end(app, drawn, first):
    complete_and_pay(app, model(*drawn), deep(first))
    assert payers(app) == ["terminated", "completed"]


def test_a_branch_leaves_a_message_that_came_after_the_cause_of_a_calls_error(app):
    inner = subprocess("x", "start2 > g > one; g > pay", FORK, call("one", "deep"), PAY)
    run = complete_and_pay(app, model("start > x; b > end", inner, CAUGHT), deep("throws"))
    assert "pay" not in run.path.split()


def test_a_call_that_ends_without_its_error_only_delays_its_sibling(app):
    run = complete_and_pay(app, model("start > x; b > end", items(), CAUGHT), deep("passes"))
    assert (run.path, payers(app)) == ("start x x x", ["completed", "active"])


def test_the_first_item_to_be_done_meets_the_completion_condition(app):
    run = complete_and_pay(app, model("start > x", items(until="=true", output="=item")), deep("passes"))
    assert run.result["results"] == ["deep", None]


def test_many_items_whose_steps_are_all_late_end_in_the_order_of_their_completions(app):
    enough = each("=for n in 1..20 return n", "=item", until="=numberOfCompletedInstances = 15")
    app.deploy(model("start > x", call("x", "passes", enough)), PASSES)
    run = Running(app, begin(app))
    tasks = {app.user_tasks.variables(task.id)["item"]: task.id for task in app.user_tasks.list()}
    for item in range(20, 0, -1):
        app.user_tasks.complete(tasks[item])
    assert run.wait(60).result["results"] == [None] * 5 + list(range(6, 21))
    assert len(app.instances.list(process="passes", state="completed")) == 15
