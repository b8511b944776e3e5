"""Signal throw events. A step may lock no tree but its own, so a job sends the signal."""

import msgspec

from leafwork.bpmn.state import topic
from leafwork.jobs.context import current
from leafwork.store.connections.database import Database
from leafwork.store.processes import instances


def send(database: Database, name: str, variables: msgspec.Raw) -> None:
    """It commits with the job's completion, so the signal is sent exactly once."""
    job = current()
    database.run(instances.broadcast(topic("signal", name), bytes(variables), job.id), job.connection())
