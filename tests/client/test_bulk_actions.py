"""Actions on more jobs than one batch holds, with a worker running."""

import asyncio

import psycopg
import pytest
from sample import done, double, explode

from leafwork import ConfigurationError, Results, Tree, rollup
from leafwork.testing import drain

MANY = 1200  # more than one batch


@pytest.fixture
def started(app):
    """The arguments with which the tasks `note` and `gather` have started."""
    seen = []

    @app.task
    async def note(n: int = 0) -> None:
        seen.append(n)

    @app.finalizer
    async def gather(children: Results[object]) -> None:
        seen.append([child.state for child in children])

    return seen


@pytest.fixture
def working(app, started, serve):
    """Starts a worker. Gives a function that returns once it has got to whatever was ready."""
    serve(app)

    def catch_up():
        app.enqueue(done.job().options(priority=-100)).result(30)

    catch_up()
    return catch_up


def doomed(job, **options):
    return job.options(tenant="doomed", **options)


def filler(app, count=MANY):
    app.enqueue_many(doomed(app.job("unserved")) for _ in range(count))


def cancel_plainly(app):
    return app.jobs(tenant="doomed").cancel()


def cancel_async(app):
    return asyncio.run(app.jobs(tenant="doomed").acancel())


def cancel_on_a_connection(app):
    with psycopg.connect(app.dsn, autocommit=True) as conn:
        return app.jobs(tenant="doomed").cancel(conn)


@pytest.mark.parametrize("cancel", [cancel_plainly, cancel_async, cancel_on_a_connection])
def test_no_parent_starts_because_its_far_child_was_cancelled(app, started, working, cancel):
    parent = app.enqueue(doomed(app.tasks["gather"].job()) << [app.job("unserved")])
    filler(app)
    grown = app.enqueue(doomed(app.tasks["gather"].job()) << [app.job("unserved")] * (2 * MANY))
    app.enqueue(app.job("unserved"), parent=parent.id)
    app.handle(parent.jobs[1].id).cancel()
    effect = cancel(app)
    working()
    assert (started, effect.changed) == ([], 3 * MANY + 3)
    assert (parent.status().counts, grown.status().state) == ({"cancelled": 3}, "cancelled")


@pytest.mark.parametrize("head_is", ["older", "newer"])
def test_the_next_of_a_group_does_not_start_because_its_head_was_cancelled(app, started, working, head_is):
    head, follower = doomed(app.job("unserved"), group="g"), doomed(app.job("note"), group="g")
    if head_is == "older":
        app.enqueue(head)
        filler(app, 3 * MANY)
        app.enqueue(follower)
    else:
        late = app.enqueue(doomed(app.tasks["gather"].job(), group="g") << [app.job("unserved")])
        filler(app, 3 * MANY)
        app.enqueue(head)
        app.handle(late.jobs[1].id).cancel()  # the parent joins the group behind the head
    working()
    assert len(app.jobs(state="blocked").list()) == 1
    cancel_plainly(app)
    working()
    assert (started, app.jobs(state=["blocked", "ready"]).list()) == ([], [])


@pytest.mark.parametrize("limit", [{"concurrency": 1}, {"concurrency_per_key": 1}])
def test_no_match_takes_the_place_of_a_cancelled_running_job(app, serve, wait_until, limit):
    seen = []

    @app.task(**limit)
    async def linger(n: int) -> None:
        seen.append(n)
        await asyncio.sleep(100)

    key = {"limit_key": "k"} if "concurrency_per_key" in limit else {}
    app.enqueue(doomed(linger.job(0), **key))
    filler(app, 2 * MANY)
    app.enqueue(doomed(linger.job(1), priority=5, **key))
    filler(app)
    serve(app)
    wait_until(lambda: seen)
    assert cancel_plainly(app).changed == 3 * MANY + 2
    app.enqueue(linger.job(2).options(**key))
    wait_until(lambda: 2 in seen)
    assert seen == [1, 2]


def test_no_match_takes_the_workers_slot_of_a_cancelled_one(app, serve, wait_until):
    seen = []

    @app.task
    async def linger(n: int) -> None:
        if n >= 0:
            seen.append(n)
            await asyncio.sleep(100)

    # After quick jobs, the worker may have claimed ahead of its slots.
    app.enqueue_many([*[linger.job(-1)] * 300, *[doomed(linger.job(0))] * (2 * MANY)])
    serve(app, concurrency=4)
    wait_until(lambda: len(seen) == 4)
    cancel_plainly(app)
    app.enqueue(linger.job(1))
    wait_until(lambda: 1 in seen)
    assert seen == [0, 0, 0, 0, 1]


