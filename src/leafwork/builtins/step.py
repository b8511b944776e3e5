"""The process step. Its job is the instance itself, which is claimed once for each step."""

from typing import Any, cast

from leafwork.jobs import built_in
from leafwork.jobs.codec import Codec, Json
from leafwork.jobs.context import current
from leafwork.jobs.signature import Signature
from leafwork.jobs.tasks import Batching, BatchTask, TaskDefinition
from leafwork.store.connections.database import Database
from leafwork.worker.execution.batches import Batch

BATCH = Batching(size=500, wait=0)


class _Encoded(Codec):
    def encode(self, value: Any) -> bytes:
        return cast(bytes, value)


class _Verbatim(Signature):
    """The step reads its jobs' arguments and writes their reports itself."""

    def decode_arguments(self, data: Json) -> dict[str, Any]:
        return {"item": None}


def step_task(database: Database) -> TaskDefinition:
    def step(_: list[None]) -> list[Any]:
        from leafwork.processes.stepping import take_steps

        return take_steps(database, [run.job for run in cast(Batch, current()).called])

    task: TaskDefinition = BatchTask(built_in.PROCESS, step, {})
    task.batching, task.takes_steps = BATCH, True
    task.signature = _Verbatim(task.name, step, takes_results=False, batched=True)
    task.signature.result = _Encoded(Any, "a step")
    return task
