"""One attempt at one job: what its handler can see and do, and what came of it."""

from __future__ import annotations

import asyncio
import contextvars
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from enum import Enum, auto
from types import TracebackType
from typing import Any

import psycopg

from leafwork.errors import (
    BpmnError,
    ConfigurationError,
    InvalidValue,
    JobFailed,
    LeafworkError,
    Permanent,
    Retry,
    Snooze,
)
from leafwork.jobs.catalog import Catalog
from leafwork.jobs.context import JobContext
from leafwork.jobs.failures import (
    MAX_ERROR,
    MAX_TRACEBACK,
    deciding_error,
    describe_error,
    format_traceback,
    is_printable,
    storable,
)
from leafwork.jobs.options import seconds, whole_number
from leafwork.jobs.results import Results
from leafwork.jobs.tasks import TaskDefinition
from leafwork.jobs.trees import Tree, measure
from leafwork.jobs.variables import thrown_result
from leafwork.store.connections.handler_pools import Transactions
from leafwork.store.processes.elements import element_of, lacks_args
from leafwork.store.workers.claims import NOT_LOADED, ClaimedJob, Failure
from leafwork.worker.execution import child_results
from leafwork.worker.execution.transaction import Transaction
from leafwork.worker.logs import about, log_death
from leafwork.worker.supervision.watchdog import WatchdogState

log = logging.getLogger("leafwork")

MAX_UNBATCHED = 100_000

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


class StopReason(Enum):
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
    board: WatchdogState | None
    progress: dict[Run, tuple[int, int | None]]  # not yet written
    missed_a_start: bool = False
    interruptible: bool = True  # Ctrl-C may raise KeyboardInterrupt in a handler on the main thread
    unbatched: set[int] = field(default_factory=set)  # jobs that are run alone, since they undid a batch

    def unbatch(self, runs: Sequence[Run]) -> None:
        if len(self.unbatched) > MAX_UNBATCHED:
            self.unbatched.clear()
        self.unbatched.update(run.id for run in runs)


def timeout_error(limit: float) -> str:
    return f"TimeoutError: the job ran past its timeout of {limit:g} seconds"


