import asyncio
import contextvars
import functools
import threading
import time
from datetime import timedelta

import pytest
from sample import double, nap, total, triple

from leafwork import ConfigurationError, JobFailed, Permanent, Results, current
from leafwork.worker.claiming import claimer
from leafwork.worker.claiming.prefetch import MAX_CLAIM


def test_every_job_of_a_mixed_backlog_runs_exactly_once(app, serve):
    seen = []

    @app.task
    async def on_loop(n: int) -> None:
        seen.append(n)

    @app.task
    def on_thread(n: int) -> None:
        seen.append(n)

    app.enqueue_many((on_loop if n % 7 < 3 else on_thread).job(n) for n in range(20_000))
    serve(app)
    app.work(drain=True)
    assert sorted(seen) == list(range(20_000))


def test_async_handlers_run_on_the_loop_and_sync_ones_on_threads_up_to_the_concurrency(app):
    running, most, threads = set(), [], {}
    together = threading.Barrier(4, timeout=20)

    @app.task
    def blocking() -> None:
        running.add(current().id)
        most.append(len(running))
        together.wait()
        running.remove(current().id)
        threads["sync"] = threading.current_thread()

    @app.task
    async def awaiting() -> None:
        threads["async"] = threading.current_thread()

    app.enqueue_many([*[blocking.job()] * 20, awaiting.job()])
    app.work(drain=True, concurrency=4)
    assert (max(most), len(most)) == (4, 20)
    assert threads["async"] is threading.current_thread() is not threads["sync"]


def test_an_async_handler_under_a_plain_decorator_is_awaited(app):
    def logged(function):
        return functools.wraps(function)(lambda **args: function(**args))

    @app.task
    @logged
    async def wrapped(n: int) -> int:
        await asyncio.sleep(0)
        return n + current().attempt

    handle = app.enqueue(wrapped.job(1))
    app.work(drain=True)
    assert handle.result() == 2


def test_context_variables_do_not_leak_from_one_job_to_the_next(app):
    user = contextvars.ContextVar("user", default="nobody")

    @app.task
    def swap() -> str:
        before = user.get()
        user.set("somebody")
        return before

    @app.task
    async def aswap() -> str:
        return swap()

    handles = app.enqueue_many([swap.job(), aswap.job()] * 100)
    app.work(drain=True, concurrency=1)
    assert {handle.result() for handle in handles} == {"nobody"}


def test_priority_decides_across_types_and_then_age(app):
    order = []
    app.task("a")(lambda label: order.append(label))
    urgent = app.task("b", priority=5)(lambda label: order.append(label))
    app.work(drain=True)
    app.enqueue_many(
        [
            app.job("a", label="last").options(priority=-1),
            app.job("a", label="old"),
            app.job("a", label="young"),
            app.job("b", label="by its task"),
            urgent.job("first").options(priority=9),
            (app.job("a", label="parent").options(priority=3) << [app.job("a", label="inherited")]),
        ]
    )
    app.work(drain=True, concurrency=1)
    order.remove("parent")
    assert order == ["first", "by its task", "inherited", "old", "young", "last"]


def test_grown_and_added_children_inherit_priority_too(app, sql):
    app.task("grow")(lambda: total.job() << [double.job(1), double.job(1).options(priority=2)])
    handle = app.enqueue(total.job().options(priority=7) << [app.job("grow")])
    app.enqueue(double.job(1), parent=handle.id)
    app.work(drain=True)
    assert sql("select priority from job order by id") == [(7,)] * 5 + [(2,)]


def test_a_type_with_a_long_backlog_does_not_starve_another(app):
    order = []
    app.task("many")(lambda: order.append("many"))
    app.task("few")(lambda: order.append("few"))
    app.enqueue_many([*[app.job("many")] * 3 * MAX_CLAIM, app.job("few")])
    app.work(drain=True, concurrency=1)
    assert order.index("few") <= MAX_CLAIM  # the first claim is of one job, and the second has both types


def test_a_delayed_job_does_not_start_early(app, sql):
    @app.finalizer
    def when(_: Results[int]) -> float:
        return current().scheduled_for.timestamp()

    [(now,)] = sql("select clock()")
    due = now + timedelta(seconds=0.3)
    soon = app.enqueue(
        when.job().options(run_at=due) << [double.job(1).options(delay=timedelta(seconds=0.1))]
    )
    distant = app.enqueue(double.job(1).options(delay=60))
    app.work(drain=True)
    assert soon.result() == due.timestamp()
    assert sql("select count(*) from outcome, job where id = job and finished_at >= run_at") == [(2,)]
    assert distant.status().state == "scheduled"


def test_an_idle_worker_is_woken_by_a_notice_and_by_a_due_time(app, serve, monkeypatch):
    monkeypatch.setattr(claimer, "LONGEST_POLL", 1000)
    serve(app)
    for delay in None, None, 0.1:
        time.sleep(0.1)
        assert app.enqueue(double.job(1).options(delay=delay)).result(20) == 2


