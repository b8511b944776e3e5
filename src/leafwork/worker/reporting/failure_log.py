"""The log record of a failed attempt: a warning if the job will run again, and an error if it is dead."""

import logging

from leafwork.errors import JobFailed, Retry
from leafwork.jobs.failures import deciding_error, is_printable
from leafwork.worker.execution.attempt import Attempt
from leafwork.worker.execution.outcomes import Failed, handler_frames
from leafwork.worker.logs import job_fields, log_death

log = logging.getLogger("leafwork")


def log_failure(attempt: Attempt, failure: Failed, died: bool) -> None:
    """Logs in the handler's context, where an error tracker or a filter may keep what it knows of the job."""
    if failure.logged and not died:  # the report was sent twice
        return
    failure.logged = True
    # The exception's frames refer to the attempt, so dropping it saves the garbage collector a cycle.
    error, failure.exception = failure.exception, None
    job, text = (attempt.job.id, attempt.runner.task.name, attempt.job.attempt), failure.error
    if not died:
        detail = (
            f"\n{failure.traceback.rstrip()}" if failure.traceback and not isinstance(error, Retry) else ""
        )
        message = "job %s (%s) failed on attempt %s: %s%s"
        failure.context.run(log.warning, message, *job, text, detail, extra=job_fields(*job))
        return
    if error is None or failure.timed_out or not is_printable(error):
        error = JobFailed(text, text).with_traceback(None if error is None else error.__traceback__)
    elif not isinstance(error, BaseExceptionGroup) or "\n" not in text:  # a group of one is unwrapped
        error = deciding_error(error)
    failure.context.run(log_death, *job, text, error, handler_frames(error))
