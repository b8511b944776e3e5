"""A large result at the end of a chain of jobs that each return the next."""

import random

import pytest
from sample import describe, done, explode

from leafwork import ResultReleased, Tree, rollup

LARGE = random.Random(1).randbytes(50_000).hex()


@pytest.fixture
def poll(app):
    @app.task("poll")
    async def poll(left: int) -> str | Tree[str]:
        return poll.job(left - 1) if left else LARGE

    return poll


def test_it_is_written_no_more_often_for_a_long_chain(app, sql, poll):
    handle = app.enqueue(poll.job(60))
    app.work(drain=True)
    assert handle.result() == LARGE
    assert sql("select job from outcome where result is not null") == [(handle.id,)]
    assert sql("select pg_table_size('outcome')")[0][0] < 4 * len(LARGE)
    assert sql("select id, result from jobs where result is not null") == [(handle.id, LARGE)]
    with pytest.raises(ResultReleased):
        app.handle(handle.children()[0].id).result()


def test_a_finalizer_gets_it(app, poll):
    handle = app.enqueue(describe.job() << [poll.job(rounds) for rounds in range(4)])
    app.work(drain=True)
    assert handle.result() == [LARGE] * 4


def chain_before_its_last_round(app, poll):
    """The first job of a chain of four, whose last job has a paused type."""
    app.task("gate")(lambda: poll.job(0))
    app.task("second")(lambda: app.job("gate"))
    app.task("first")(lambda: app.job("second"))
    app.job_types.intern("poll")
    app.job_types.pause("poll")
    return app.job("first")


def test_a_round_shows_it_while_the_round_before_waits_for_another_child(app, poll):
    first = app.enqueue(chain_before_its_last_round(app, poll))
    app.work(drain=True)
    second = app.handle(first.children()[0].id)
    other = app.enqueue(done.job(), parent=first.id)
    other.pause()
    app.job_types.resume("poll")
    app.work(drain=True)
    assert (first.status().state, second.result(0)) == ("waiting", LARGE)

    other.cancel()
    assert (first.status().state, second.result(0)) == ("dead", LARGE)
    first.retry()
    other.resume()
    app.work(drain=True)
    assert first.result(0) == LARGE


def test_it_survives_an_abort_that_comes_while_it_is_passed_up(app, sql, poll):
    chain = chain_before_its_last_round(app, poll)
    # The step dies two levels above its last job, just as the chain's second job succeeds.
    step = done.job() << [done.job() << [explode.job(), poll.job(0)]]
    root = app.enqueue(rollup(describe.job(), [chain, step], on_failure="abort"))
    app.work(drain=True)
    first = app.handle(root.children()[0].id)
    second = app.handle(first.children()[0].id)
    sql(
        "with last as (delete from ready returning jobs) select end_jobs(array("
        "select (unnest(jobs), 'succeeded', to_json(%s::text)::text, null, null, null)::ending from last))",
        LARGE,
    )
    assert (first.status().state, second.result(0)) == ("cancelled", LARGE)