def _handler_frames(error: BaseException) -> TracebackType | None:
    """Its traceback from the handler on, since the worker's own frames are the same for every job."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_globals.get("__name__", "").startswith("leafwork.worker."):
        frames = frames.tb_next
    return frames


class Run(JobContext):
    """Ends with a `result`, a `failure`, or neither, which gives the job back as it was.

    What most runs never touch is a class attribute, since a worker makes one of these for every job.
    """

    result: bytes | None = None
    failure: Failure | None = None
    raised: tuple[BaseException | None, contextvars.Context] | None = None  # what the failure is logged with
    returned: Tree[Any] | None = None
    detached: Any = ()  # a list of trees, once there is one
    size = 0  # roughly, the bytes that the report takes
    committed = False  # in the handler's own transaction, so that there is nothing left to report
    transaction: Transaction | None = None
    members: Sequence[Run] = ()  # of a batch
    called: Sequence[Run] = ()  # the members whose items the handler got
    waited = False  # to fill, for so long that some of its jobs may have been paused
    batch: Run | None = None  # set if its batch enqueued trees, which go with any job that succeeds
    trace: str | None = None  # of its own span
    start_by = 0.0  # set from a rate's counting it until it starts
    deadline = 0.0
    halted: StopReason | None = None
    halted_at = 0.0
    coroutine: asyncio.Task[None] | None = None
    noticed_halt = False
    handler_ended = False

    def __init__(self, job: ClaimedJob, lease: int, task: TaskDefinition, runtime: Runtime) -> None:
        self.job = job
        self.lease = lease
        self.task = task
        self.runtime = runtime
        self.timeout = task.spec.timeout if job.timeout is None else job.timeout
        self.prepared = not (
            job.args == NOT_LOADED
            or (job.handoff and lacks_args(job, task.signature.names))
            or job.crash_count
            or (job.family and child_results.is_incomplete(job, task))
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
        self._require_running("enqueue")
        measure((tree,))
        if not self.detached:
            self.detached = []
        self.detached.append(tree)

    def _require_running(self, method: str) -> None:
        if self.handler_ended:
            raise LeafworkError(
                f"current().{method}() commits with job {self.id}, whose handler has ended. "
                "Have the handler wait for the thread or task that calls it."
            )

    def connection(self) -> psycopg.Connection[Any]:
        self._require_running("connection")
        if self.task.is_async:
            raise ConfigurationError(
                "an async handler takes its connection with `await current().aconnection()`."
            )
        self.transaction = self.transaction or Transaction(self.runtime.pools)
        return self.transaction.connection()

    async def aconnection(self) -> psycopg.AsyncConnection[Any]:
        self._require_running("aconnection")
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
        if element := element_of(self.job):
            self.headers = element.headers
            return self.task.signature.decode_variables(self.job.args)
        return self.task.signature.decode_arguments(self.job.args)

    def call(self) -> Any:
        task, job = self.task, self.job
        if job.handoff:
            return task.function(*[Results(())] * task.takes_results, **self.arguments())
        if task.takes_results:
            results = child_results.results(job, task, self.runtime.catalog)
            return task.function(results, **task.signature.decode_arguments(job.args))
        if job.family:
            child_results.require_success(job)
        return task.function(**task.signature.decode_arguments(job.args))

    def halt(self, reason: StopReason, now: float) -> None:
        """Tells the handler to stop. Called on the event loop."""
        if self.halted is None:
            self.halted, self.halted_at = reason, now
            if self.coroutine:
                self.noticed_halt = True
                self.coroutine.cancel()

    def succeed(self, value: Any) -> None:
        # A handler that finished through a shutdown without noticing it has done its work in full.
        if self.halted and (self.noticed_halt or self.halted is not StopReason.SHUTDOWN):
            self.fail(None)
            return
        try:
            if isinstance(value, Tree):
                self.returned, self.result = value, b"null"
            elif self.job.handoff:
                self.result = self.task.signature.encode_variables(value)
            else:
                self.result = self.task.signature.result.encode(value)
            self.size = len(self.result)
            if self.returned or self.detached:
                jobs, size = measure((*self.detached, *[value] * bool(self.returned)))
                self.size += size + 100 * jobs
        except InvalidValue as error:
            self.record(describe_error(error), error, delay=None)

    def fail(self, error: BaseException | None) -> None:
        self.result = None
        if self.halted is StopReason.TIMEOUT:
            self.record(timeout_error(self.timeout or 0), error, self.backoff())
        elif self.halted or error is None:
            # A snooze clears the strike that this start got, which was through no fault of the job's.
            self.failure = Failure(None, None, 0) if self.job.crash_count else None
        else:
            try:
                self._act_on(deciding_error(error), error)
            except BaseException as mistake:  # an exception's class may raise wherever it is read
                text = f"{type(error).__name__}: <reading the exception raised {type(mistake).__name__}>"
                self.record(text, None, self.backoff())

    def _act_on(self, cause: BaseException, raised: BaseException) -> None:
        if isinstance(cause, BpmnError) and self.job.handoff:
            try:
                self.result = thrown_result(cause)
            except InvalidValue as mistake:
                self.record(describe_error(mistake), raised, delay=None)
        elif isinstance(cause, Snooze | Retry) and cause.delay is not None:
            try:
                delay = seconds(cause.delay, f"the delay of {type(cause).__name__}")
            except ConfigurationError as mistake:
                self.fail(mistake.with_traceback(cause.__traceback__))
            else:
                self.record(None if isinstance(cause, Snooze) else describe_error(raised), raised, delay)
        else:
            self.record(
                describe_error(raised), raised, None if isinstance(cause, Permanent) else self.backoff()
            )

    def backoff(self) -> float:
        try:
            return self.task.retry_delay(self.attempt)
        except BaseException:
            log.exception("the backoff of %r failed, so job %s would wait a minute", self.type, self.id)
            return 60

    def record(self, text: str | None, error: BaseException | None, delay: float | None) -> None:
        self.result = None
        if text is None:
            self.failure = Failure(None, None, delay)
            return
        trace = (
            None
            if error is None
            else storable(format_traceback(error, _handler_frames(error)), MAX_TRACEBACK)
        )
        self.failure = Failure(storable(text, MAX_ERROR), trace, delay)
        self.raised = error, contextvars.copy_context()

    def log_failure(self, died: bool) -> None:
        """Called with the report's answer, which tells a death from a retry. It logs in the handler's
        context, where an error tracker or a log filter may keep what it knows of the job."""
        if not (self.raised and self.failure and (text := self.failure.error)):
            return
        (error, context), self.raised = self.raised, None
        if not died:
            trace = None if isinstance(error, Retry) else self.failure.traceback
            message = "job %s (%s) failed on attempt %s: %s%s"
            detail = f"\n{trace.rstrip()}" if trace else ""
            context.run(
                log.warning, message, self.id, self.type, self.attempt, text, detail, extra=about(self)
            )
            return
        if error is None or self.halted is StopReason.TIMEOUT or not is_printable(error):
            error = JobFailed(text, text).with_traceback(None if error is None else error.__traceback__)
        elif not isinstance(error, BaseExceptionGroup) or "\n" not in text:
            error = deciding_error(error)
        context.run(log_death, self.id, self.type, self.attempt, text, error, _handler_frames(error))
