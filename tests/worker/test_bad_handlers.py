"""Whatever one handler does, the jobs beside it finish and start once."""

import subprocess
import sys

import misbehaving_tasks as tasks
import psycopg
import pytest
from sample import nap

from leafwork import App, JobFailed, current


def troubles(app):
    return [finding.message for finding in app.diagnose() if finding.check == "progress" and finding.advice]


def test_a_timeout_or_a_cancel_interrupts_a_handler_that_goes_on_and_its_process_stays(
    app, spawn_worker, new_diary, wait_until, sql
):
    sql("create table written (n integer)")
    stubborn = tasks.hang, tasks.wait_in_the_database, tasks.block_the_loop
    diaries, cancelled, bystander = [new_diary() for _ in stubborn], new_diary(), new_diary()
    neighbour = app.enqueue(tasks.await_until_told.job(bystander.path).options(timeout=600))
    spawn_worker(app)
    [pid] = wait_until(bystander.pids)
    to_cancel = app.enqueue(tasks.hang.job(cancelled.path))
    wait_until(cancelled.pids)
    assert (to_cancel.cancel(), to_cancel.retry()) == (1, 1)
    handles = []
    for task, diary in zip(stubborn, diaries, strict=True):
        handles.append(app.enqueue(task.job(diary.path).options(timeout=0.5, max_attempts=1)))
        wait_until(diary.pids)
    for handle in handles:
        with pytest.raises(JobFailed, match=r"past its timeout of 0\.5 seconds"):
            handle.result(40)
    wait_until(lambda: cancelled.pids() == [pid, pid])
    wait_until(lambda: not sql("select from pg_stat_activity where query = 'select pg_sleep(600)'"))
    bystander.go()
    assert (neighbour.result(30), bystander.pids(), sql("table written")) == (pid, [pid], [])


def test_a_stuck_handler_is_killed_after_its_neighbours_finish_while_a_new_process_takes_new_work(
    app, spawn_worker, new_diary, wait_until, health
):
    hung, deaf, bystander = new_diary(), new_diary(), new_diary()
    neighbour, *stuck = app.enqueue_many(
        [
            tasks.until_told.job(bystander.path),
            tasks.sleep_through.job(hung.path).options(timeout=0.1, max_attempts=2),
            tasks.ignore_the_cancel.job(deaf.path).options(timeout=0.1, max_attempts=1),
        ]
    )
    spawn_worker(app, "--health", health.port, "--lease", 6)
    [old] = wait_until(bystander.pids)
    [trouble] = wait_until(lambda: troubles(app))
    assert f"job {stuck[0].id} (sleep_through) was told to stop and has not" in trouble
    wait_until(lambda: app.enqueue(tasks.pid.job()).result(30) != old)
    status, text = health.probe()
    assert (status, "was told to stop" in text, hung.pids()) == (200, True, [old])
    bystander.go()
    assert (neighbour.result(30), bystander.pids(), neighbour.status().interruptions) == (1, [old], [])
    with pytest.raises(JobFailed, match="past its timeout"):
        stuck[1].result(30)
    wait_until(lambda: len(hung.pids()) == 2)
    assert hung.pids()[1] not in (old, app.enqueue(tasks.pid.job()).result(30))  # its retry runs alone


def test_a_blocked_loop_gives_back_what_it_has_not_started_and_says_who_blocks_it(
    app, spawn_worker, diary, wait_until, health, sql
):
    handles = app.enqueue_many(tasks.tick.job(diary.path, n == 3000) for n in range(6000))
    worker = spawn_worker(app, "--health", health.port, "--lease", 6, stderr=subprocess.PIPE)
    [blocked] = wait_until(diary.pids)
    culprit = f"job {handles[3000].id} (tick) blocks the event loop"
    wait_until(lambda: health.probe() == (503, f"0 of 1 worker processes serve\n{culprit}\n"))
    wait_until(lambda: culprit in worker.stderr.readline())
    assert culprit in wait_until(lambda: troubles(app))[0]
    wait_until(lambda: sql("select id from jobs where state <> 'succeeded'") == [(handles[3000].id,)])
    assert (handles[2999].result(0) == blocked, handles[-1].result(0) == blocked) == (True, False)
    assert health.probe()[0] == 200
    diary.go()
    assert (handles[3000].result(30), diary.pids()) == (blocked, [blocked])


def test_a_worker_without_a_supervisor_goes_on_once_its_loop_is_free_again(
    app, serve, diary, wait_until, sql
):
    app.tasks.update(tasks.app.tasks)
    handles = app.enqueue_many(tasks.tick.job(diary.path, n == 1) for n in range(20))
    serve(app)
    wait_until(lambda: [handles[n].status().state for n in (0, 1, -1)] == ["succeeded", "running", "ready"])
    diary.go()
    wait_until(lambda: not sql("select from jobs where state <> 'succeeded'"))