def test_a_follow_up_does_not_start_because_the_job_before_it_was_cancelled(app, serve, wait_until):
    seen = []

    @app.task
    async def refresh(n: int) -> Tree[None]:
        seen.append(n)
        return app.job("unserved")

    serve(app)
    holder = app.enqueue(doomed(refresh.job(1), unique="k"))
    wait_until(lambda: holder.status().state == "waiting")
    filler(app, 3 * MANY)
    follow_up = app.enqueue(doomed(refresh.job(2), unique="k"))
    assert [job.id for job in app.jobs(unique="k", state=["waiting", "blocked"]).list()] == [
        follow_up.id,
        holder.id,
    ]
    assert cancel_plainly(app).changed == 3 * MANY + 3
    app.enqueue(refresh.job(3).options(unique="k", tenant="doomed"))
    wait_until(lambda: 3 in seen)
    assert seen == [1, 3]


def test_a_pause_frees_a_limit_key_only_together_with_the_matches_that_wait_for_it(app, sql):
    first = app.enqueue(doomed(app.job("unserved"), limit_key="k"))
    filler(app, 3 * MANY)
    last = app.enqueue(doomed(app.job("unserved"), limit_key="k"))
    assert app.jobs(tenant="doomed").pause().changed == 3 * MANY + 2
    transactions = sql("select xmin::text from held where job = any(%s)", [first.id, last.id])
    assert transactions[0] == transactions[1]


def test_a_parent_waits_for_all_its_retried_children(app, started, serve):
    parent = app.enqueue(app.tasks["gather"].job() << [doomed(double.job(1))])
    filler(app, 5 * MANY)
    app.enqueue(doomed(double.job(2)), parent=parent.id)
    app.job_types.pause("gather")
    cancel_plainly(app)
    serve(app)
    app.enqueue(done.job()).result(30)
    # The parent is free to run from the moment that the first of its children is retried.
    with psycopg.connect(app.dsn, autocommit=True, options=f"-c search_path={app.schema}") as conn:
        conn.execute(
            "create function unpause() returns trigger language plpgsql as "
            "$$ begin delete from paused_type; return null; end $$; "
            "create trigger unpause after insert on waiting for each row "
            f"when (new.job = {parent.id}) execute function unpause()"
        )
    assert app.jobs(tenant="doomed", state="cancelled").retry().refusals == []
    parent.result(30)
    assert started == [["succeeded", "succeeded"]]


def test_a_job_that_dies_again_is_retried_once(app, started, serve, wait_until):
    parent = app.enqueue(rollup(done.job(), [explode.job()], on_failure="fail"))
    filler(app, 3 * MANY)
    app.enqueue(explode.job(), parent=parent.id)
    cancel_plainly(app)
    drain(app)
    serve(app)
    assert app.jobs(state=["dead", "cancelled"]).retry().changed == 3 * MANY + 3
    wait_until(lambda: parent.status().state == "dead")
    assert [len(app.handle(child.id).status().failures) for child in parent.children()] == [2, 2]


def test_a_retried_group_keeps_its_order(app, started):
    for n in range(3):
        app.enqueue(doomed(app.job("note", n=n), group="g"))
        filler(app)
    cancel_plainly(app)
    app.jobs(state="cancelled").retry()
    drain(app, types=["note"])
    assert started == [0, 1, 2]


def test_a_retry_of_many_leaves_out_only_those_that_are_refused(app):
    handles = [app.enqueue(double.job(n).options(unique=str(n))) for n in range(7)]
    app.jobs(type="double").cancel()
    holder = app.enqueue(double.job(0).options(unique="4"))
    effect = app.jobs(state="cancelled").retry()
    assert (effect.found, effect.changed) == (7, 6)
    [refusal] = effect.refusals
    assert f"job {handles[4].id} cannot be retried, because job {holder.id}" in refusal


@pytest.mark.parametrize(
    "filter",
    [{"tenant": None}, {"unique": None}, {"state": None}, {"type": ""}, {"tennant": "a"}, {"roots": "no"}],
)
def test_a_filter_without_a_value_does_not_widen_an_action(app, filter):
    handle = app.enqueue(double.job(1))
    with pytest.raises(ConfigurationError, match=next(iter(filter))):
        app.jobs(**filter).cancel()
    assert (app.jobs(state=[]).cancel().found, handle.status().state) == (0, "ready")
