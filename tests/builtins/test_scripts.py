import shutil
from xml.sax.saxutils import escape

import pytest
from drawing import boundary, element, model, on, service, tag

NODE = pytest.mark.skipif(not shutil.which("node"), reason="Node is not installed")


def drawn(language, code, **headers):
    task = element(
        "scriptTask", "s", tag("bpmn:script", escape(code)), scriptFormat=language, headers=headers
    )
    return model("start > s > end; b > end2", task, boundary("b", "s", on("error", "no")))


def both(python, javascript):
    return pytest.mark.parametrize(
        ("language", "code"),
        [("python", python), pytest.param("javascript", javascript, marks=NODE)],
        ids=["py", "js"],
    )


ALLOWED = {"allow_scripts": True}


@both(
    "import os\nprint('noise')\n[n * 2, os.environ.get('LEAFWORK_SECRET_X')]",
    "console.log('noise'); const result = [n * 2, require('process').env.LEAFWORK_SECRET_X ?? null]; 0",
)
def test_a_script_sees_the_variables_but_not_the_workers_environment(run_model, monkeypatch, language, code):
    monkeypatch.setenv("LEAFWORK_SECRET_X", "s3")
    run = run_model(drawn(language, code, resultVariable="out"), worker=ALLOWED, n=2)
    assert (run.path, run.result) == ("start s end", {"n": 2, "out": [4, None]})


@both("raise BpmnError('no', '', {'why': 1})", "throw new BpmnError('no', '', {why: 1})")
def test_a_script_throws_a_bpmn_error(run_model, language, code):
    run = run_model(drawn(language, code), worker=ALLOWED)
    assert (run.path, run.result) == ("start b end2", {"why": 1})


@both("while True: pass", "while (true) {}")
def test_a_script_is_stopped_at_its_time_limit(run_model, language, code):
    task = service("s", type=f"leafwork:{language}", retries=1, headers={"script": code, "timeout": "PT0.3S"})
    assert (
        "ran past its limit of 0.3 seconds"
        in run_model(model("start > s", task), worker=ALLOWED).incident.message
    )


def test_a_failing_script_is_an_incident_that_names_its_line(run_model):
    run = run_model(drawn("python", "a = 1\nresult = {'b': a / n}"), worker=ALLOWED, n=0).wait(1000)
    assert "ZeroDivisionError: division by zero (line 2 of the script)" in run.incident.message
    assert run.mend(n=2).result == {"n": 2, "b": 0.5}


def test_without_permission_a_script_waits(run_model):
    assert run_model(drawn("python", "{}")).wait(1000).handle.status().counts == {"waiting": 1, "ready": 1}
