"""An open transaction holds up only the jobs that it has changed."""

import psycopg
import pytest
from sample import double, total

from leafwork import current
from leafwork.app import client_of
from leafwork.store.jobs import upkeep


@pytest.fixture
def connect(app):
    conns = []

    def open_one():
        conns.append(psycopg.connect(app.dsn, options="-c lock_timeout=5s"))
        return conns[-1]

    yield open_one
    for conn in conns:
        conn.close()


def states(handles):
    return [handle.status().state for handle in handles]


def replace(app, conn):
    app.enqueue(double.job(50).options(unique="4", on_duplicate="replace"), conn=conn)


@pytest.mark.parametrize("claimed_meanwhile", [True, False])
@pytest.mark.parametrize(
    ("change", "commits", "outcome"),
    [
        (lambda app, job, conn: job.cancel(conn), True, "cancelled"),
        (lambda app, job, conn: job.cancel(conn), False, 8),
        (lambda app, job, conn: job.pause(conn), True, "ready"),
        (lambda app, job, conn: (job.pause(conn), job.resume(conn)), True, 8),
        (lambda app, job, conn: (job.cancel(conn), job.retry(conn)), True, 8),
        (lambda app, job, conn: (job.cancel(conn), job.retry(conn), job.cancel(conn)), True, "cancelled"),
        (lambda app, job, conn: replace(app, conn), True, 100),
    ],
    ids=["cancel", "rollback", "pause", "resume", "retry", "cancel-again", "replace"],
)
def test_the_jobs_enqueued_with_a_changed_job_run_meanwhile(
    app, connect, change, commits, outcome, claimed_meanwhile
):
    *others, job = app.enqueue_many(double.job(n).options(unique=str(n)) for n in range(5))
    change(app, job, conn := connect())
    if claimed_meanwhile:
        app.work(drain=True)
        assert states([*others, job]) == ["succeeded"] * 4 + ["ready"]
    conn.commit() if commits else conn.rollback()
    app.work(drain=True)
    assert [handle.result(0) for handle in others] == [0, 2, 4, 6]
    assert (job.result(0) if isinstance(outcome, int) else job.status().state) == outcome


def test_open_cancels_of_neighbouring_jobs_do_not_wait_for_each_other(app, connect):
    handles, first, second = app.enqueue_many(map(double.job, range(200))), connect(), connect()
    for n, conn in (1, first), (150, second), (151, first), (2, second):
        assert handles[n].cancel(conn) == 1
    first.commit()
    second.commit()
    app.work(drain=True)
    assert [n for n, state in enumerate(states(handles)) if state != "succeeded"] == [1, 2, 150, 151]


def test_an_open_cancel_of_a_job_with_a_permit_leaves_its_limit_key_to_the_others(app, connect, sql):
    app.task("call", concurrency_per_key=2)(lambda: None)
    app.work(drain=True)
    handles = app.enqueue_many(app.job("call").options(limit_key="k") for _ in range(6))
    sql("select poll_types('{call}', '{}')")
    handles[0].cancel(conn := connect())
    app.work(drain=True)
    assert states(handles) == ["ready"] + ["succeeded"] * 5
    conn.commit()
    assert sql("select from limit_permit") == []


def test_a_job_that_is_cancelled_and_deleted_in_one_transaction_leaves_nothing(app, connect):
    job, other = app.enqueue_many([double.job(1), double.job(2)])
    conn = connect()
    assert [job.cancel(conn), job.delete(conn)] == [1, 1]
    conn.commit()
    app.work(drain=True)
    assert [each.id for each in app.jobs().list()] == [other.id]


def test_handlers_of_a_locked_tree_leave_the_pool_to_others_and_write_once(
    app, new_app, connect, serve, sql, wait_until
):
    sql("create table written (n integer)")
    small, started = new_app(app.dsn, app.schema, pool_size=2), set()

    @small.task
    def write(n: int) -> int:
        current().connection().execute(f"insert into {app.schema}.written values (%s)", [n])
        started.add(n)
        return n

    tree = small.enqueue(total.job() << map(write.job, range(30)))
    small.enqueue(write.job(30), parent=tree.id, conn=(conn := connect()))
    serve(small)
    waiting = """select pid, query_start from pg_stat_activity
        where wait_event_type = 'Lock' and position('begin_completion' in query) > 0"""
    waits = set()  # each has cost the others a connection for a while
    wait_until(lambda: waits.update(sql(waiting)) or len(started) == 30)
    assert (small.enqueue(write.job(100)).result(30), len(waits) < 20) == (100, True)
    conn.commit()
    assert tree.result(30) == sum(range(31))
    assert sql("select n from written order by n") == [(n,) for n in [*range(31), 100]]


def test_a_tree_moves_on_between_transactions_that_lock_it_without_a_gap(app, connect, serve, wait_until):
    tree = app.enqueue(total.job() << [double.job(1), double.job(2).options(delay=3600)])
    conn = connect()
    lock = f"select from {app.schema}.job where id = {tree.id} for no key update"
    conn.execute(lock)
    serve(app)
    wait_until(lambda: conn.execute(f"commit; begin; {lock}") and "succeeded" in tree.status().counts)


def test_pruning_passes_over_a_locked_tree_and_comes_back_to_it(app, connect, move_clock):
    locked, _ = app.enqueue_many(double.job(n).options(keep=1) for n in range(2))
    app.work(drain=True)
    locked.cancel(conn := connect())
    for ahead, left in ("1 minute", [locked.id]), ("2 minutes", []):
        move_clock(ahead)
        client_of(app).database.run(upkeep.prune(1000))
        assert [job.id for job in app.jobs().list()] == left
        conn.commit()


def test_no_job_runs_after_a_cancel_that_raced_with_its_claim_and_found_it_ready(
    app, connect, serve, sql, wait_until
):
    ran = []

    @app.task
    async def note(n: int) -> None:
        ran.append(n)

    handles, conns, stopped = app.enqueue_many(map(note.job, range(3000))), [connect(), connect()], []
    for _ in range(2):
        serve(app, concurrency=2)
    wait_until(lambda: ran)
    while (n := max(ran) + 100) < len(handles):
        conn = conns[n % 2]
        conn.commit()
        was_running = f"select cancel_pending from {app.schema}.job where id = {handles[n].id}"
        if handles[n].cancel(conn) and conn.execute(was_running).fetchone() == (False,):
            stopped.append(n)
    for conn in conns:
        conn.commit()
    wait_until(lambda: not sql("select from placement limit 1"))
    assert (set(stopped) & set(ran), len(set(ran))) == (set(), len(ran))
