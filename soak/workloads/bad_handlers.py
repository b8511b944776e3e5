"""Handlers of each bad sort, and how their jobs must end. Only those that succeed may leave a write."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psycopg

from leafwork import current
from leafwork.errors import DatabaseUnavailable
from soak import starts
from soak.app import app, write
from soak.case import DOOMED, Case, Expectation
from soak.workloads.steady_jobs import PRIORITY

FOREVER = 3600
LEAK = 300 << 20  # bytes, which is past the workers' --max-memory
TIMED_OUT, EXITED, CRASHED = "past its timeout", "SystemExit", "Crashed"

_leaked: list[bytes] = []


def _sleep_holding_the_lock(seconds: int) -> int:
    return int(ctypes.PyDLL(None).sleep(seconds))


def _write_if_possible(key: str) -> None:
    """For a job with one attempt, which must die of its handler's fault and not of an outage."""
    with suppress(psycopg.Error, DatabaseUnavailable):
        write(key)


def _die() -> None:
    os.kill(os.getpid(), signal.SIGKILL)


@app.task(max_attempts=1, timeout=0.5)
def hang_in_python(key: str) -> None:
    starts.record("bad")
    _write_if_possible(key)
    while True:
        time.sleep(0.02)


@app.task(max_attempts=1, timeout=0.5)
def hang_in_a_system_call(key: str) -> None:
    starts.record("bad")
    _write_if_possible(key)
    time.sleep(FOREVER)


@app.task(max_attempts=1, timeout=0.5)
async def hang_awaiting(key: str) -> None:
    starts.record("bad")
    await asyncio.sleep(FOREVER)


@app.task(max_attempts=1, timeout=0.5)
async def ignore_the_cancel(key: str) -> None:
    starts.record("bad")
    while True:
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(FOREVER)


@app.task(max_attempts=1, timeout=0.5)
async def block_the_loop_past_a_timeout(key: str) -> None:
    starts.record("bad")
    time.sleep(FOREVER)  # noqa: ASYNC251


@app.task(max_attempts=1)
async def block_the_loop_briefly(key: str) -> str:
    starts.record("bad")
    time.sleep(1.5)  # noqa: ASYNC251
    return key


@app.task(max_attempts=1)
async def block_the_loop_for_long(key: str) -> str:
    starts.record("bad")
    time.sleep(8)  # noqa: ASYNC251
    return key


@app.task(max_attempts=1)
def hold_the_lock_briefly(key: str) -> str:
    starts.record("bad")
    _sleep_holding_the_lock(1)
    return key


@app.task(max_attempts=1, timeout=0.5)
def hold_the_lock_past_a_timeout(key: str) -> None:
    starts.record("bad")
    _sleep_holding_the_lock(FOREVER)


@app.task(max_attempts=1)
def call_exit(key: str) -> None:
    starts.record("bad")
    sys.exit(3)


@app.task(max_attempts=1)
async def call_exit_in_a_subtask(key: str) -> None:
    async def library_call() -> None:
        sys.exit(3)

    starts.record("bad")
    await asyncio.create_task(library_call())


@app.task(max_attempts=1)
def fork_a_pool(key: str) -> str:
    """Leaving the pool sends SIGTERM to its processes, and waits for them."""
    starts.record("bad")
    with multiprocessing.get_context("fork").Pool(2) as pool:
        return "".join(pool.map(str, key))


@app.task(backoff=0.05)
def fork_and_return_twice(key: str) -> str:
    """The child inherits the connection, with its open transaction."""
    starts.record("bad")
    write(key)
    if child := os.fork():
        os.waitpid(child, 0)
    return key if child else "the child's result"


@app.task(backoff=0.05)
def crash_once(key: str) -> str:
    starts.record("bad")
    write(key)
    if not (mark := Path(os.environ[starts.VARIABLE]).with_name(f"crashed-{current().id}")).exists():
        mark.touch()
        os._exit(0)
    return key


@app.task(max_attempts=1)
def crash_always(key: str) -> None:
    starts.record("bad")
    _die()


@app.task(max_attempts=1)
def leak(key: str) -> str:
    _leaked.append(b"x" * LEAK)
    starts.record("leak")
    return key


@app.task(backoff=0.05, isolated=True)
def compute_isolated(key: str) -> str:
    starts.record("isolated")
    _sleep_holding_the_lock(1)
    write(key)
    return key


@app.task(max_attempts=1, timeout=0.5, isolated=True)
def hang_isolated(key: str) -> None:
    starts.record("isolated")
    _sleep_holding_the_lock(FOREVER)


@app.task(max_attempts=1, isolated=True)
def crash_isolated(key: str) -> None:
    starts.record("isolated")
    _die()


class Sort(NamedTuple):
    task: Any
    dies_of: str | None = None
    """A part of its job's error. Without one, the job succeeds with its key."""
    writes: bool = False
    is_slow: bool = False
    """Whether its job takes more than a few seconds to end."""

    def case(self, key: str) -> Case:
        expectation = Expectation(key, jobs=1, writes=[key] * self.writes, cancellable=False)
        if self.dies_of:
            expectation.value, expectation.dies_of = DOOMED, self.dies_of
        return self.task.job(key).options(priority=PRIORITY), expectation


SORTS = [
    Sort(hang_in_python, TIMED_OUT, is_slow=True),
    Sort(hang_in_a_system_call, TIMED_OUT, is_slow=True),
    Sort(hang_awaiting, TIMED_OUT),
    Sort(ignore_the_cancel, TIMED_OUT, is_slow=True),
    Sort(block_the_loop_past_a_timeout, TIMED_OUT),
    Sort(block_the_loop_briefly),
    Sort(block_the_loop_for_long, is_slow=True),
    Sort(hold_the_lock_briefly),
    Sort(hold_the_lock_past_a_timeout, TIMED_OUT, is_slow=True),
    Sort(call_exit, EXITED),
    Sort(call_exit_in_a_subtask, EXITED),
    Sort(fork_a_pool),
    Sort(fork_and_return_twice, writes=True),
    Sort(crash_once, writes=True),
    Sort(crash_always, CRASHED, is_slow=True),
    Sort(leak),
    Sort(compute_isolated, writes=True),
    Sort(hang_isolated, TIMED_OUT, is_slow=True),
    Sort(crash_isolated, CRASHED, is_slow=True),
]
