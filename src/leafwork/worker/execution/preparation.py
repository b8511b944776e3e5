"""The database work that a few jobs need between their claim and their start."""

import asyncio

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import claims
from leafwork.worker.execution.attempt import Call
from leafwork.worker.supervision.process_config import Role

LOCKED_TREE_PAUSES = (0.002, 0.005, 0.01, 0.02, 0.05, 0.1)  # after these, a suspect starts uncounted


async def prepare(connection: ReconnectingConnection, role: Role | None, call: Call) -> None:
    """`role` is None without a supervisor, where a crash is held against no job."""
    if call.check_paused:
        paused = await connection.run_with_retry(claims.paused([each.job.id for each in call.attempts]))
        for attempt in call.attempts:
            attempt.revoked |= attempt.job.id in paused
        call.stop_if_revoked()
    for attempt in call.attempts:
        await connection.follow(attempt.runner.load(attempt.job))
        if attempt.job.crash_count and role in ("shared", "isolated"):
            start = claims.record_suspect_start(attempt.lease, attempt.job.id, alone=role == "isolated")
            for pause in LOCKED_TREE_PAUSES:
                if await connection.run_with_retry(start):
                    break
                await asyncio.sleep(pause)
