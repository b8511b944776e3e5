"""One attempt at one job: what its handler can see and do, and what came of it."""

from __future__ import annotations

import asyncio
import logging
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from typing import Any

import psycopg

from leafwork.errors import BpmnError, ConfigurationError, InvalidValue, Permanent, Retry, Snooze
from leafwork.jobs.catalog import Catalog
from leafwork.jobs.context import JobContext
from leafwork.jobs.options import seconds, whole_number
from leafwork.jobs.results import Results, describe_error
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import Tree, measure
from leafwork.jobs.variables import thrown_result
from leafwork.store.claims import NOT_LOADED, ClaimedJob, Failure
from leafwork.store.handler_pools import Transactions
from leafwork.worker import family
from leafwork.worker.board import Board
from leafwork.worker.logs import about
from leafwork.worker.transaction import Transaction

log = logging.getLogger("leafwork")

MAX_ERROR = 2_000
MAX_TRACEBACK = 16_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class Halt(Enum):
    """Why a handler is told to stop."""

    TIMEOUT = auto()
    REVOKED = auto()
    SHUTDOWN = auto()


@dataclass
class Runtime:
    """What all the runs of a worker share."""

    catalog: Catalog
    around: list[Callable[[Run], AbstractContextManager[object]]]
    pools: Transactions
    board: Board | None
    progress: dict[Run, tuple[int, int | None]]  # not yet written
    missed_a_start: bool = False


def timeout_error(limit: float) -> str:
    return f"TimeoutError: the job ran past its timeout of {limit:g} seconds"


def storable(text: str, limit: int) -> str:
    """Text that PostgreSQL can hold. Both ends of a long one are kept, as the cause may be at either."""
    if len(text) > limit:
        text = f"{text[: limit // 2]} [...] {text[-limit // 2 :]}"
    return text.encode(errors="backslashreplace").decode().replace("\0", "\\x00")


def reported_error(text: str) -> str:
    """What is stored of the reason that an outside worker gives for a failure."""
    return storable(text, MAX_ERROR).strip() or "Failed: the worker gave no reason"


