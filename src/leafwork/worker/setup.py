"""What anything that runs jobs takes from the app, be it a worker or a test."""

import logging
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager, AbstractContextManager, AsyncExitStack

from leafwork.client import tracing
from leafwork.jobs import names
from leafwork.jobs.catalog import Catalog, select_tasks
from leafwork.jobs.tasks import TaskDefinition
from leafwork.worker import logs
from leafwork.worker.execution.run import Run
from leafwork.worker.settings import Settings

log = logging.getLogger("leafwork")


def served_tasks(catalog: Catalog, settings: Settings) -> list[TaskDefinition]:
    built_in = catalog.built_in_tasks(settings.allow_scripts, settings.allow_hosts)
    built_in = [task for task in built_in if task.name in names.RESERVED_TYPES]
    if built_in and not catalog.tasks and not settings.types:
        log.warning(
            "this app has no tasks, so it serves only models. Is a module that defines them not imported?"
        )
    served = []
    for task in select_tasks([*catalog.tasks.values(), *built_in], settings.queues, settings.types):
        if task.name in names.RESERVED_TYPES and task not in built_in:
            log.error("the job type %r is built in, so your task of that name is not served", task.name)
        elif task.signature:  # a wrong annotation is reported now, not by each job
            served.append(task)
    return served


async def enter_lifespans(catalog: Catalog, stack: AsyncExitStack) -> None:
    for lifespan in catalog.hooks.lifespans:
        if isinstance(manager := lifespan(), AbstractAsyncContextManager):
            await stack.enter_async_context(manager)
        else:
            stack.enter_context(manager)


def around_jobs(catalog: Catalog) -> list[Callable[[Run], AbstractContextManager[object]]]:
    """Asked for after the lifespans have begun, since one of them may set up tracing."""
    around: list[Callable[[Run], AbstractContextManager[object]]] = []
    if tracing.is_on():
        from leafwork.worker.execution.spans import span_of

        around.append(span_of)
    if log.isEnabledFor(logging.DEBUG):
        around.append(logs.timed)
    return [*around, *catalog.hooks.around]
