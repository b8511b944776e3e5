"""Calling a handler, inside its hooks and its timeout, on the event loop or on a thread."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from types import CoroutineType
from typing import Any

from leafwork.jobs.context import running_job
from leafwork.worker.execution.run import Run
from leafwork.worker.reporting import completion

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
                    if each.timeout:
                        deadline = run.deadline - run.timeout + each.timeout
                        row = board.post(each.lease, each.id, deadline, each.timeout, each.backoff())
                        stack.callback(board.clear, row)
        for hook in run.runtime.around:
            stack.enter_context(hook(run))
        return stack.pop_all()


def _is_not_the_handlers(error: BaseException, run: Run, task: asyncio.Task[None] | None) -> bool:
    """Whether Ctrl-C raised it, or the garbage collector in closing a coroutine whose loop has ended."""
    if isinstance(error, KeyboardInterrupt):
        return run.runtime.interruptible and threading.current_thread() is threading.main_thread()
    return isinstance(error, GeneratorExit) and not (task and task.get_loop().is_running())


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
    except BaseException as error:
        if _is_not_the_handlers(error, run, task):
            raise
        run.fail(error)
    run.coroutine, run.handler_ended = None, True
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
    run.handler_ended = True
    if run.transaction:
        completion.settle(run, run.transaction)
        if run.transaction.aconn:
            wait_for(completion.asettle(run, run.transaction))


def _call(run: Run, wait_for: OnLoop) -> Any:
    value = run.call()
    if type(value) is CoroutineType:  # an async handler under a plain decorator
        value, error = wait_for(_await(run, value))
        if error is not None:
            raise error
    return value


async def _await(run: Run, coroutine: Coroutine[Any, Any, Any]) -> tuple[Any, BaseException | None]:
    """Gives an exception back as a value. Raised, some would stop the event loop, and a future would take
    one that is false for none at all."""
    run.coroutine = asyncio.current_task()
    try:
        return await coroutine, None
    except BaseException as error:
        if _is_not_the_handlers(error, run, run.coroutine):
            raise
        return None, error
