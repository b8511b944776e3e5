"""What is done to the jobs of an instance, from outside it."""

import asyncio

import pytest
from drawing import call, catch, model, on, service, user

from leafwork import ActionRefused
from leafwork.gateway import Gateway
from leafwork.gateway.tokens import Token

CHILD = model("start > u", user("u"), id="child")


def job_of(run, sql):
    [(id,)] = sql("select id from jobs where parent_id = %s and finished_at is null", run.handle.id)
    return run.app.handle(id)


@pytest.mark.parametrize(
    "waits",
    [service("x"), user("x"), catch("x", on("timer", "P1D")), call("x", "child")],
    ids=["task", "user task", "timer", "call"],
)
def test_a_cancelled_job_is_an_incident_after_which_its_element_waits_again(app, run_model, sql, waits):
    run = run_model(model("start > x > end", waits), CHILD)
    job = job_of(run, sql)
    job.cancel()
    assert (run.wait(0).incident.element, run.incident.message) == ("x", "Cancelled: on request")
    with pytest.raises(ActionRefused, match="only as a whole"):
        job.delete()
    assert (run.mend(n=1).active, app.incidents.list()) == (["x"], [])
    assert job_of(run, sql).status().state in ("ready", "waiting", "scheduled")


def test_a_failed_jobs_variables_reach_its_next_attempt_without_a_step(app, run_model, sql):
    run = run_model(model("start > t", service("t")))
    job = job_of(run, sql)
    app.job_types.pause("leafwork:process")
    asyncio.run(Gateway(app).reports.fail_task(Token(None, job.id), "no", 1, 0, {"page": "\0 2"}))
    app.task("t")(lambda page: {"reached": page})
    run.wait(0)
    app.job_types.resume("leafwork:process")
    assert run.wait(0).result == {"reached": "\0 2"}
    assert sql("select count(*) from variable where scope > 0") == [(0,)]
