"""Waiting for steps. An instance acts on what it is told only in its next step, so a caller that starts one
and at once sends it a message would otherwise be too early."""

import asyncio
import time

from leafwork.store import lineage
from leafwork.store.database import Database

PATIENCE = 5.0


async def settle(database: Database, instance: int | None = None) -> None:
    """Returns once the instance, or every one, has acted on what it was told by now, or patience runs out."""
    began = time.monotonic()
    behind, last_event = await database.arun(lineage.behind(None if instance is None else [instance], None))
    while behind and (waited := time.monotonic() - began) < PATIENCE:
        await asyncio.sleep(max(0.002, waited / 2))
        behind, _ = await database.arun(lineage.behind(behind, last_event))
