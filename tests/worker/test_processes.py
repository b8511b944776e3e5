"""`leafwork worker`, with real processes and signals."""

import os
import signal
import socket
import subprocess
import urllib.error
import urllib.request

import misbehaving_tasks as tasks
import pytest
from sample import describe, double, fibonacci, nap

from leafwork import JobFailed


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


def test_a_timeout_ends_any_handler_and_the_retry_never_overlaps_it(app, spawn_worker, new_diary, wait_until):
    stubborn = tasks.hang, tasks.block_the_loop, tasks.ignore_the_cancel
    diaries, bystander = [new_diary() for _ in stubborn], new_diary()
    neighbour = app.enqueue(tasks.until_told.job(bystander.path))
    handles = []
    for task, diary in zip(stubborn, diaries, strict=True):
        handles.append(app.enqueue(task.job(diary.path).options(timeout=0.2, max_attempts=2)))
        spawn_worker(app, "--type", task.name, *["--type", "until_told"] * (task is tasks.hang))
    wait_until(lambda: len(bystander.pids()) == 2)
    bystander.go()
    for handle, diary in zip(handles, diaries, strict=True):
        with pytest.raises(JobFailed, match=r"past its timeout of 0\.2 seconds"):
            handle.result(40)
        first, second = diary.pids()
        pids = [pid for _, pid, _ in diary.entries()]
        assert pids == [first] * pids.count(first) + [second] * pids.count(second)
        assert not is_alive(second)
    assert neighbour.result(30) == 1


def test_a_cancel_ends_any_handler_and_a_retry_waits_for_that(app, spawn_worker, new_diary, wait_until):
    cases = [(task, new_diary()) for task in (tasks.hang, tasks.block_the_loop)]
    handles = app.enqueue_many(task.job(diary.path) for task, diary in cases)
    for task, _ in cases:
        spawn_worker(app, "--type", task.name)
    for handle, (_, diary) in zip(handles, cases, strict=True):
        wait_until(diary.pids)
        assert (handle.cancel(), handle.retry()) == (1, 1)
    for _, diary in cases:
        wait_until(lambda diary=diary: len(diary.pids()) == 2)
        pids = [pid for _, pid, _ in diary.entries()]
        assert diary.pids()[0] not in pids[pids.index(diary.pids()[1]) :]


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


def test_the_health_check_follows_the_processes(app, spawn_worker, diary, wait_until):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def probe():
        try:
            return (
                urllib.request.build_opener(urllib.request.ProxyHandler({}))
                .open(f"http://127.0.0.1:{port}")
                .status
            )
        except urllib.error.URLError as error:
            return getattr(error, "code", None)

    app.enqueue(tasks.until_told.job(diary.path))
    spawn_worker(app, "--health", port)
    [pid] = wait_until(diary.pids)
    for number, status in (signal.SIGCONT, 200), (signal.SIGSTOP, 503), (signal.SIGCONT, 200):
        os.kill(pid, number)
        wait_until(lambda status=status: probe() == status)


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
