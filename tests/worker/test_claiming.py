"""The shortcuts that inserts and claims take, which must change nothing but the time."""

import enum
import random
import threading
import time

import psycopg
import pytest
from sample import double, total

from leafwork import current


@pytest.mark.parametrize("share_of_other", [0, 0.05, 0.5])
def test_jobs_with_priorities_of_their_own_run_in_that_order(app, share_of_other):
    ran, dice = [], random.Random(1)

    async def note(priority: int) -> None:
        ran.append(priority)

    one, other = app.task("one")(note), app.task("other")(note)
    priorities = [dice.randrange(-400, 400) for _ in range(1500)]
    app.enqueue_many(
        (other if dice.random() < share_of_other else one).job(n).options(priority=n) for n in priorities
    )
    app.work(drain=True, concurrency=1)
    assert ran == sorted(priorities, reverse=True)


def test_a_limit_holds_across_many_priorities(app, sql):
    leased = []

    @app.task(concurrency=7)
    async def limited() -> None:
        leased.append(sql("select count(*) from placement where place = 'lease'")[0][0])

    app.enqueue_many(limited.job().options(priority=n) for n in range(100))
    app.work(drain=True)
    assert (len(leased), max(leased)) == (100, 7)


def test_a_link_of_a_chain_is_claimed_in_the_transaction_that_ends_the_one_before(app, sql):
    chain = double.job(1)
    for _ in range(200):
        chain >>= total.job()
    handle = app.enqueue(chain)
    app.work(drain=True)
    [(together,)] = sql(
        "select count(*) from attempt_timing where claimed_at in (select ended_at from attempt_timing)"
    )
    assert (handle.result(), together > 100) == (2, True)


def test_a_claim_that_fails_does_not_fail_the_report_that_went_with_it(app, sql, serve):
    sql("""create function refuse() returns trigger language plpgsql as $$ begin
      if exists (select from outcome where finished_at = statement_timestamp()) then raise 'no'; end if;
      return new; end $$""")
    sql("create trigger refusal before insert on lease for each row execute function refuse()")
    serve(app)
    handle = app.enqueue(double.job(2) >> total.job() >> total.job())
    assert (handle.result(30), sql("select count(*) from failure")) == (4, [(0,)])


def test_jobs_that_share_a_row_are_taken_oldest_first_whatever_the_statistics(app, sql):
    started = []
    note = app.task("note")(lambda n: started.append(n) or time.sleep(0.005))
    app.enqueue(double.job(1))
    sql("vacuum analyze job")  # a plan for so few rows groups them by sorting, which is not stable
    later = double.job(1).options(delay=3600)
    with psycopg.connect(app.dsn, autocommit=True) as conn:
        app.enqueue(later, conn=conn)
        app.enqueue_many([*(note.job(n).options(priority=n % 2) for n in range(40)), later], conn=conn)
    app.work(drain=True, concurrency=1)
    assert started == [*range(1, 40, 2), *range(0, 40, 2)]


def test_a_report_that_is_known_to_be_blocked_takes_no_claim_with_it(app, sql, serve, wait_until):
    keyed, tries = app.job("unserved").options(unique="k"), {}
    app.task("send")(lambda: current().enqueue(keyed))

    def tried_twice():
        tries.update(sql("select query_start, query from pg_stat_activity where wait_event_type = 'Lock'"))
        return len(tries) > 1

    with psycopg.connect(app.dsn) as conn:
        app.enqueue(keyed, conn=conn)
        app.enqueue(app.job("send"))
        serve(app)
        wait_until(tried_twice)
    assert ".claim(" not in tries[max(tries)]


def test_a_lone_job_is_stored_as_it_would_be_among_others(app, sql):
    class Tenant(str, enum.Enum):  # noqa: UP042
        ACME = "acme"

    class Level(int, enum.Enum):
        HIGH = 5

    class Text(str):
        pass

    for tenant in Tenant.ACME, Text("acme"):
        job = double.job(1).options(tenant=tenant, priority=5, max_attempts=5, timeout=2, keep=0.5)
        for each in job, job.options(priority=Level.HIGH, max_attempts=Level.HIGH):
            app.enqueue(each)
            app.enqueue_many([each, each])
    stored = sql("select distinct to_jsonb(job) - '{id,root,created_at,run_at}'::text[] from job")
    assert [(job["tenant"], job["priority"]) for (job,) in stored] == [("acme", 5)]


def test_an_enum_names_the_same_type_to_every_statement(app):
    class Type(str, enum.Enum):  # noqa: UP042
        DOUBLE = "double"

    handle = app.enqueue(app.job(Type.DOUBLE, n=1))
    app.job_types.pause(Type.DOUBLE)
    app.work(drain=True)
    assert handle.status().state != "succeeded"


def test_prepared_statements_outlive_their_schema(app, sql):
    for _ in range(2):
        sql(f"drop schema {app.schema} cascade")
        app.migrate()
        handles = [app.enqueue(tree) for tree in (double.job(2) >> total.job(), double.job(2)) * 6]
        app.work(drain=True)
        assert [handle.result() for handle in handles] == [4] * 12


@pytest.mark.parametrize("stops", [1, 2])
def test_a_stop_in_the_middle_of_a_carried_claim_leaves_no_job_leased(app, sql, wait_until, stops):
    handle = app.enqueue(double.job(2) >> total.job())
    worker = app.worker()
    thread = threading.Thread(target=worker.run)
    with psycopg.connect(app.dsn) as conn:
        conn.execute(f"select from {app.schema}.job where id = %s for update", [handle.id])
        thread.start()
        try:
            wait_until(lambda: sql("select from pg_stat_activity where wait_event_type = 'Lock'"))
        finally:
            for _ in range(stops):
                worker.stop()
    thread.join()
    assert sql("select count(*) from lease") == [(0,)]
    app.work(drain=True)
    assert handle.result() == 4


def test_leaves_that_go_straight_into_ready_are_listed_oldest_first(app, sql):
    with psycopg.connect(app.dsn, autocommit=True, options="-c enable_hashagg=off") as conn:
        app.enqueue_many([double.job(n).options(priority=n % 2) for n in range(40)], conn=conn)
    assert sql("select jobs from ready order by priority") == [([*range(n, 41, 2)],) for n in (1, 2)]


def test_a_small_family_names_a_built_in_type_as_a_large_one_does(app, sql):
    parent = app.enqueue(app.job("parent") << [app.job("io.camunda:http-json:1")])
    sql("begin")
    sql("insert into outcome select id, now(), 'succeeded' from job where parent is not null")
    [(small, large)] = sql(
        "select page, load_children(%s, 0) from small_children_page(%s, '{}', '{}')", *[parent.id] * 2
    )
    sql("rollback")
    assert small == large
