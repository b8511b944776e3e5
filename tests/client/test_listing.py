"""Finding jobs by unique key, and what the readers say of one job."""

import json

from drawing import model, service
from sample import double, total

from leafwork import Retry
from leafwork.testing import drain

LIVE = ["waiting", "scheduled", "blocked", "ready", "running"]


def test_jobs_are_found_by_the_unique_key_that_they_were_given(app, cli):
    app.deploy(model("start > t", service("t")))
    finished = app.enqueue(double.job(0).options(unique="a:1"))
    drain(app)
    plain = app.enqueue(double.job(1).options(unique="a:1"))
    scoped = app.enqueue(double.job(2).options(unique="a:1", tenant="acme"))
    other = app.enqueue(app.job("other").options(unique="a:1"))
    instance = app.start("p", unique="a:1", tenant="acme")
    app.enqueue_many(double.job(3).options(unique=key) for key in ("1", "ba:1", "p:a:1", "a:10"))

    def found(**filter):
        return [job.id for job in app.jobs(unique="a:1", **filter).list()]

    assert found() == [instance.id, other.id, scoped.id, plain.id, finished.id]
    assert found(state=LIVE) == found()[:-1]
    assert found(state=LIVE, type="double") == [scoped.id, plain.id]
    assert found(state=LIVE, tenant="acme") == [instance.id, scoped.id]
    assert (found(state="succeeded"), found(state="running")) == ([finished.id], [])
    assert instance.detail().options["unique"] == "a:1"
    listed = cli("jobs", "--unique", "a:1", "--json", "--database-url", app.dsn, "--schema", app.schema)
    assert [job["unique"] for job in json.loads(listed.stdout)] == ["a:1"] * 5
    assert app.jobs(unique="a:1", type="double").cancel().changed == 2


def test_every_reader_says_the_same_of_a_job(app, sql):
    @app.task
    def flaky() -> int:
        raise Retry("not yet", delay=1000)

    parent = app.enqueue(total.job() << [flaky.job()])
    drain(app, ahead=0)
    app.job_types.pause("flaky")
    [child], [listed] = parent.children(), app.jobs(type="flaky").list()
    status = app.handle(child.id).status()
    assert (status.paused, "not yet" in status.error) == (True, True)
    assert {(job.paused, job.error) for job in (child, listed)} == {(True, status.error)}
    assert sql("select paused, error, attempt from jobs where id = %s", child.id) == [(True, status.error, 1)]
