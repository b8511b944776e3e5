import asyncio
import threading
import time

import pytest
from sample import describe, double, explode, total

from leafwork import ConfigurationError, InvalidValue, Permanent, current


def test_items_are_gathered_up_to_the_size_and_each_job_gets_its_own_result(app):
    sizes = []

    @app.batch("square", size=100, wait=0.05)
    def square(items: list[int]) -> list[int]:
        sizes.append(len(items))
        return [n * n for n in items]

    handle = app.enqueue(total.job() << map(square.job, range(1050)))
    app.work(drain=True, concurrency=1)
    assert (handle.result(), sizes) == (sum(n * n for n in range(1050)), [100] * 10 + [50])
    with pytest.raises(InvalidValue, match=r"Expected `int`, got `str` - at `\$.item`"):
        square.job("1")


def test_items_that_trickle_in_share_a_batch_while_it_waits(app, serve, wait_until):
    @app.batch(size=3, wait=60)
    async def together(items: list[str]) -> list[str]:
        return ["".join(items)] * len(items)

    serve(app)
    handles = []
    for item in "abc":
        handles.append(app.enqueue(together.job(item)))
        wait_until(lambda: handles[-1].status().state != "ready")
    assert [handle.result(30) for handle in handles] == ["abc"] * 3


def test_an_exception_fails_its_own_item_and_a_raised_one_the_whole_batch(app):
    calls = []

    @app.batch(wait=0, backoff=0, max_attempts=3)
    async def check(items: list[int]) -> list[int | Exception]:
        calls.append(items)
        if len(calls) == 1:
            raise OSError
        return [
            Permanent("odd") if n == 1 else ValueError("later") if n == 2 and len(calls) == 2 else n
            for n in items
        ]

    unfit, guarded = app.job("check", item="x"), app.job("check", item=9) << [explode.job()]
    handle = app.enqueue(describe.job() << [*map(check.job, range(3)), unfit, guarded])
    app.work(drain=True)
    assert handle.result()[:3] == ["0", "dead: Permanent: odd", "2"]
    assert ["$.item" in handle.result()[3], "ChildFailed" in handle.result()[4]] == [True, True]
    assert calls == [[0, 1, 2], [0, 1, 2], [2]]


def test_a_wrong_number_of_results_is_dead_at_once_and_none_stands_for_all(app):
    short = app.batch("short", wait=0)(lambda items: items[1:])
    silent = app.batch("silent", wait=0)(lambda items: None)
    handles = app.enqueue_many(task.job(n) for task in (short, silent) for n in range(2))
    app.work(drain=True)
    assert "one result for each of its 2 items, not 1 results" in handles[0].status().error
    assert [h.status().state for h in handles] == ["dead", "dead", "succeeded", "succeeded"]
    with pytest.raises(ConfigurationError, match="one parameter"):
        app.batch("two")(lambda items, more: None)


def test_a_cancelled_item_does_not_stop_the_others_and_a_timeout_fails_them_all(app, serve):
    started, release = threading.Event(), threading.Event()

    @app.batch(size=2)
    def slow(items: list[int]) -> list[int]:
        started.set()
        release.wait(30)
        return items

    @app.batch(size=2, timeout=0.05, max_attempts=1)
    async def endless(items: list[int]) -> None:
        await asyncio.sleep(100)

    handle = app.enqueue(describe.job() << [slow.job(1), slow.job(2), endless.job(1), endless.job(2)])
    serve(app)
    assert started.wait(30)
    app.handle(handle.jobs[1].id).cancel()
    release.set()
    assert [line[:18] for line in handle.result(30)] == [
        "cancelled: Cancell",
        "2",
        *["dead: TimeoutError"] * 2,
    ]


def test_batches_keep_to_groups_and_commit_with_their_transaction(app, sql):
    sql("create table written (items integer[])")

    @app.batch(wait=0)
    def write(items: list[int]) -> None:
        current().connection().execute(f"insert into {app.schema}.written values (%s)", [items])

    app.enqueue_many(write.job(n).options(group=str(n % 2)) for n in range(6))
    app.work(drain=True)
    assert sql("select items from written") == [([0, 1],), ([2, 3],), ([4, 5],)]


def test_a_batch_that_waits_to_fill_does_not_starve_behind_slow_jobs(app):
    order = []

    @app.batch(priority=1)
    def urgent(items: list[int]) -> list[int] | None:
        order.append("batch")
        return items

    app.task("slow")(lambda: order.append(time.sleep(0.3)))
    handle, *_ = app.enqueue_many([urgent.job(1), app.job("slow"), app.job("slow")])
    app.work(drain=True, concurrency=1)
    assert (order, handle.result()) == (["batch", None, None], 1)


@pytest.mark.parametrize("cancelled", [[0], [0, 1], [0, 1, 2]])
def test_what_a_batch_enqueues_commits_once_if_any_of_its_jobs_succeeds(app, cancelled):
    @app.batch(size=3, wait=30)
    def notify(items: list[int]) -> None:
        for item in items:
            current().enqueue(double.job(item))
        for position in cancelled:
            handles[position].cancel()

    handles = app.enqueue_many(notify.job(n) for n in range(3))
    app.work(drain=True)
    assert len(app.jobs(type="double", state="succeeded").list()) == (3 if len(cancelled) < 3 else 0)


def test_a_batch_too_large_for_one_report_enqueues_once(app):
    @app.batch(size=2500, wait=30)
    async def notify(items: list[int]) -> list[int | Exception]:
        current().enqueue(double.job(len(items)))
        return [Permanent("the first fails"), *items[1:]]

    app.enqueue_many(notify.job(n) for n in range(2500))
    app.work(drain=True)
    assert [app.handle(job.id).result(0) for job in app.jobs(type="double").list()] == [5000]


def test_no_job_of_a_batch_succeeds_if_what_it_enqueues_is_refused(app):
    @app.batch(size=3, wait=30)
    def notify(items: list[int]) -> None:
        current().enqueue(taken.options(on_duplicate="error"))

    app.enqueue(taken := double.job(1).options(unique="k", delay=3600))
    handles = app.enqueue_many(notify.job(n) for n in range(3))
    app.work(drain=True)
    assert {(h.status().state, h.status().error.split(":")[0]) for h in handles} == {("dead", "DuplicateJob")}


def test_a_batchs_writes_for_a_cancelled_item_do_not_commit(app, sql):
    sql("create table paid (item integer)")

    @app.batch(size=3, wait=0.2)
    def pay(items: list[int]) -> None:
        current().connection().execute(f"insert into {app.schema}.paid select unnest(%s::integer[])", [items])
        if handles[1].cancel():
            time.sleep(0.3)  # for the worker to hear of it

    handles = app.enqueue_many(pay.job(n) for n in range(3))
    app.work(drain=True)
    assert sql("select item from paid order by 1") == [(0,), (2,)]
