"""Calling a handler, inside its hooks and its timeout, on the event loop or on a thread."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Coroutine
from contextlib import ExitStack
from types import CoroutineType
from typing import Any

from leafwork.jobs.context import running_job
from leafwork.worker import completion
from leafwork.worker.run import Run


def _surroundings(run: Run) -> ExitStack[bool | None]:
    with ExitStack() as stack:
        if run.timeout:
            run.deadline = time.monotonic() + run.timeout
            stack.callback(setattr, run, "deadline", 0)
            if board := run.runtime.board:
                for each in run.members or (run,):
                    row = board.post(each.lease, each.id, run.deadline, run.timeout, each.backoff())
                    stack.callback(board.clear, row)
        for hook in run.runtime.catalog.hooks.around:
            stack.enter_context(hook(run))
        return stack.pop_all()


async def on_loop(run: Run, task: asyncio.Task[None] | None) -> None:
    running_job.set(run)
    run.coroutine = task
    try:
        if run.timeout or run.runtime.catalog.hooks.around:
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


def on_thread(run: Run, loop: asyncio.AbstractEventLoop) -> None:
    running_job.set(run)
    try:
        if run.timeout or run.runtime.catalog.hooks.around:
            value = None
            with _surroundings(run):
                value = _call(run, loop)
        else:
            value = _call(run, loop)
        run.succeed(value)
    except BaseException as error:
        run.fail(error)
    if run.transaction:
        completion.settle(run, run.transaction)
        if run.transaction.aconn:
            asyncio.run_coroutine_threadsafe(completion.asettle(run, run.transaction), loop).result()


def _call(run: Run, loop: asyncio.AbstractEventLoop) -> Any:
    value = run.call()
    if type(value) is CoroutineType:  # an async handler under a plain decorator
        return asyncio.run_coroutine_threadsafe(_await(run, value), loop).result()
    return value


async def _await(run: Run, coroutine: Coroutine[Any, Any, Any]) -> Any:
    run.coroutine = asyncio.current_task()
    return await coroutine
