"""`leafwork worker`, with real processes and signals."""

import os
import signal
import subprocess
from collections import Counter
from pathlib import Path

import misbehaving_tasks as tasks
import psycopg
import pytest
from sample import describe, double, fibonacci, nap


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


def test_several_processes_drain_and_each_runs_its_tear_down(app, spawn_worker, diary):
    handle = app.enqueue(fibonacci.job(15))
    assert spawn_worker(app, "--processes", 3, "--drain", env={"FAREWELL": diary.path}).wait(60) == 0
    assert (handle.result(0), len({pid for _, pid, _ in diary.entries("farewell")})) == (610, 3)


def test_a_killed_process_is_replaced_and_its_job_runs_again_at_once_at_no_cost(
    app, spawn_worker, diary, wait_until
):
    handle = app.enqueue(tasks.until_told.job(diary.path))
    spawn_worker(app, "--lease", 1000)
    for starts in 1, 2, 3:
        wait_until(lambda starts=starts: len(diary.pids()) == starts)
        os.kill(diary.pids()[-1], signal.SIGKILL)
    diary.go()
    assert (handle.result(30), handle.status().failures) == (1, [])
    history = [(each.attempt, each.reason) for each in handle.status().interruptions]
    assert history == [(1, "its worker process ended with signal 9 (Killed)")] * 3


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGSTOP])
def test_a_lost_workers_job_runs_elsewhere_once_its_lease_is_up(app, spawn_worker, diary, wait_until, how):
    handle = app.enqueue(tasks.until_told.job(diary.path))
    first = spawn_worker(app, "--lease", 2)
    [lost] = wait_until(diary.pids)
    spawn_worker(app, "--lease", 2)
    first.kill() if how == signal.SIGKILL else os.kill(lost, how)
    wait_until(lambda: len(diary.pids()) == 2)
    diary.go()
    assert handle.result(30) == 1


@pytest.mark.parametrize(
    ("how", "told"), [("SIGSEGV", "Segmentation"), ("SIGKILL", "signal 9"), ("exit", "status 0")]
)
def test_a_job_that_always_crashes_dies_after_three_times_alone_and_its_neighbours_finish(
    app, spawn_worker, diary, how, told
):
    def neighbours():
        return [job.options(max_attempts=1) for job in (nap.job(0.3), *map(double.job, range(300)))]

    handle = app.enqueue(describe.job() << [*neighbours(), tasks.crash.job(diary.path, how), *neighbours()])
    assert spawn_worker(app, "--concurrency", 3, "--drain").wait(100) == 0
    [death] = [line for line in handle.result(0) if not line.isdigit()]
    assert "Crashed: it brought down a process of its own three times" in death
    assert told in death
    assert len(diary.pids()) == 2 + 3


def test_a_handler_that_holds_the_interpreter_past_the_lease_keeps_it_and_runs_once(
    app, spawn_worker, serve, diary
):
    handle = app.enqueue(tasks.hold_the_lock.job(diary.path, 4))
    serve(app, lease=2)
    spawn_worker(app, "--lease", 2)
    assert (handle.result(30), len(diary.pids())) == (0, 1)


def test_sigterm_stops_claims_and_keeps_leases_through_the_grace_period(
    app, spawn_worker, serve, new_diary, wait_until
):
    running, waiting = new_diary(), new_diary()
    first, second = app.enqueue_many(tasks.until_told.job(diary.path) for diary in (running, waiting))
    worker = spawn_worker(app, "--concurrency", 1, "--lease", 1, "--grace", 60)
    serve(app, lease=1)
    wait_until(running.pids)
    worker.terminate()
    with pytest.raises(TimeoutError, match="still running"):
        first.result(2)
    running.go()
    assert (worker.wait(30), first.result(0), len(running.pids())) == (0, 1, 1)
    assert (second.status().state, waiting.pids()) == ("ready", [])


@pytest.mark.parametrize("signals", [1, 2])
def test_what_the_grace_period_or_a_second_signal_cuts_off_runs_again_at_no_cost(
    app, spawn_worker, diary, wait_until, signals
):
    handles = app.enqueue_many([tasks.until_told.job(diary.path), nap.job(100)])
    worker = spawn_worker(app, "--grace", 0.1 if signals == 1 else 100, stderr=subprocess.PIPE)
    wait_until(diary.pids)
    worker.send_signal(signal.SIGINT)
    wait_until(lambda: "Signal again" in worker.stderr.readline())
    if signals == 2:
        worker.terminate()
    assert worker.wait(30) == 0
    assert [(h.status().state, h.status().attempt) for h in handles] == [("ready", 0)] * 2
    assert [[i.reason for i in h.status().interruptions] for h in handles] == [["its worker was stopped"]] * 2


def test_a_killed_supervisor_leaves_nothing_behind(app, spawn_worker, diary, wait_until):
    app.enqueue(tasks.start_a_program.job(diary.path))
    worker = spawn_worker(app)
    pids = wait_until(lambda: diary.file.read_text().split())
    assert [is_alive(pid) for pid in pids] == [True, True]
    worker.kill()
    wait_until(lambda: not any(map(is_alive, pids)))


