"""Logs the deaths that no handler's worker has logged, and passes every death to the app's on_dead hooks."""

import asyncio
import inspect
import logging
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

LOOK_EVERY = 0.5
LOG_BATCH = 500
HOOK_BATCH = 10

Runner = Callable[[Operation[Any]], Awaitable[Any]]
Hook = Callable[[DeadJob], object]


async def log_deaths(run: Runner, types: Sequence[str]) -> None:
    while taken := await run(deaths.take(types, for_hooks=False, most=LOG_BATCH)):
        for death in taken:
            error = JobFailed(death.error, death.error)
            if death.traceback:
                error.add_note(death.traceback.rstrip())
            logs.log_death(death.job, death.type, death.attempt, death.error, error)
        await run(deaths.settle(taken))


class DeathNotifier:
    def __init__(self, run: Runner, types: list[str], hooks: Sequence[Hook]) -> None:
        self._run, self._types, self._hooks = run, types, hooks
        self._turn = asyncio.Lock()

    async def serve(self) -> None:
        while True:
            await self.deliver()
            await asyncio.sleep(LOOK_EVERY)

    async def deliver(self) -> None:
        async with self._turn:
            await log_deaths(self._run, self._types)
            while self._hooks and (taken := await self._run(deaths.take(self._types, True, HOOK_BATCH))):
                told: list[Death] = []
                unfinished: list[Death] = []
                for death in taken:
                    (told if await self._call_hooks(death) else unfinished).append(death)
                await self._run(deaths.settle(told, unfinished))

    async def _call_hooks(self, death: Death) -> bool:
        """Returns whether all have returned. One that did on an earlier try is not called again."""
        all_returned = True
        for position, hook in enumerate(self._hooks):
            if (name := f"{position} {getattr(hook, '__qualname__', '')}") in death.hooks_done:
                continue
            try:
                if inspect.isawaitable(called := await asyncio.to_thread(hook, _dead_job(death))):
                    await called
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


def _dead_job(death: Death) -> DeadJob:
    args = plain_value(death.args)
    return DeadJob(death.job, death.type, death.root_id, args, death.attempt, death.error, death.traceback)
