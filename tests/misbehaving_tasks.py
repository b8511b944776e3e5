"""Tasks that misbehave, for real worker processes to serve as `misbehaving_tasks:app`."""

import asyncio
import ctypes
import os
import signal
import subprocess
import time
from pathlib import Path

import sample

from leafwork import App, current

app = App()
app.tasks.update(sample.app.tasks)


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
