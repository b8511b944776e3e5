"""What a worker does besides jobs. Each duty returns the seconds until its next turn."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from leafwork.store import workers
from leafwork.store.database import Database
from leafwork.store.link import Link
from leafwork.store.operation import Operation
from leafwork.worker import deaths

log = logging.getLogger("leafwork")

Duty = Callable[[Link], Awaitable[float]]

PRUNE_BATCH = 5000
ROLL_UP_BATCH = 5000


def heartbeat(worker: workers.Registration, declaration: Operation[None]) -> Duty:
    declared = False

    async def beat(link: Link) -> float:
        nonlocal declared
        # A database that does not know this worker may have been made anew.
        if await link.run(workers.heartbeat(worker)) or not declared:
            declared = False
            await link.run(declaration)
            declared = True
        return min(worker.lease / 6, 5)

    return beat


def reaper(lease: float) -> Duty:
    async def reap(link: Link) -> float:
        freed = [await link.run(workers.reap(lost)) for lost in await link.run(workers.lost_leases())]
        if any(freed):
            log.warning("%s jobs of lost workers will run again", sum(freed))
        return min(lease / 15, 1)

    return reap


async def prune(link: Link) -> float:
    return 0 if await link.run(workers.prune(PRUNE_BATCH)) else 2


async def roll_up(link: Link) -> float:
    return 0 if await link.run(workers.roll_up(ROLL_UP_BATCH)) else 1


async def log_unserved_deaths(link: Link) -> float:
    """For a server, whose workers over HTTP log nothing here."""
    await deaths.log_deaths(link.run, ())
    return deaths.LOOK_EVERY


async def enforce_deadlines(link: Link) -> float:
    _, next_due = await link.run(workers.enforce_deadlines())
    return 0.25 if next_due is None else min(max(next_due, 0.01), 0.25)


async def _repeat(duty: Duty, link: Link) -> None:
    while True:
        try:
            await asyncio.sleep(await duty(link))
        except Exception as error:
            await link.pause(error)


async def carry_out(duties: Sequence[Duty], database: Database, lease: float) -> None:
    link = Link(database, patience=lease / 4)
    try:
        async with asyncio.TaskGroup() as group:
            for duty in duties:
                group.create_task(_repeat(duty, link))
    finally:
        link.close()