def _traceback(error: BaseException) -> str:
    """Starts at the handler, since the worker's own frames are the same for every job."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__package__") == __package__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames))


class Run(JobContext):
    """Ends with a `result`, a `failure`, or neither, which gives the job back as it was.

    What most runs never touch is a class attribute, since a worker makes one of these for every job.
    """

    result: bytes | None = None
    failure: Failure | None = None
    returned: Tree[Any] | None = None
    detached: Any = ()  # a list of trees, once there is one
    size = 0  # roughly, the bytes that the report takes
    committed = False  # in the handler's own transaction, so that there is nothing left to report
    transaction: Transaction | None = None
    members: Sequence[Run] = ()  # of a batch
    trace: str | None = None  # of its own span
    start_by = 0.0  # set from a rate's counting it until it starts
    deadline = 0.0
    halted: Halt | None = None
    halted_at = 0.0
    coroutine: asyncio.Task[None] | None = None
    noticed_halt = False

    def __init__(self, job: ClaimedJob, lease: int, task: TaskDefinition, runtime: Runtime) -> None:
        self.job = job
        self.lease = lease
        self.task = task
        self.runtime = runtime
        self.timeout = task.kind.timeout if job.timeout is None else job.timeout
        self.prepared = not (
            job.args == NOT_LOADED
            or (job.element and job.lacks_args(task.signature.names))
            or job.strikes
            or (job.family and family.is_incomplete(job, task))
        )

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
        self.noticed_halt = self.halted is not None
        return self.noticed_halt

    def progress(self, done: int, total: int | None = None) -> None:
        for value in (done,) if total is None else (done, total):
            whole_number(value, "progress", low=0, high=2**63 - 1)
        for run in self.members or (self,):
            self.runtime.progress[run] = done, total

    def enqueue(self, tree: Tree[Any]) -> None:
        measure((tree,))
        if not self.detached:
            self.detached = []
        self.detached.append(tree)

    def connection(self) -> psycopg.Connection[Any]:
        if self.task.is_async:
            raise ConfigurationError(
                "an async handler takes its connection with `await current().aconnection()`."
            )
        self.transaction = self.transaction or Transaction(self.runtime.pools)
        return self.transaction.connection()

    async def aconnection(self) -> psycopg.AsyncConnection[Any]:
        if asyncio.get_running_loop() is not (self.coroutine and self.coroutine.get_loop()):
            raise ConfigurationError("a sync handler takes its connection with `current().connection()`.")
        self.transaction = self.transaction or Transaction(self.runtime.pools)
        return await self.transaction.aconnection()

    def starts_in_time(self) -> bool:
        """Whether it is soon enough after its claim for a rate to have counted it rightly."""
        if time.monotonic() > self.start_by:
            self.runtime.missed_a_start = True
            return False
        for run in self, *self.members:
            run.start_by = 0
        return True

    def arguments(self) -> dict[str, Any]:
        if element := self.job.element:
            self.headers = element.headers
            return self.task.signature.decode_variables(self.job.args)
        return self.task.signature.decode_arguments(self.job.args)

    def call(self) -> Any:
        task, job = self.task, self.job
        if job.element:
            return task.function(*[Results(())] * task.takes_results, **self.arguments())
        if task.takes_results:
            results = family.results(job, task, self.runtime.catalog)
            return task.function(results, **task.signature.decode_arguments(job.args))
        if job.family:
            family.require_success(job)
        return task.function(**task.signature.decode_arguments(job.args))

    def halt(self, reason: Halt, now: float) -> None:
        """Tells the handler to stop. Called on the event loop."""
        if self.halted is None:
            self.halted, self.halted_at = reason, now
            if self.coroutine:
                self.noticed_halt = True
                self.coroutine.cancel()

    def succeed(self, value: Any) -> None:
        # A handler that finished through a shutdown without noticing it has done its work in full.
        if self.halted and (self.noticed_halt or self.halted is not Halt.SHUTDOWN):
            self.fail(None)
            return
        try:
            if isinstance(value, Tree):
                self.returned, self.result = value, b"null"
            elif self.job.element:
                self.result = self.task.signature.encode_variables(value)
            else:
                self.result = self.task.signature.result.encode(value)
            self.size = len(self.result)
            if self.returned or self.detached:
                jobs, size = measure((*self.detached, *[value] * bool(self.returned)))
                self.size += size + 100 * jobs
        except InvalidValue as error:
            self.record(describe_error(error), None, delay=None)

    def fail(self, error: BaseException | None) -> None:
        self.result = None
        if self.halted is Halt.TIMEOUT:
            self.record(timeout_error(self.timeout or 0), error, self.backoff())
        elif self.halted or error is None:
            # A snooze clears the strike that this start got, which was through no fault of the job's.
            self.failure = Failure(None, None, 0) if self.job.strikes else None
        elif isinstance(error, BpmnError) and self.job.element:
            try:
                self.result = thrown_result(error)
            except InvalidValue as mistake:
                self.record(describe_error(mistake), error, delay=None)
        elif isinstance(error, Snooze | Retry) and error.delay is not None:
            try:
                delay = seconds(error.delay, f"the delay of {type(error).__name__}")
            except ConfigurationError as mistake:
                self.fail(mistake.with_traceback(error.__traceback__))
            else:
                self.record(None if isinstance(error, Snooze) else describe_error(error), error, delay)
        else:
            self.record(
                describe_error(error), error, None if isinstance(error, Permanent) else self.backoff()
            )

    def backoff(self) -> float:
        try:
            return self.task.retry_delay(self.attempt)
        except Exception:
            log.exception("the backoff of %r failed, so job %s would wait a minute", self.type, self.id)
            return 60

    def record(self, text: str | None, error: BaseException | None, delay: float | None) -> None:
        self.result = None
        if text is None:
            self.failure = Failure(None, None, delay)
            return
        trace = storable(_traceback(error), MAX_TRACEBACK) if error else None
        self.failure = Failure(text := storable(text, MAX_ERROR), trace, delay)
        detail = f"\n{trace.rstrip()}" if trace and not isinstance(error, Retry) else ""
        log.warning(
            "job %s (%s) failed on attempt %s: %s%s",
            self.id,
            self.type,
            self.attempt,
            text,
            detail,
            extra=about(self),
        )