def test_a_handler_that_freezes_others_for_a_lease_is_moved_away_and_costs_them_no_timeout(
    app, spawn_worker, new_diary, wait_until
):
    frozen, blocking = new_diary(), new_diary()
    spawn_worker(app, "--lease", 2)
    app.enqueue(nap.job(0)).result(30)
    neighbour, blocker = app.enqueue_many(
        [
            tasks.await_until_told.job(frozen.path).options(timeout=3),
            tasks.block_until_told.job(blocking.path),
        ]
    )
    wait_until(blocking.pids)
    frozen.go()
    assert [neighbour.result(30)] == frozen.pids()
    wait_until(lambda: len(set(blocking.pids())) == 2)
    blocking.go()
    assert blocker.result(30) == 1
    assert ["blocked the event loop" in each.reason for each in blocker.status().interruptions] == [True]


@pytest.mark.skipif(sys.platform != "linux", reason="needs the CPU times of threads")
def test_new_work_moves_away_from_a_handler_that_computes_for_long(app, spawn_worker, diary, wait_until):
    busy = app.enqueue(tasks.compute_until_told.job(diary.path))
    spawn_worker(app)
    [old] = wait_until(diary.pids)
    wait_until(lambda: app.enqueue(tasks.pid.job()).result(30) != old, 60)
    diary.go()
    assert (busy.result(30), diary.pids()) == (None, [old])


def test_a_handler_that_holds_the_interpreter_past_its_timeout_is_killed(app, spawn_worker, diary):
    handle = app.enqueue(tasks.hold_the_lock.job(diary.path, 600).options(timeout=0.1))
    spawn_worker(app, "--lease", 2)
    with pytest.raises(JobFailed, match="past its timeout"):
        handle.result(40)


@pytest.mark.parametrize("supervised", [True, False])
def test_a_task_that_exits_or_stops_the_loop_ends_only_its_own_job(app, spawn_worker, supervised):
    neighbour = app.enqueue(nap.job(0.3))
    handles = app.enqueue_many(tasks.upset_the_loop.job(how) for how in ("exit", "interrupt", "stop"))
    if supervised:
        assert spawn_worker(app, "--drain").wait(60) == 0
    else:
        app.tasks.update(tasks.app.tasks)
        app.work(drain=True)
    assert [handle.status().error for handle in handles] == ["SystemExit: 3", "KeyboardInterrupt", None]
    assert (neighbour.status().state, neighbour.status().interruptions) == ("succeeded", [])


def test_a_forked_child_behaves_as_it_would_outside_a_worker(app, spawn_worker):
    ways = {"terminate": -15, "exit": 7, "return": 0}
    handles = app.enqueue_many(tasks.fork.job(how) for how in [*ways] * 5)
    assert spawn_worker(app, "--drain", "--concurrency", 2).wait(60) == 0
    assert [handle.result(0) for handle in handles] == [*ways.values()] * 5


def test_a_thread_that_a_handler_leaves_behind_does_not_keep_its_process_alive(app, spawn_worker):
    app.enqueue(tasks.leave_a_thread.job())
    assert spawn_worker(app, "--drain", "--grace", 0).wait(60) == 0


def test_the_wait_for_a_connection_spends_no_timeout(app):
    small = App(app.url, app.schema, pool_size=1)

    @small.task(timeout=1, max_attempts=1)
    def write() -> None:
        current().connection().execute("select pg_sleep(0.1)")

    @small.task(timeout=1, max_attempts=1)
    async def awrite() -> None:
        await (await current().aconnection()).execute("select pg_sleep(0.1)")

    with small:
        handles = small.enqueue_many([write.job(), awrite.job()] * 15)
        small.work(drain=True)
        assert {handle.status().state for handle in handles} == {"succeeded"}


def test_a_worker_names_the_locked_tree_that_its_finished_jobs_wait_for(app, serve, diary, wait_until):
    app.tasks.update(tasks.app.tasks)
    handle = app.enqueue(tasks.until_told.job(diary.path))
    serve(app, lease=2)
    wait_until(diary.pids)
    with psycopg.connect(app.dsn) as conn:
        handle.pause(conn=conn)
        diary.go()
        wait_until(lambda: any(f"has locked the tree of job {handle.id}" in text for text in troubles(app)))
        conn.rollback()
    assert handle.result(30) == 1
    wait_until(lambda: not troubles(app))


def test_a_thread_of_a_timed_out_handler_is_ended_before_its_retry_and_a_short_block_kills_nobody(
    app, spawn_worker, new_diary, wait_until
):
    hung, bystander = new_diary(), new_diary()
    neighbour, _ = app.enqueue_many(
        [
            tasks.await_until_told.job(bystander.path, block_at_the_end=0.8),
            tasks.sleep_on_a_thread.job(hung.path).options(timeout=0.1, max_attempts=2),
        ]
    )
    spawn_worker(app, "--lease", 6)
    [old] = wait_until(bystander.pids)
    wait_until(lambda: troubles(app))
    assert hung.pids() == [old]
    bystander.go()
    assert (neighbour.result(30), bystander.pids()) == (old, [old])
    wait_until(lambda: len(hung.pids()) == 2)


def test_the_time_in_which_another_handler_holds_the_interpreter_spends_no_timeout(
    app, spawn_worker, new_diary, wait_until
):
    waiting, holding = new_diary(), new_diary()
    neighbour = app.enqueue(tasks.until_told.job(waiting.path).options(timeout=2.5))
    holder = app.enqueue(tasks.hold_the_lock.job(holding.path, 3))
    spawn_worker(app)
    holder.result(30)
    waiting.go()
    assert neighbour.result(30) == 1
