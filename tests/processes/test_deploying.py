from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from pathlib import Path

import pytest
from drawing import element, model, script, service, user, zeebe

from leafwork import InvalidValue, JobFailed, LeafworkError, NotFound
from leafwork.bpmn import InvalidModel
from leafwork.testing import drain

ORDER = Path(__file__).parents[2] / "examples" / "order"


def version(n, *more):
    return model("start > u > s", user("u"), script("s", "version", f"={n}"), *more)


def test_the_same_content_makes_no_new_version_even_from_many_deployers(app):
    with ThreadPoolExecutor(4) as pool:
        assert {d.processes[0].version for d in pool.map(app.deploy, [version(1)] * 4)} == {1}
    assert [app.deploy(version(n)).processes[0].version for n in (2, 2, 1)] == [2, 2, 3]


def test_instances_stay_on_their_version_and_can_start_on_any(app):
    [first] = app.deploy(version(1, zeebe("versionTag", value="stable"))).processes
    handles = [app.start("p"), app.enqueue(app.process("p"))]
    app.deploy(version(2))
    handles += [
        app.start(first.key),
        app.start("p", version=1),
        app.start("p", version_tag="stable"),
        app.start("p"),
    ]
    drain(app)
    app.deploy(version(3))
    for task in app.user_tasks.list():
        app.user_tasks.complete(task.id)
    drain(app)
    assert [handle.result(0)["version"] for handle in handles] == [1, 1, 1, 1, 1, 2]


def test_models_share_the_index_of_a_job_type_and_other_names_never_do(app):
    deployment = app.deploy(
        model("start > a > b", service("a", type="send-email"), service("b", type="Send-Email")),
        model("start > a", service("a", type="send-email"), id="q"),
    )
    assert [p.job_types for p in deployment.processes] == [["send-email", "Send-Email"], ["send-email"]]
    assert [(t.name, t.index) for t in app.job_types.all() if not t.reserved] == [
        ("Send-Email", 1000),
        ("send-email", 1001),
    ]


def test_a_deployment_with_a_bad_file_deploys_nothing_and_names_every_problem(app):
    files = (
        model("start > t", service("t")),
        model("start > t", element("serviceTask", "t"), id="q"),
        ("x.form", b"{}"),
    )
    with pytest.raises(InvalidModel) as refusal:
        app.deploy(*files, "missing.dmn")
    assert [line.split(":")[0] for line in str(refusal.value).splitlines()] == [
        "q.bpmn",
        "x.form",
        "missing.dmn",
    ]
    assert app.job_types.index("t") is None
    with pytest.raises(NotFound, match="no process 'p' is deployed"):
        app.start("p")


def test_a_missing_version_is_told_from_a_missing_process_among_many(app):
    app.deploy(*(model("start > end", id=f"p{n}") for n in range(101)), model("start > end", id="zebra"))
    with pytest.raises(NotFound, match="has no version 2"):
        app.start("zebra", version=2)
    with pytest.raises(NotFound, match="Did you mean 'zebra'"):
        app.start("zebar")


def test_a_mistaken_start_is_refused_with_the_reason(app):
    app.deploy(model("start > end", id="order"))
    with pytest.raises(NotFound, match="Did you mean 'order'"):
        app.start("ordre")
    with pytest.raises(NotFound, match="has no version 2"):
        app.start("order", version=2)
    for variables in {"a": float("nan")}, {"a": Decimal("NaN")}, {"a\0": 1}, {"a": object()}, [1]:
        with pytest.raises(InvalidValue):
            app.start("order", variables)


@pytest.mark.parametrize(
    ("mistake", "advice"),
    [
        (lambda app: app.process("p").options(timeout=60), "Draw a timer event"),
        (lambda app: app.instances.list(state="complete"), "Did you mean 'completed'"),
        (lambda app: app.incidents.list(limit=-1), "limit must be an int from 0"),
        (lambda app: app.user_tasks.list(assignee="\0"), "assignee may not hold"),
        (lambda app: app.deploy(("p.bpmn", "<text/>")), "a pair of a name and bytes"),
        (lambda app: app.deploy(("f.form", b'{"id": "f", "versionTag": "\\u0000"}')), "version tag of 'f'"),
    ],
)
def test_a_mistaken_argument_is_refused_with_advice(app, mistake, advice):
    with pytest.raises(LeafworkError, match=advice):
        mistake(app)


def test_an_instance_of_a_missing_process_is_dead_until_that_is_deployed(app):
    handle = app.enqueue(app.process("p", {"a": "\0"}))
    drain(app)
    with pytest.raises(JobFailed, match="no process 'p' is deployed"):
        handle.result(0)
    app.deploy(model("start > end"))
    handle.retry()
    drain(app)
    assert handle.result(0) == {"a": "\0"}


def rule(**binding):
    called = zeebe("calledDecision", decisionId="discount", resultVariable="rate", **binding)
    return element("businessRuleTask", "r", called)


def test_a_decision_is_evaluated_by_the_app_and_by_a_task(app, run_model):
    run = run_model(model("start > r > end", rule()), total=120)
    assert run.incident.message == "No decision 'discount' is deployed."
    assert [each.id for each in app.deploy(ORDER / "discount.dmn").decisions] == ["discount"]
    assert (run.mend().path, run.result) == ("start r end", {"total": 120, "rate": 0.05})
    assert app.evaluate("discount", {"total": 1000}) == Decimal("0.1")


def test_a_decision_that_fails_is_an_incident(run_model):
    unique = (ORDER / "discount.dmn").read_bytes().replace(b"FIRST", b"UNIQUE")
    run = run_model(model("start > r", rule()), ("d.dmn", unique), total=120)
    assert run.incident.kind == "DECISION_EVALUATION_ERROR"
    assert run.mend(total=1).result == {"total": 1, "rate": 0}


@pytest.mark.parametrize("way", ["resolve", "retry"])
def test_a_decision_that_is_mended_and_deployed_again_ends_its_incident(app, run_model, way):
    unique = (ORDER / "discount.dmn").read_bytes().replace(b"FIRST", b"UNIQUE")
    run = run_model(model("start > r", rule()), ("d.dmn", unique), total=120)
    app.deploy(ORDER / "discount.dmn")
    app.incidents.resolve(run.incident.id) if way == "resolve" else run.handle.retry()
    assert run.wait(0).result["rate"] == 0.05


@pytest.mark.parametrize(("binding", "rate"), [("latest", 0.03), ("deployment", 0.02), ("versionTag", 0.01)])
def test_a_binding_chooses_the_decisions_version(app, run_model, binding, rate):
    def version(rate, tag="new"):
        tagged = f'<extensionElements><versionTag value="{tag}"/></extensionElements><decisionTable'
        text = (ORDER / "discount.dmn").read_text().replace("0.05", rate).replace("<decisionTable", tagged)
        return "d.dmn", text.encode()

    app.deploy(version("0.01", "old"))
    caller = model("start > u > r", user("u"), rule(bindingType=binding, versionTag="old"))
    run = run_model(caller, version("0.02"), total=120)
    app.deploy(version("0.03"))
    assert run.complete("u").result["rate"] == rate


def test_a_process_is_not_deployed_without_what_it_binds_to_its_deployment(app):
    app.deploy(ORDER / "discount.dmn")
    with pytest.raises(InvalidModel, match="decision 'discount' is bound to the deployment"):
        app.deploy(model("start > r", rule(bindingType="deployment")))
