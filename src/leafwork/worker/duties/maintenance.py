"""What a worker does besides jobs. Each duty returns the seconds until its next turn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from leafwork.store.connections.database import Database
from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.operation import Operation
from leafwork.store.workers import registry
from leafwork.worker.duties import deaths

log = logging.getLogger("leafwork")

Duty = Callable[[ReconnectingConnection], Awaitable[float]]

PRUNE_BATCH = 5000
ROLL_UP_BATCH = 5000


def heartbeat(worker: registry.Registration, declaration: Operation[None]) -> Duty:
    declared = False

    async def beat(link: ReconnectingConnection) -> float:
        nonlocal declared
        # A database that does not know this worker may have been made anew.
        if await link.run(registry.heartbeat(worker)) or not declared:
            declared = False
            await link.run(declaration)
            declared = True
        return min(worker.lease / 6, 5)

    return beat


def reaper(lease: float) -> Duty:
    async def reap(link: ReconnectingConnection) -> float:
        freed = [await link.run(registry.reap(lost)) for lost in await link.run(registry.lost_leases())]
        if any(freed):
            log.warning("%s jobs of lost workers will run again", sum(freed))
        return min(lease / 15, 1)

    return reap


async def prune(link: ReconnectingConnection) -> float:
    return 0 if await link.run(registry.prune(PRUNE_BATCH)) else 2


async def roll_up(link: ReconnectingConnection) -> float:
    return 0 if await link.run(registry.roll_up(ROLL_UP_BATCH)) else 1


async def log_unserved_deaths(link: ReconnectingConnection) -> float:
    """For a server, whose workers over HTTP log nothing here."""
    await deaths.log_deaths(link.run, ())
    return deaths.LOOK_EVERY


async def enforce_deadlines(link: ReconnectingConnection) -> float:
    _, next_due = await link.run(registry.enforce_deadlines())
    return 0.25 if next_due is None else min(max(next_due, 0.01), 0.25)


async def _repeat(duty: Duty, link: ReconnectingConnection) -> None:
    while True:
        try:
            await asyncio.sleep(await duty(link))
        except Exception as error:
            await link.pause(error)


async def carry_out(duties: Sequence[Duty], database: Database, lease: float) -> None:
    link = ReconnectingConnection(database, timeout=lease / 4)
    try:
        async with asyncio.TaskGroup() as group:
            for duty in duties:
                group.create_task(_repeat(duty, link))
    finally:
        link.close()
