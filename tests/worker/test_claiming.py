"""The shortcuts that claims take, which must change nothing but the time."""

import random

import pytest
from sample import double, total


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
    [(together,)] = sql("select count(*) from stint where claimed_at in (select ended_at from stint)")
    assert (handle.result(), together > 100) == (2, True)


def test_a_claim_that_fails_does_not_fail_the_report_that_went_with_it(app, sql, serve):
    sql("""create function refuse() returns trigger language plpgsql as $$ begin
      if exists (select from outcome where finished_at = statement_timestamp()) then raise 'no'; end if;
      return new; end $$""")
    sql("create trigger refusal before insert on lease for each row execute function refuse()")
    serve(app)
    handle = app.enqueue(double.job(2) >> total.job() >> total.job())
    assert (handle.result(30), sql("select count(*) from failure")) == (4, [(0,)])
