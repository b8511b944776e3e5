"""Moves instances on inside a server, so that models run where every worker pulls over HTTP."""

import asyncio
from contextlib import suppress

from leafwork import builtins
from leafwork.errors import LeafworkError
from leafwork.jobs import built_in
from leafwork.jobs.catalog import Catalog
from leafwork.store.connections.database import Database
from leafwork.store.processes.process_records import ListedDefinition, Search
from leafwork.worker.settings import Settings
from leafwork.worker.worker import Worker

LOOK_EVERY = 0.5


async def run(database: Database) -> None:
    """Is no worker until something is deployed."""
    tasks = builtins.tasks(database, allow_scripts=False, allow_hosts=())
    catalog = Catalog(lambda *_: tasks)  # without the app's tasks and hooks, which are for its own workers
    deployed = Search(ListedDefinition, limit=1).page()
    while True:
        with suppress(LeafworkError):  # the duties report an outage
            if await database.arun(deployed) and tasks:
                await Worker(database, catalog, Settings(types=built_in.ENGINE, grace=1)).arun()
        await asyncio.sleep(LOOK_EVERY)
