"""A worker without threads or waiting: the same statements and the same runs, one after another."""

import asyncio
import math
import uuid
from collections.abc import AsyncIterator, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from contextvars import Context, copy_context
from typing import Self

from leafwork.app import App, client_of
from leafwork.jobs.options import Duration, seconds
from leafwork.store import job_types
from leafwork.store.connections.shared import SharedConnection, set_clock_ahead
from leafwork.store.workers import claims, registry
from leafwork.worker.duties.deaths import DeathNotifier
from leafwork.worker.execution import calling
from leafwork.worker.execution.batches import batches
from leafwork.worker.execution.preparation import loading
from leafwork.worker.execution.run import Run, Runtime
from leafwork.worker.reporting import completion
from leafwork.worker.settings import Settings
from leafwork.worker.setup import around_jobs, enter_lifespans, served_tasks

MAX_SKIPS = 1000
SLOTS = 100
FOR_EVER = 100 * 365 * 86400.0  # a lease that no debugger outlasts


class InlineWorker:
    def __init__(
        self, app: App, borrowed: SharedConnection, ahead: Duration | None, settings: Settings
    ) -> None:
        self._client = client_of(app)
        self._database, catalog = self._client.database, self._client.catalog
        self._served = served_tasks(catalog, settings)
        self._types = [task.name for task in self._served]
        self._runtime = Runtime(catalog, around_jobs(catalog), borrowed, None, {})
        self._id = uuid.uuid4()
        self._limit = self._client.clock_ahead + (math.inf if ahead is None else seconds(ahead, "ahead"))
        self._declaration = job_types.declare(self._served, has_dead_hooks=bool(catalog.hooks.on_dead))
        self.deaths = DeathNotifier(self._database.arun, self._types, catalog.hooks.on_dead)
        self.attempts = 0

    def __enter__(self) -> Self:
        self._database.run(
            registry.heartbeat(registry.Registration(self._id, "drain", self._types, [], 1, FOR_EVER))
        )
        self._database.run(self._declaration)
        self._set_clock(self._client.clock_ahead)
        return self

    def __exit__(self, kind: object, *_: object) -> None:
        # After an error the transaction may be past use, and that error is the one to see.
        with suppress(*([Exception] if kind else [])):
            self._database.run(registry.retire(self._id))
            self._database.run(set_clock_ahead(0))

    def run(self, runner: asyncio.Runner, context: Context) -> None:
        for run in self._runs():
            if run.task.is_async:
                runner.run(_on_loop(run), context=context.copy())
            else:
                context.copy().run(calling.on_thread, run, lambda c: runner.run(c, context=copy_context()))

    async def arun(self) -> None:
        wait = calling.waiting_on(asyncio.get_running_loop())
        for run in self._runs():
            if run.task.is_async:
                await asyncio.create_task(_on_loop(run))
            else:
                await asyncio.to_thread(calling.on_thread, run, wait)

    def _runs(self) -> Iterator[Run]:
        """Each run is to be executed before the next is asked for."""
        database, skips, marks = self._database, 0, claims.ClaimCursor()
        sizes = [task.batching.size if task.batching else 1 for task in self._served]
        while True:
            claim = database.run(claims.claim(self._id, self._types, sizes, SLOTS, marks))
            marks = claim.marks.from_the_start()
            for share in claim.shares:
                yield from self._work_through(share, sizes[share.position])
            if claim.shares or (claim.next_due is not None and claim.next_due <= 0):
                continue
            passed, deadline = database.run(registry.enforce_deadlines())
            if passed:
                continue
            due = self._client.clock_ahead + min(
                math.inf if wait is None else wait for wait in (claim.next_due, deadline)
            )
            if skips == MAX_SKIPS or due == math.inf or due > self._limit:
                break
            skips += 1
            self._set_clock(due)
        if self._limit < math.inf:
            self._set_clock(self._limit)

    def _work_through(self, share: claims.Share, size: int) -> Iterator[Run]:
        database, task = self._database, self._served[share.position]
        runs = [Run(job, share.lease, task, self._runtime) for job in share.jobs]
        for run in runs:
            database.follow(loading(run))
        yield from batches(runs, size) if task.batching else runs
        self.attempts += len(runs)
        if progress := completion.progress(self._runtime):
            database.run(progress)
        for statement, some in completion.reports(runs):
            database.run(statement(some))

    def _set_clock(self, ahead: float) -> None:
        self._client.clock_ahead = ahead
        self._database.run(set_clock_ahead(ahead))


async def _on_loop(run: Run) -> None:
    await calling.on_loop(run, asyncio.current_task())


@asynccontextmanager
async def inline_worker(
    app: App, borrowed: SharedConnection, ahead: Duration | None, settings: Settings
) -> AsyncIterator[InlineWorker]:
    """Inside the app's lifespans, and with its on_dead hooks called at the end."""
    async with AsyncExitStack() as stack:
        await enter_lifespans(client_of(app).catalog, stack)
        yield (worker := stack.enter_context(InlineWorker(app, borrowed, ahead, settings)))
        await worker.deaths.deliver()
