"""Works through the outbox of dead jobs, for the log and for the app's on_dead hooks.

A job that dies of its handler's exception is logged by its reporter. The others are logged here.
"""

import asyncio
import concurrent.futures
import contextvars
import inspect
import logging
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from leafwork.errors import JobFailed
from leafwork.jobs.hooks import DeadJob
from leafwork.jobs.raw_json import plain_value
from leafwork.store.jobs import deaths
from leafwork.store.jobs.deaths import Death
from leafwork.store.operation import Operation
from leafwork.worker import logs

log = logging.getLogger("leafwork")

POLL_INTERVAL = 0.5
LOG_BATCH = 500
HOOK_BATCH = 10
HOOK_TIMEOUT = 60.0

RunOperation = Callable[[Operation[Any]], Awaitable[Any]]
Hook = Callable[[DeadJob], object]


async def log_deaths(run: RunOperation, types: Sequence[str]) -> None:
    while taken := await run(deaths.take(types, for_hooks=False, most=LOG_BATCH)):
        for death in taken:
            error = JobFailed(death.error, death.error)
            if death.traceback:
                error.add_note(death.traceback.rstrip())
            logs.log_death(death.job, death.type, death.attempt, death.error, error)
        await run(deaths.settle(taken))


class DeathNotifier:
    def __init__(self, run: RunOperation, types: list[str], hooks: Sequence[Hook]) -> None:
        self._run, self._types, self._hooks = run, types, hooks
        self._logging_lock, self._hooks_lock = asyncio.Lock(), asyncio.Lock()

    async def keep_logging(self) -> None:
        """Runs apart from the hooks, so that a slow hook does not delay the log."""
        await _poll(self._log)

    async def keep_calling_hooks(self) -> None:
        await _poll(self._notify_hooks)

    async def deliver(self) -> None:
        """Returns when every death that is due has been logged and passed to the hooks."""
        await self._log()
        await self._notify_hooks()

    async def _log(self) -> None:
        async with self._logging_lock:
            await log_deaths(self._run, self._types)

    async def _notify_hooks(self) -> None:
        async with self._hooks_lock:
            while self._hooks and (taken := await self._run(deaths.take(self._types, True, HOOK_BATCH))):
                delivered: list[Death] = []
                unfinished: list[Death] = []
                for death in taken:
                    (delivered if await self._call_hooks(death) else unfinished).append(death)
                await self._run(deaths.settle(delivered, unfinished))

    async def _call_hooks(self, death: Death) -> bool:
        """Returns whether all have returned. One that did on an earlier try is not called again."""
        all_returned = True
        for position, hook in enumerate(self._hooks):
            if (name := f"{position} {getattr(hook, '__qualname__', '')}") in death.hooks_done:
                continue
            try:
                async with asyncio.timeout(HOOK_TIMEOUT):
                    value, error = await _call_on_a_thread(hook, _dead_job(death))
                    if error is not None:
                        raise error
                    if inspect.isawaitable(value):
                        await value
            except BaseException:
                if (task := asyncio.current_task()) and task.cancelling():
                    raise
                log.exception(
                    "an on_dead hook failed for job %s (%s), and will be retried", death.job, death.type
                )
                all_returned = False
            else:
                death.hooks_done.append(name)
        return all_returned


async def _poll(step: Callable[[], Awaitable[None]]) -> None:
    while True:
        await step()
        await asyncio.sleep(POLL_INTERVAL)


def _call_on_a_thread(hook: Hook, job: DeadJob) -> Awaitable[tuple[object, BaseException | None]]:
    """Gives the hook's value or its exception. `asyncio.to_thread` would not do: it never returns if the
    hook raises StopIteration, and a hook that hangs in it keeps the process from exiting."""
    future: concurrent.futures.Future[tuple[object, BaseException | None]] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()

    def call() -> None:
        try:
            future.set_result((hook(job), None))
        except BaseException as error:
            future.set_result((None, error))

    context = contextvars.copy_context()
    threading.Thread(target=context.run, args=(call,), name="leafwork-on-dead", daemon=True).start()
    return asyncio.wrap_future(future)


def _dead_job(death: Death) -> DeadJob:
    args = plain_value(death.args)
    return DeadJob(death.job, death.type, death.root_id, args, death.attempt, death.error, death.traceback)
