"""Every death is logged once as an error, and reaches the on_dead hooks."""

import contextvars
import logging
import threading

import pytest
from sample import describe, done, double, explode

from leafwork import JobFailed, testing


@pytest.fixture
def heard(app):
    deaths = []
    app.on_dead(deaths.append)
    return deaths


def deaths_in(caplog):
    return [
        record
        for record in caplog.records
        if record.levelno == logging.ERROR and " is dead: " in record.message
    ]


def test_on_dead_hears_of_every_death_once_even_where_no_handler_ran(app):
    deaths = []

    @app.on_dead
    async def note(job):
        deaths.append((job.type, job.args, job.error.split(":")[0], job.root_id, job.traceback))

    app.work(drain=True)
    cancelled = app.enqueue(app.job("unserved") >> done.job())
    app.handle(cancelled.jobs[1].id).cancel()
    failed = app.enqueue(explode.job("why") >> done.job())
    app.work(drain=True)
    app.work(drain=True)
    assert sorted(deaths, key=str) == [
        ("done", {}, "ChildFailed", cancelled.id, None),
        ("done", {}, "ChildFailed", failed.id, None),
        (
            "explode",
            {"message": "why"},
            "ValueError",
            failed.id,
            app.handle(failed.jobs[1].id).status().failures[0].traceback,
        ),
    ]


def test_a_hook_that_raises_is_called_until_it_returns_and_the_others_only_once(app, heard, caplog):
    tries = []

    @app.on_dead
    def page(job):
        tries.append(job.id)
        if len(tries) < 4:
            raise SystemExit if len(tries) == 1 else ConnectionError

    handle = app.enqueue(explode.job())
    testing.drain(app)
    assert (len(tries), caplog.text.count("an on_dead hook failed")) == (2, 2)
    handle.delete()
    for _ in range(3):
        testing.drain(app, ahead=10)
    assert (tries, [job.id for job in heard]) == ([handle.id] * 4, [handle.id])


def test_a_death_is_heard_of_although_its_job_was_retried_first(app, heard):
    app.work(drain=True)
    handle = app.enqueue(double.job(1) >> done.job())
    app.handle(handle.jobs[1].id).cancel()
    handle.retry()
    app.work(drain=True)
    assert (handle.result(0), [job.id for job in heard]) == ("done", [handle.id])


def test_the_death_of_a_type_that_no_task_serves_is_heard_of(app, heard):
    instance = app.enqueue(app.process("not-deployed"))
    foreign = app.enqueue(explode.job() >> app.job("elsewhere"))
    app.work(drain=True)
    assert {(job.type, job.root_id) for job in heard} == {
        ("leafwork:process", instance.id),
        ("elsewhere", foreign.id),
        ("explode", foreign.id),
    }


def test_a_death_is_logged_once_with_its_exception_and_a_retry_as_a_warning(app, caplog):
    scope, seen = contextvars.ContextVar("scope", default=None), []
    caplog.handler.addFilter(lambda record: record.levelno < logging.WARNING or not seen.append(scope.get()))

    @app.task(max_attempts=2, backoff=0)
    def fragile() -> None:
        scope.set("inside")
        raise KeyError("gone")

    handle = app.enqueue(fragile.job() >> done.job())
    app.work(drain=True)
    app.work(drain=True)
    retry, child, parent = [record for record in caplog.records if record.levelno >= logging.WARNING]
    assert (retry.levelname, retry.job_attempt) == ("WARNING", 1)
    assert (child.levelname, child.job_id, child.job_attempt) == ("ERROR", handle.jobs[1].id, 2)
    assert (child.exc_info[0], child.exc_info[2] is not None, seen) == (
        KeyError,
        True,
        ["inside", "inside", None],
    )
    assert (parent.levelname, parent.job_id, parent.exc_info[0]) == ("ERROR", handle.id, JobFailed)


def test_many_deaths_are_each_logged_once_by_two_workers(app, serve, caplog, wait_until):
    serve(app), serve(app)
    handle = app.enqueue(describe.job() << [explode.job() >> done.job() for _ in range(300)])
    handle.result(30)
    wait_until(lambda: len(deaths_in(caplog)) >= 600)
    assert sorted(record.job_id for record in deaths_in(caplog)) == [job.id for job in handle.jobs[1:]]


@pytest.mark.parametrize("mistake", ["StopIteration", "TimeoutError"])
def test_a_hook_that_raises_stop_iteration_or_hangs_is_called_again(app, caplog, monkeypatch, mistake):
    monkeypatch.setattr("leafwork.worker.duties.deaths.HOOK_TIMEOUT", 0.5)
    calls, release = [], threading.Event()

    @app.on_dead
    def page(job):
        calls.append(job.id)
        if len(calls) == 1:
            next(iter([])) if mistake == "StopIteration" else release.wait()

    handle = app.enqueue(explode.job())
    app.work(drain=True)
    release.set()
    [failure] = [record for record in caplog.records if "an on_dead hook failed" in record.message]
    assert (calls, failure.exc_info[0].__name__) == ([handle.id] * 2, mistake)


def test_deaths_are_logged_while_a_hook_hangs(app, serve, caplog, wait_until):
    called, release = threading.Event(), threading.Event()
    app.on_dead(lambda job: called.set() or release.wait())
    app.enqueue(explode.job())
    serve(app)
    assert called.wait(30)
    parent = app.enqueue(explode.job() >> done.job())
    wait_until(lambda: parent.id in [record.job_id for record in deaths_in(caplog)])
    release.set()


def test_a_worker_that_has_drained_can_be_stopped_while_a_hook_hangs(app, sql):
    worker, release = app.worker(drain=True), threading.Event()

    @app.on_dead
    def page(job):
        release.wait(0.3)  # for the worker to find that it has drained
        worker.stop()
        release.wait()

    app.enqueue(explode.job())
    worker.run()
    release.set()
    assert sql("select tries from dead_job_outbox where for_hooks") == [(0,)]
