"""Tasks that misbehave, for real worker processes to serve as `misbehaving_tasks:app`."""

import asyncio
import ctypes
import multiprocessing
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import sample

from leafwork import App, current

app = App()
app.tasks.update(sample.app.tasks)
kept = []


def note(path, word):
    with Path(path).open("a") as file:
        print(word, os.getpid(), time.monotonic(), file=file)


@app.task(max_attempts=1)
def until_told(path: str) -> int:
    """Runs until a file named like its diary, but ending in .go, exists."""
    note(path, "start")
    while not Path(path).with_suffix(".go").exists():
        time.sleep(0.01)
    return current().attempt


@app.task(max_attempts=1)
def crash(path: str, how: str) -> None:
    note(path, "start")
    os._exit(0) if how == "exit" else os.kill(os.getpid(), getattr(signal, how))


@app.task(max_attempts=1)
def hold_the_lock(path: str, seconds: int) -> int:
    note(path, "start")
    return ctypes.PyDLL(None).sleep(seconds)


@app.task(backoff=0)
def hang(path: str) -> None:
    note(path, "start")
    while True:
        time.sleep(0.02)
        note(path, "alive")


@app.task(backoff=0)
def sleep_through(path: str) -> None:
    """Nothing but the end of its process stops it."""
    note(path, "start")
    time.sleep(600)


@app.task(max_attempts=1)
async def await_until_told(path: str, block_at_the_end: float = 0) -> int:
    note(path, "start")
    while not Path(path).with_suffix(".go").exists():  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    if block_at_the_end:
        await block_in_a_callback(block_at_the_end)
    return os.getpid()


@app.task(max_attempts=1)
async def block_until_told(path: str) -> int:
    async def in_a_task_of_its_own():
        return until_told(path)

    return await asyncio.create_task(in_a_task_of_its_own())


@app.task(max_attempts=1)
async def tick(path: str, block: bool = False) -> int:
    if block:
        until_told(path)
    return os.getpid()


@app.task
def pid(keep_megabytes: int = 0) -> int:
    kept.append(b"x" * (keep_megabytes << 20))
    return os.getpid()


@app.task(max_attempts=1)
async def upset_the_loop(how: str) -> None:
    async def library_call():
        if how == "exit":
            sys.exit(3)
        elif how == "interrupt":
            raise KeyboardInterrupt
        asyncio.get_running_loop().stop()

    await asyncio.gather(library_call())


@app.task(max_attempts=1)
def fork(how: str) -> int | None:
    """Gives its child's exit code."""
    if how == "terminate":
        child = multiprocessing.get_context("fork").Process(target=time.sleep, args=(600,))
        child.start()
        child.terminate()
        child.join()
        return child.exitcode
    if child := os.fork():
        return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return sys.exit(7) if how == "exit" else None


@app.task(max_attempts=1)
def compute_until_told(path: str) -> None:
    note(path, "start")
    while not Path(path).with_suffix(".go").exists():
        sum(n for n in range(1_000_000))


@app.task(backoff=0)
async def sleep_on_a_thread(path: str) -> None:
    await asyncio.to_thread(sleep_through, path)


@app.task(max_attempts=1)
async def block_in_a_callback(seconds: float) -> None:
    asyncio.get_running_loop().call_soon(time.sleep, seconds)
    await asyncio.sleep(0.01)


@app.task
def leave_a_thread() -> None:
    threading.Thread(target=time.sleep, args=(600,), daemon=False).start()


@app.task(max_attempts=1)
def wait_in_the_database(path: str) -> None:
    current().connection().execute(f"insert into {app.schema}.written values (1)")
    note(path, "start")
    current().connection().execute("select pg_sleep(600)")


@app.task(rate="2/second")
def rated(path: str) -> None:
    note(path, "start")


@app.task(backoff=0)
async def block_the_loop(path: str) -> None:
    hang(path)


@app.task(backoff=0)
async def ignore_the_cancel(path: str) -> None:
    note(path, "start")
    while True:
        try:
            await asyncio.sleep(60)
        except asyncio.CancelledError:
            note(path, "alive")


@app.task
def start_a_program(path: str) -> None:
    Path(path).write_text(f"{os.getpid()} {subprocess.Popen(['sleep', '100']).pid}\n")
    ctypes.PyDLL(None).sleep(100)


@app.task(max_attempts=1)
def write(n: int, pause: float = 0) -> int:
    current().connection().execute(f"insert into {app.schema}.written values (%s)", [n])
    time.sleep(pause)
    return n


@app.task(concurrency=3, concurrency_per_key=2, rate="60/second", rate_per_key="25/second")
def limited(path: str, label: str) -> None:
    recorded(path, label)


@app.task
def recorded(path: str, label: str) -> None:
    note(path, f"start:{label}")
    time.sleep(0.01)
    note(path, f"end:{label}")


@app.task
async def recorded_too(path: str, label: str) -> None:
    await asyncio.to_thread(recorded, path, label)


@app.on_worker_start
def lifespan():
    if os.environ.get("REFUSE_TO_START"):
        raise RuntimeError("no start")
    yield
    if path := os.environ.get("FAREWELL"):
        note(path, "farewell")
