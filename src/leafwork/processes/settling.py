"""Waiting for steps. An instance acts on what it is told only in its next step, so a caller that starts one
and at once sends it a message would otherwise be too early."""

import asyncio
import time

from leafwork.store import lineage
from leafwork.store.database import Database

PATIENCE = 2.0


async def settle(database: Database, instance: int | None = None) -> None:
    """Returns once the instance, or each that is busy now, has been seen at rest, or patience has run out."""
    began = time.monotonic()
    busy = await database.arun(lineage.stepping(None if instance is None else [instance]))
    while busy and (waited := time.monotonic() - began) < PATIENCE:
        await asyncio.sleep(max(0.002, waited / 4))
        busy = await database.arun(lineage.stepping(busy))
