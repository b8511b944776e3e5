"""Moves instances on inside a server, so that models run where every worker pulls over HTTP."""

import asyncio
from contextlib import suppress

from leafwork import builtins
from leafwork.errors import LeafworkError
from leafwork.jobs import built_in
from leafwork.jobs.catalog import Catalog
from leafwork.jobs.tasks import TaskDefinition
from leafwork.store.connections.database import Database
from leafwork.store.processes.process_records import ListedDefinition, Search
from leafwork.worker.settings import Settings
from leafwork.worker.worker import Worker

LOOK_EVERY = 0.5


class _Engine(Catalog):
    """It has none of the app's tasks or hooks, which are for the app's own workers."""

    def __init__(self, tasks: list[TaskDefinition]) -> None:
        super().__init__()
        self._engine = tasks

    def built_in_tasks(self, *_: object, **__: object) -> list[TaskDefinition]:
        return self._engine


async def run(database: Database) -> None:
    """Is no worker until something is deployed."""
    tasks = builtins.tasks(database, allow_scripts=False, allow_hosts=())
    deployed = Search(ListedDefinition, limit=1).page()
    while True:
        with suppress(LeafworkError):  # the duties report an outage
            if await database.arun(deployed) and tasks:
                await Worker(database, _Engine(tasks), Settings(types=built_in.ENGINE, grace=1)).arun()
        await asyncio.sleep(LOOK_EVERY)