def test_ten_idle_workers_take_one_slow_job_each(app, serve, sql, diary, wait_until):
    app.tasks.update(tasks.app.tasks)
    for _ in range(10):
        serve(app, concurrency=1)
    wait_until(lambda: len(sql("select from worker")) == 10)
    app.enqueue_many([tasks.until_told.job(diary.path)] * 10)
    wait_until(lambda: len(diary.pids()) == 10)
    assert sql("select count(distinct worker) from lease") == [(10,)]
    diary.go()


def test_a_worker_that_cannot_start_says_why_and_exits(app, spawn_worker):
    worker = spawn_worker(app, "--processes", 2, env={"REFUSE_TO_START": "1"}, stderr=subprocess.PIPE)
    assert "RuntimeError: no start" in worker.communicate(timeout=60)[1]
    assert worker.returncode == 1


def test_the_health_check_follows_the_processes(app, spawn_worker, diary, wait_until, health):
    app.enqueue(tasks.until_told.job(diary.path))
    spawn_worker(app, "--health", health.port)
    [pid] = wait_until(diary.pids)
    for number, status in (signal.SIGCONT, 200), (signal.SIGSTOP, 503), (signal.SIGCONT, 200):
        os.kill(pid, number)
        wait_until(lambda status=status: health.probe()[0] == status)


def test_a_job_that_runs_alone_is_not_blamed_for_the_crashes_of_the_process_that_started_it(
    app, spawn_worker, diary, wait_until, sql
):
    handle = app.enqueue(tasks.until_told.job(diary.path))
    sql("update job set crash_count = 4")
    spawn_worker(app, "--lease", 1000)
    wait_until(diary.pids)
    [(starter,)] = sql("select name from worker where starter is null")
    os.kill(int(starter.rpartition(":")[2]), signal.SIGKILL)
    wait_until(lambda: len(diary.pids()) == 2)
    diary.go()
    assert handle.result(30) == 1


def test_a_kill_that_follows_a_request_to_stop_is_held_against_no_job(
    app, spawn_worker, diary, wait_until, sql
):
    handle = app.enqueue(tasks.until_told.job(diary.path))
    sql("update job set crash_count = 4")  # one more crash would make it dead
    worker = spawn_worker(app, "--lease", 1)
    wait_until(diary.pids)
    worker.terminate()
    wait_until(lambda: sql("select crash_count from job") == [(1,)])
    worker.kill()
    spawn_worker(app, "--lease", 1)
    wait_until(lambda: len(diary.pids()) == 2)
    diary.go()
    assert (handle.result(30), handle.status().interruptions[0].reason) == (1, "its worker was lost")


def test_a_locked_tree_delays_neither_a_replacement_nor_the_other_jobs_of_a_dead_process(
    app, spawn_worker, new_diary, wait_until
):
    locked, free = new_diary(), new_diary()
    handles = app.enqueue_many(tasks.until_told.job(diary.path) for diary in (locked, free))
    spawn_worker(app, "--lease", 1000)
    wait_until(lambda: locked.pids() and free.pids())
    with psycopg.connect(app.dsn) as conn:
        handles[0].pause(conn=conn)
        os.kill(free.pids()[0], signal.SIGKILL)
        wait_until(lambda: len(free.pids()) == 2)
        conn.rollback()
    wait_until(lambda: len(locked.pids()) == 2)


def test_max_jobs_replaces_a_process_within_the_concurrency_and_interrupts_nothing(
    app, spawn_worker, diary, wait_until
):
    long = app.enqueue(tasks.until_told.job(diary.path))
    handles = app.enqueue_many(tasks.recorded.job(diary.path + "-short", str(n)) for n in range(7))
    worker = spawn_worker(app, "--max-jobs", 3, "--concurrency", 2, "--drain")
    for handle in handles:
        handle.result(60)
    diary.go()
    assert (worker.wait(30), long.result(0), len(diary.pids())) == (0, 1, 1)
    lines = [line.split() for line in Path(diary.path + "-short").read_text().splitlines()]
    assert list(Counter(pid for word, pid, _ in lines if word.startswith("start")).values()) == [2, 3, 2]
    assert [word.partition(":")[0] for word, _, _ in lines] == ["start", "end"] * 7


def test_max_memory_replaces_a_process_that_has_grown(app, spawn_worker, wait_until):
    spawn_worker(app, "--max-memory", "400MB")
    first = [app.enqueue(tasks.pid.job(megabytes)).result(30) for megabytes in (0, 0, 400)]
    assert len(set(first)) == 1
    wait_until(lambda: not is_alive(first[0]))
    assert app.enqueue(tasks.pid.job()).result(30) != first[0]


@pytest.mark.parametrize("option", [("--max-memory", "500"), ("--max-jobs", "0"), ("--max-isolated", "0")])
def test_a_bad_limit_is_refused(app, spawn_worker, option):
    worker = spawn_worker(app, *option, stderr=subprocess.PIPE)
    assert option[0] in worker.communicate(timeout=60)[1]
    assert worker.returncode == 1


def test_a_worker_refuses_a_process_that_gevent_has_patched(spawn):
    program = "from gevent import monkey; monkey.patch_all(); import sample; sample.app.work()"
    assert "needs real threads" in spawn("-c", program, stderr=subprocess.PIPE).communicate(timeout=60)[1]
