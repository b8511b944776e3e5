"""The store's side of a claim, driven by hand as a worker would."""

import uuid

import psycopg
import pytest
from sample import describe, double, total

from leafwork.app import client_of
from leafwork.jobs.forest import STORED_PARENT, Forest
from leafwork.store.workers import claims, registry


class Puller:
    def __init__(self, app):
        self.run = client_of(app).database.run
        self.registration = registry.Registration(uuid.uuid4(), "by hand", ["double"], [], 1, 30)
        self.beat()

    def beat(self):
        self.run(registry.heartbeat(self.registration))

    def claim(self, most=1):
        claim = self.run(claims.claim(self.registration.id, ["double"], [1], most, claims.ClaimCursor()))
        return [(share.lease, job.id) for share in claim.shares for job in share.jobs]

    def complete(self, token, result=b"null", returned=None):
        forest = Forest()
        if returned:
            forest.add((returned,), STORED_PARENT)
        return self.run(claims.complete([token[0]], [token[1]], [result], forest)).accepted

    def reap(self):
        return sum(self.run(registry.reap(lease)) for lease in self.run(registry.lost_leases()))


@pytest.fixture
def lose_everybody(app, move_clock):
    def lose():
        for ahead in "1 minute", "2 minutes":
            move_clock(ahead)
            Puller(app).reap()

    return lose


def test_a_late_completion_is_refused_and_the_parent_counts_it_once(app, lose_everybody):
    handle = app.enqueue(describe.job() << [double.job(1), double.job(2)])
    slow = Puller(app)
    [stale] = slow.claim()
    lose_everybody()
    assert slow.claim() == []
    slow.beat()
    [fresh] = slow.claim()
    assert (fresh[1], fresh[0] != stale[0]) == (stale[1], True)
    assert slow.complete(stale, b"111") == 0
    slow.run(claims.fail([stale[0]], [stale[1]], [claims.Failure("late", None, None)]))
    assert [slow.complete(fresh, b"222"), slow.complete(fresh, b"333")] == [1, 0]
    assert handle.status().counts == {"waiting": 1, "succeeded": 1, "ready": 1}
    app.work(drain=True)
    assert handle.result() == ["222", "4"]


def test_a_returned_tree_exists_once_whichever_side_of_the_commit_its_worker_dies_on(app, lose_everybody):
    handle = app.enqueue(double.job(1))
    tree = total.job() << [double.job(5).options(unique="k")]
    [before] = (first := Puller(app)).claim()
    lose_everybody()
    [after] = (second := Puller(app)).claim()
    assert [first.complete(before, returned=tree), len(app.handle(handle.id).jobs)] == [0, 1]
    assert [second.complete(after, returned=tree), second.complete(after, returned=tree)] == [1, 0]
    app.work(drain=True)
    assert (handle.result(), handle.status().counts) == (10, {"succeeded": 3})


def test_a_claim_whose_answer_got_lost_is_released(app):
    handle = app.enqueue(double.job(1))
    puller = Puller(app)
    [(lease, _)] = puller.claim()
    assert puller.run(registry.reconcile(puller.registration.id, [lease, 7])).leases == {7}
    assert handle.status().state == "running"
    puller.run(registry.reconcile(puller.registration.id, []))
    assert (handle.status().state, handle.status().attempt) == ("ready", 0)


def test_claims_of_any_size_take_each_job_once_and_in_order(app):
    ids = [handle.id for handle in app.enqueue_many(map(double.job, range(400)))]
    puller, taken = Puller(app), []
    for size in 1, 62, 1, 64, 129, 3, 1000:
        taken += [id for _, id in puller.claim(size)]
        assert taken == ids[: len(taken)]
        assert [app.handle(id).status().state for id in ids[len(taken) - 1 :][:2]] in (
            ["running", "ready"],
            ["running"],
        )
    assert taken == ids


def test_an_outage_longer_than_the_lease_costs_no_worker_its_jobs(app, move_clock):
    app.enqueue(double.job(1))
    first, second = Puller(app), Puller(app)
    [token] = second.claim()
    move_clock("1 hour")
    first.beat()
    assert [first.reap(), first.reap()] == [0, 0]
    second.beat()
    move_clock("1 hour 12 seconds")
    assert (first.reap(), second.complete(token)) == (0, 1)


@pytest.mark.parametrize("options", [{}, {"delay": 0}])
def test_jobs_among_others_are_claimed_in_order_and_cancelled_one_by_one(app, options):
    handles = app.enqueue_many([total.job(), double.job(1).options(**options), describe.job()] * 100)[1::3]
    for handle in handles[3::7]:
        assert handle.cancel() == 1
    puller = Puller(app)
    taken = [id for size in (2, 1, 30, 100) for _, id in puller.claim(size)]
    assert taken == [handle.id for n, handle in enumerate(handles) if n % 7 != 3]


def test_a_lost_worker_that_comes_back_learns_of_a_lease_that_was_only_partly_put_back(app, sql):
    locked, free = app.enqueue_many(map(double.job, (1, 2)))
    worker = uuid.uuid4()
    register = "select heartbeat(%s, 'test', '{}', '{}', 2, 30)"
    sql(register, worker)
    sql("select claim(%s, '{double}', '{1}', 2, null, null, null)", worker)
    [(lease,)] = sql("select id from lease")
    sql("delete from worker")
    with psycopg.connect(app.dsn) as conn:
        locked.pause(conn=conn)
        assert sql("select reap_lease(%s)", lease) == [(1,)]
        sql(register, worker)
        assert sql("select reconcile(%s, array[%s::bigint])", worker, lease)[0][0]["leases"] == [lease]
        conn.rollback()
    assert sql("select reap_lease(%s)", lease) == [(1,)]
    assert [each.status().state for each in (locked, free)] == ["ready", "ready"]
