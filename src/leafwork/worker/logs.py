"""Log records that name their job, as text or as JSON. A job's arguments are never logged."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic
from types import TracebackType
from typing import Literal

from leafwork.jobs.context import current, running_job

log = logging.getLogger("leafwork")


def job_fields(id: int, type: str, attempt: int) -> dict[str, object]:
    return {"job_id": id, "job_type": type, "job_attempt": attempt}


def log_death(
    id: int, job_type: str, attempt: int, text: str, error: BaseException, frames: TracebackType | None = None
) -> None:
    exc_info = type(error), error, frames
    log.error(
        "job %s (%s) is dead: %s",
        id,
        job_type,
        text,
        exc_info=exc_info,
        extra=job_fields(id, job_type, attempt),
    )


def add_job(record: logging.LogRecord) -> bool:
    """A filter for a log handler: gives records from inside a job `job_id`, `job_type` and `job_attempt`."""
    if job := running_job.get(None):
        own = {name: value for name, value in vars(record).items() if name.startswith("job_")}
        vars(record).update(job_fields(job.id, job.type, job.attempt), **own)
    return True


@contextmanager
def timed(_: object) -> Iterator[None]:
    job, started = current(), monotonic()
    yield
    fields = job_fields(job.id, job.type, job.attempt)
    log.debug("job %s (%s) returned after %.3f s", job.id, job.type, monotonic() - started, extra=fields)


class _Text(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:  # noqa: N802
        fields = vars(record)
        job = (
            f"[{fields['job_type']} {fields['job_id']}] "
            if "job_id" in fields and record.name != log.name
            else ""
        )
        # Further lines are indented, so that no text can pass for a record of its own.
        return f"{self.formatTime(record)} {record.levelname} {job}{record.message}".replace("\n", "\n  ")


class _Json(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
            **{name: value for name, value in vars(record).items() if name.startswith("job_")},
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields, default=str)


@dataclass(frozen=True, kw_only=True)
class LogSettings:
    log_level: Literal["debug", "info", "warning", "error"] = "info"
    """debug adds a line for each job."""
    log_format: Literal["text", "json"] = "text"
    """Both go to standard error."""

    def apply(self) -> None:
        """An app that has set up logging itself keeps its handlers, which get the job's fields."""
        level, root = self.log_level.upper(), logging.getLogger()
        log.setLevel(level)
        if not root.handlers:
            root.addHandler(handler := logging.StreamHandler())
            handler.setFormatter(_Json() if self.log_format == "json" else _Text())
            root.setLevel(max(log.level, logging.INFO))
            logging.getLogger("psycopg.pool").setLevel(logging.WARNING)
            logging.getLogger("watchfiles").setLevel(logging.WARNING)
        for each in root.handlers:
            each.addFilter(add_job)
