"""The OpenTelemetry span of one call of a handler. Imported only where tracing is on."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from leafwork.client import tracing
from leafwork.errors import Snooze
from leafwork.jobs.failures import deciding_error
from leafwork.worker.execution.attempt import Call


@contextmanager
def span_of(call: Call) -> Iterator[None]:
    """A batch continues its first job's trace, and links to the others'."""
    job, type = call.attempts[0].job, call.runner.task.name
    others = {attempt.job.trace for attempt in call.attempts} - {job.trace, None}
    with trace.get_tracer("leafwork").start_as_current_span(
        f"process {type}",
        tracing.restore(job.trace),
        trace.SpanKind.CONSUMER,
        links=[
            trace.Link(trace.get_current_span(tracing.restore(other)).get_span_context()) for other in others
        ],
        attributes={
            "messaging.system": "leafwork",
            "messaging.operation.type": "process",
            "messaging.destination.name": type,
            "messaging.message.id": str(job.id),
            "leafwork.root_id": job.root_id,
            "leafwork.attempt": job.attempt,
        },
    ):
        call.trace = tracing.current_context()
        try:
            yield
        except BaseException as error:
            if not isinstance(deciding_error(error), Snooze):
                raise
            snooze = error  # raised again outside the span, so that it is not recorded as an error
        else:
            return
    raise snooze
