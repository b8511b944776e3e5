"""Calling a handler, inside its hooks and its timeout, on the event loop or on a thread."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from types import CoroutineType
from typing import Any

from leafwork.jobs.context import running_job
from leafwork.worker import completion
from leafwork.worker.run import Run

# Runs a coroutine on the event loop, from a thread, and waits for it.
OnLoop = Callable[[Coroutine[Any, Any, Any]], Any]


def waiting_on(loop: asyncio.AbstractEventLoop) -> OnLoop:
    return lambda coroutine: asyncio.run_coroutine_threadsafe(coroutine, loop).result()


def _surroundings(run: Run) -> ExitStack[bool | None]:
    with ExitStack() as stack:
        if run.timeout:
            run.deadline = time.monotonic() + run.timeout
            stack.callback(setattr, run, "deadline", 0)
            if board := run.runtime.board:
                for each in run.members or (run,):
                    row = board.post(each.lease, each.id, run.deadline, run.timeout, each.backoff())
                    stack.callback(board.clear, row)
        for hook in run.runtime.around:
            stack.enter_context(hook(run))
        return stack.pop_all()


async def on_loop(run: Run, task: asyncio.Task[None] | None) -> None:
    running_job.set(run)
    run.coroutine = task
    try:
        if run.timeout or run.runtime.around:
            value = None
            with _surroundings(run):
                value = await run.call()
        else:
            value = await run.call()
        run.succeed(value)
    except (KeyboardInterrupt, GeneratorExit):
        raise
    except BaseException as error:
        run.fail(error)
    run.coroutine = None
    if run.transaction:
        await completion.asettle(run, run.transaction)


def on_thread(run: Run, wait_for: OnLoop) -> None:
    running_job.set(run)
    try:
        if run.timeout or run.runtime.around:
            value = None
            with _surroundings(run):
                value = _call(run, wait_for)
        else:
            value = _call(run, wait_for)
        run.succeed(value)
    except BaseException as error:
        run.fail(error)
    if run.transaction:
        completion.settle(run, run.transaction)
        if run.transaction.aconn:
            wait_for(completion.asettle(run, run.transaction))


def _call(run: Run, wait_for: OnLoop) -> Any:
    value = run.call()
    if type(value) is CoroutineType:  # an async handler under a plain decorator
        return wait_for(_await(run, value))
    return value


async def _await(run: Run, coroutine: Coroutine[Any, Any, Any]) -> Any:
    run.coroutine = asyncio.current_task()
    return await coroutine
