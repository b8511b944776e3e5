"""One attempt at one job: calling its handler, and what came of it."""

import asyncio
import logging
import traceback
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

from leafwork.errors import InvalidValue, Permanent
from leafwork.jobs.codec import Codec
from leafwork.jobs.context import JobContext
from leafwork.jobs.results import Outcome, Results, describe_error
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import Tree
from leafwork.store.claims import NOT_LOADED, Child, ClaimedJob, Failure

log = logging.getLogger("leafwork")

MAX_ERROR = 2_000
MAX_TRACEBACK = 16_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Halt(Enum):
    """Why a handler is told to stop."""

    TIMEOUT = auto()
    REVOKED = auto()
    SHUTDOWN = auto()


def storable(text: str, limit: int) -> str:
    """Text that PostgreSQL can hold. Both ends of a long one are kept, as the cause may be at either."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def _traceback(error: BaseException) -> str:
    """Starts at the handler, since the worker's own frames are the same for every job."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


class Run(JobContext):
    """Ends with a `result`, a `failure`, or neither, which gives the job back as it was."""

    result: bytes | None = None
    failure: Failure | None = None
    returned: Tree[Any] | None = None
    halted: Halt | None = None
    size = 0  # roughly, the bytes that the report takes
    deadline = 0.0
    coroutine: asyncio.Task[None] | None = None
    _noticed_halt = False

    def __init__(
        self, job: ClaimedJob, lease: int, task: TaskDefinition, tasks: Mapping[str, TaskDefinition]
    ) -> None:
        self.job = job
        self.lease = lease
        self.task = task
        self._tasks = tasks
        self.timeout = task.kind.timeout if job.timeout is None else job.timeout
        self.loaded = job.args != NOT_LOADED and not (job.family and job.family.more and self.reads_children)

    @property
    def id(self) -> int:
        return self.job.id

    @property
    def type(self) -> str:
        return self.task.name

    @property
    def root_id(self) -> int:
        return self.job.root_id

    @property
    def attempt(self) -> int:
        return self.job.attempt

    @property
    def scheduled_for(self) -> datetime:
        return _EPOCH + timedelta(microseconds=self.job.due)

    @property
    def cancelled(self) -> bool:
        self._noticed_halt = self.halted is not None
        return self._noticed_halt

    @property
    def reads_children(self) -> bool:
        return self.task.takes_results or self.job.on_failure is None

    def call(self) -> Any:
        task, job = self.task, self.job
        if task.takes_results:
            return task.function(self._results(), **task.signature.decode_arguments(job.args))
        if job.family and job.on_failure is None:
            # The sender did not know that this is a plain task, which could not see a child's error.
            Results(Outcome[None](c.id, c.state, None, c.name, c.error) for c in job.family.children).values()
        return task.function(**task.signature.decode_arguments(job.args))

    def _results(self) -> Results[Any]:
        outcomes: list[Outcome[Any]] = []
        decode = self.task.signature.child.decode
        for child in self.job.family.children if self.job.family else ():
            if child.type is not None:
                decode = self._codec_of(child).decode
            value = decode(child.result) if child.state == "succeeded" else None
            outcomes.append(Outcome(child.id, child.state, value, child.name, child.error))
        return Results(outcomes)

    def _codec_of(self, child: Child) -> Codec:
        task = self._tasks.get(child.type or "")
        if task and task.signature.result.annotation is not Any:
            return task.signature.result
        return self.task.signature.child

    def halt(self, reason: Halt) -> None:
        """Tells the handler to stop. Called on the event loop."""
        if self.halted is None:
            self.halted = reason
            if self.coroutine:
                self._noticed_halt = True
                self.coroutine.cancel()

    def succeed(self, value: Any) -> None:
        # A handler that finished through a shutdown without noticing it has done its work in full.
        if self.halted and (self._noticed_halt or self.halted is not Halt.SHUTDOWN):
            return self.fail(None)
        try:
            if isinstance(value, Tree):
                self.size = value._bytes + 100 * value._size
                self.returned, self.result = value, b"null"
            else:
                self.result = self.task.signature.result.encode(value)
                self.size = len(self.result)
        except InvalidValue as error:
            self.record(describe_error(error), None, retry=False)

    def fail(self, error: BaseException | None) -> None:
        trace = _traceback(error) if error else None
        if self.halted is Halt.TIMEOUT:
            self.record(
                f"TimeoutError: the job ran past its timeout of {self.timeout:g} seconds", trace, retry=True
            )
        elif error and not self.halted:
            self.record(describe_error(error), trace, retry=not isinstance(error, Permanent))

    def record(self, error: str, trace: str | None, retry: bool) -> None:
        delay = None
        if retry:
            try:
                delay = self.task.retry_delay(self.attempt)
            except Exception:
                log.exception("the backoff of %r failed, so job %s waits a minute", self.type, self.id)
                delay = 60
        self.result = None
        self.failure = Failure(storable(error, MAX_ERROR), trace and storable(trace, MAX_TRACEBACK), delay)
        log.warning(
            "job %s (%s) failed on attempt %s: %s",
            *(self.id, self.type, self.attempt, (self.failure.traceback or self.failure.error).rstrip()),
        )