def test_a_failed_job_is_retried_until_it_succeeds_or_has_no_attempt_left(app, sql):
    @app.task(max_attempts=3, backoff=0.01)
    def flaky(needs: int) -> int:
        if current().attempt < needs:
            raise OSError(f"attempt {current().attempt}")
        return current().attempt

    good, bad, patient = app.enqueue_many([flaky.job(3), flaky.job(4), flaky.job(4).options(max_attempts=4)])
    app.work(drain=True)
    assert (good.result(), good.status().attempt, good.status().error, patient.result()) == (3, 3, None, 4)
    with pytest.raises(JobFailed, match="OSError: attempt 3") as failure:
        bad.result()
    assert failure.value.error == bad.status().error == "OSError: attempt 3"


def test_backoff_doubles_with_jitter_up_to_an_hour(app, sql):
    @app.task(backoff=100)
    def failing() -> None:
        raise OSError

    handles = app.enqueue_many([failing.job()] * 50)
    app.work(drain=True)
    delays = [
        d.total_seconds() for [d] in sql("select run_at - failed_at from job, failure where job = job.id")
    ]
    assert 75 <= min(delays) < 100 < max(delays) <= 125
    assert (handles[0].status().state, handles[0].status().error) == ("scheduled", "OSError")
    assert 300 <= failing.retry_delay(3) <= 500
    assert 2700 <= failing.retry_delay(5000) <= 4500


@pytest.mark.parametrize("error", [SystemExit(3), asyncio.CancelledError(), StopIteration(), Permanent("no")])
def test_whatever_a_handler_raises_fails_only_its_job(app, error):
    @app.task(max_attempts=2, backoff=lambda attempt: 0)
    def on_thread() -> None:
        raise error

    @app.task(max_attempts=2, backoff=0)
    async def on_loop() -> None:
        raise error

    *failing, neighbour = app.enqueue_many([on_thread.job(), on_loop.job(), double.job(1)])
    app.work(drain=True)
    attempts = 1 if isinstance(error, Permanent) else 2
    assert [(h.status().state, h.status().attempt) for h in failing] == [("dead", attempts)] * 2
    assert neighbour.result() == 2


def test_a_report_that_the_database_refuses_fails_only_its_job(app, sql):
    sql("alter table outcome add check (result <> '26')")
    handles = app.enqueue_many(double.job(n).options(max_attempts=1) for n in range(30))
    app.work(drain=True)
    assert [n for n, handle in enumerate(handles) if handle.status().state != "succeeded"] == [13]
    assert "check constraint" in handles[13].status().error


def test_drain_waits_for_what_its_jobs_wait_for_but_not_for_other_work(app, serve):
    handle = app.enqueue(total.job() << [total.job() << [nap.job(0.3)]])
    other = app.enqueue(triple.job(1))
    serve(app, types=["nap"])
    app.work(drain=True, types=["total"])
    assert (handle.result(0), other.status().state) == (1, "ready")


def test_a_blocked_event_loop_does_not_lose_the_lease(app, serve, new_app):
    runs = []

    @app.task
    async def rude() -> None:
        runs.append(1)
        time.sleep(1.6)  # noqa: ASYNC251

    app.enqueue(rude.job())
    serve(app, types=["double"], lease=1)
    app.work(drain=True, lease=1)
    assert runs == [1]


def test_slow_jobs_behind_quick_ones_are_not_hoarded(app, serve, sql, wait_until):
    release = threading.Event()
    app.task("mixed")(lambda slow: slow and release.wait(30))
    app.enqueue_many(app.job("mixed", slow=n >= 3000) for n in range(3050))
    serve(app, concurrency=2)
    wait_until(lambda: sql("select count(*) from outcome") == [(3000,)])
    wait_until(lambda: sql("select count(*) from job_status where state = 'running'") == [(2,)])
    release.set()


def test_cancelling_awork_lets_running_jobs_finish_and_leaves_the_rest(app, sql):
    async def main():
        started = asyncio.Event()

        @app.task
        async def slow() -> int:
            started.set()
            await asyncio.sleep(0.1)
            return 1

        handles = await app.aenqueue_many([slow.job()] * 2)
        worker = asyncio.create_task(app.awork(concurrency=1))
        await started.wait()
        worker.cancel()
        with pytest.raises(asyncio.CancelledError):
            await worker
        return [handle.status().state for handle in handles]

    assert asyncio.run(main()) == ["succeeded", "ready"]
    assert sql("select from worker union all select from lease") == []


def test_a_signal_stops_work_gracefully_and_then_has_its_usual_effect(app, spawn, wait_until):
    handle = app.enqueue(nap.job(0.5))
    code = "import sys, sample; sample.app.configure(*sys.argv[1:]); sample.app.work(); print('went on')"
    process = spawn("-c", code, app.dsn, app.schema)
    wait_until(lambda: handle.status().state == "running")
    process.terminate()
    assert (process.wait(20), handle.result(0)) == (-15, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"types": ["duble"]}, "Did you mean 'double'"),
        ({"queues": "default"}, "a list of names"),
        ({"concurency": 1}, "Did you mean 'concurrency'"),
        ({"concurrency": 0}, "from 1"),
    ],
)
def test_a_mistaken_worker_option_is_refused(app, options, message):
    with pytest.raises(ConfigurationError, match=message):
        app.work(**options)
