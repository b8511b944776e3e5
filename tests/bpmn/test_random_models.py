"""Random nestings of elements under random events. In any order, an instance ends and leaves nothing."""

import itertools
from random import Random

import pytest
from drawing import (
    boundary,
    call,
    catch,
    each,
    end,
    gateway,
    model,
    on,
    on_event,
    service,
    start,
    subprocess,
    throw,
    user,
)

from leafwork import BpmnError

MESSAGES = "m1", "m2"


class Draft:
    def __init__(self, random):
        self.random, self.numbers, self.called = random, itertools.count(), []

    def name(self, prefix="n"):
        return f"{prefix}{next(self.numbers)}"

    def event(self):
        kind = self.random.choice(["message", "signal", "timer"])
        return on(kind, "PT1H" if kind == "timer" else self.random.choice(MESSAGES))

    def scope(self, depth):
        """Gives flows and elements: a fork, some branches and a join, and perhaps an event subprocess."""
        random, first, fork, join = self.random, self.name("start"), self.name(), self.name()
        kind = random.choice(["parallel", "inclusive"])
        flows, elements = [f"{first} > {fork}"], [gateway(kind, fork), gateway("inclusive", join)]
        for _ in range(random.randint(1, 3)):
            id, more, drawn = self.branch(depth, join)
            flows += [f"{fork} >{'[true]' * (kind == 'inclusive')} {id}", *more]
            elements += drawn
        if random.random() < 0.3:
            event, task = self.name(), self.name()
            elements.append(
                on_event(
                    self.name(),
                    f"{event} > {task}",
                    start(event, self.event(), random.random() < 0.5),
                    user(task),
                )
            )
        return "; ".join(flows), *elements

    def branch(self, depth, join):
        random, id = self.random, self.name()
        if random.random() < 0.15:
            return (
                id,
                [],
                [end(id, random.choice([on("terminate"), on("error", "x"), on("escalation", "x")]))],
            )
        if random.random() < 0.2:
            return (
                id,
                [f"{id} > {join}"],
                [random.choice([catch(id, self.event()), throw(id, on("escalation", "x"))])],
            )
        loop = (
            each("=[1, 2]", "=item", random.random() < 0.5, random.choice([None, "=item = 1"]))
            if random.random() < 0.3
            else ""
        )
        flows, elements = [f"{id} > {join}"], [self.activity(id, depth, loop)]
        for definition, interrupts in (self.event(), False), (on("escalation"), False), (on("error"), True):
            if random.random() < 0.3:
                elements.append(
                    boundary(event := self.name(), id, definition, interrupts or random.random() < 0.5)
                )
                flows.append(f"{event} > {random.choice([join, self.name('end')])}")
        return id, flows, elements

    def activity(self, id, depth, loop):
        kind = self.random.choice(["user", "service", "subprocess", "call"][: 4 if depth else 2])
        if kind == "call":
            self.called.append(model(*self.scope(depth - 1), id=f"{id}-called"))
            return call(id, f"{id}-called", loop)
        if kind == "subprocess":
            return subprocess(id, *self.scope(depth - 1), loop=loop)
        return user(id, loop) if kind == "user" else service(id, loop, type="t")


@pytest.mark.parametrize("seed", range(25))
def test_a_random_model_ends_and_leaves_nothing_behind(
    app, run_model, shared_connection, caplog, monkeypatch, seed
):
    if seed % 5 == 0:  # each step then makes one move, and stores all else that is to do
        monkeypatch.setattr("leafwork.bpmn.steps.SECONDS", 0)
    random = Random(seed)

    @app.task("t")
    def sometimes_throw() -> None:
        if random.random() < 0.2:
            raise BpmnError("x")

    draft = Draft(random)
    drawn = model(*draft.scope(2), on_event("rescue", "any > end", start("any", on("error"))))
    run = run_model(drawn, *draft.called)
    for _ in range(200):
        if run.seen.instance.state == "completed":
            break
        for _ in range(random.randint(1, 3)):
            if (tasks := app.user_tasks.list()) and random.random() < 0.8:
                app.user_tasks.complete(random.choice(tasks).id)
            else:
                name = random.choice(MESSAGES)
                app.publish(name, "k", ttl=0) if random.random() < 0.5 else app.broadcast(name)
        run.wait(random.choice([0, 0, 3601]))
    assert (run.seen.instance.state, app.incidents.list(), caplog.text) == ("completed", [], "")
    for table in "wait", "event", "frame", "item", "waiting", "scheduled", "variable where scope > 0":
        assert shared_connection.execute(f"select from {app.schema}.{table}").fetchall() == [], table
