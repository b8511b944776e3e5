"""The database work that a few jobs need between their claim and their start."""

from leafwork.store.connections.reconnecting import ReconnectingConnection
from leafwork.store.workers import claims
from leafwork.worker.execution.attempt import Call
from leafwork.worker.supervision.isolation import Isolation


async def prepare(connection: ReconnectingConnection, isolation: Isolation, call: Call) -> bool:
    """Returns whether the call is still to be run in this process."""
    if isolation.applies_to(call.attempts[0]):
        await isolation.run(call.attempts[0])
        return False
    if call.check_paused:
        paused = await connection.run_with_retry(claims.paused([each.job.id for each in call.attempts]))
        for attempt in call.attempts:
            attempt.revoked |= attempt.job.id in paused
        call.stop_if_revoked()
    for attempt in call.attempts:
        await connection.follow(attempt.runner.load(attempt.job))
        if attempt.job.crash_count and isolation.available:
            await connection.run_with_retry(claims.record_suspect_start(attempt.lease, attempt.job.id))
    return True
