"""Django's TaskResult, from what Leafwork stores.

Django asks for things that a job does not keep: when and where each attempt began, and the class of each
exception. For a success they are stored beside the return value. For a failure they are in a note on the
exception, which is stored as the last line of its traceback.
"""

import re
from datetime import UTC, datetime
from typing import Any

import msgspec
from django.conf import settings
from django.utils import timezone

from leafwork.django.framework import base
from leafwork.jobs.records import Claim, FailedAttempt, Record

Status = base.TaskResultStatus

_STATUSES = {
    "running": Status.RUNNING,
    "succeeded": Status.SUCCESSFUL,
    "dead": Status.FAILED,
    "cancelled": Status.FAILED,
}
_NOTE = re.compile(r"\((\S+), in the attempt begun at (\S+) by worker (\S+)\)\n")


class Sent(msgspec.Struct, omit_defaults=True):
    """How a task was enqueued. It is stored with the arguments, which spares the worker a query."""

    at: datetime | None = None
    backend: str | None = None
    priority: int | None = None
    run_after: datetime | None = None


class Call(msgspec.Struct, forbid_unknown_fields=True):
    """The arguments of a Django task's job."""

    args: list[Any]
    kwargs: dict[str, Any]
    sent: Sent | None = None


class Returned(msgspec.Struct):
    """The result of a Django task's job."""

    value: Any
    began: Claim


def class_path(error: BaseException) -> str:
    return f"{type(error).__module__}.{type(error).__qualname__}"


def note(error: BaseException, began: Claim) -> str:
    return f"({class_path(error)}, in the attempt begun at {began.at.isoformat()} by worker {began.worker})"


def local(time: datetime | None) -> datetime | None:
    """A time as Django's `timezone.now()` would give it."""
    if time is None:
        return None
    return time.astimezone(UTC) if settings.USE_TZ else timezone.make_naive(time)


def update(result: Any, **fields: object) -> None:
    """A result is frozen for users. Django's own backends change it in this way."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def new_result(task: Any, id: int, call: Call) -> Any:
    """A result as it stands before the first attempt."""
    return base.TaskResult(
        task=task,
        id=str(id),
        status=Status.READY,
        enqueued_at=local(call.sent.at if call.sent else None),
        started_at=None,
        finished_at=None,
        last_attempted_at=None,
        args=call.args,
        kwargs=call.kwargs,
        backend=task.backend,
        errors=[],
        worker_ids=[],
    )


def as_sent(task: Any, queue: str, sent: Sent | None) -> Any:
    """The task with the changes that `using` had made to it."""
    sent = sent or Sent()
    return task.using(
        queue_name=queue, backend=sent.backend, priority=sent.priority, run_after=local(sent.run_after)
    )


def add_attempt(result: Any, began: Claim | None) -> None:
    result.worker_ids.append(began.worker or "" if began else "")
    if began:
        update(result, started_at=result.started_at or local(began.at), last_attempted_at=local(began.at))


def add_error(result: Any, path: str, traceback: str) -> None:
    result.errors.append(base.TaskError(exception_class_path=path, traceback=traceback))


def add_failures(result: Any, failures: list[FailedAttempt], attempts: int) -> None:
    """Adds that many past attempts. Only the latest failures are kept, so the others are blank."""
    result.worker_ids.extend([""] * (attempts - len(failures)))
    for failure in failures:
        if notes := _NOTE.findall(failure.traceback or ""):
            path, at, worker = notes[-1]
            add_attempt(result, Claim(datetime.fromisoformat(at), worker))
        else:  # the task did not raise: it was cut off, or could not be called
            path = "builtins.TimeoutError" if failure.error.startswith("Timeout") else "leafwork.JobFailed"
            add_attempt(result, None)
        add_error(result, path, failure.traceback or failure.error)


def stored_result(task: Any, call: Call, record: Record) -> Any:
    status, detail = record.status, record.detail
    result = new_result(task, status.id, call)
    add_failures(result, status.failures, status.attempt - (status.state in ("running", "succeeded")))
    if status.state == "running":
        add_attempt(result, record.claim)
    elif status.state == "succeeded":
        returned = msgspec.json.decode(detail.result, type=Returned | None)
        add_attempt(result, returned.began if returned else None)
        update(result, _return_value=returned.value if returned else None)
    elif status.state == "cancelled":
        add_error(result, "leafwork.JobCancelled", status.error or "")
    elif status.state == "dead" and not result.errors:
        add_error(result, "leafwork.JobFailed", status.error or "")
    update(
        result,
        status=_STATUSES.get(status.state, Status.READY),
        enqueued_at=result.enqueued_at or local(detail.created_at),
        finished_at=local(detail.finished_at),
    )
    return result
