"""The OpenTelemetry span of one call of a handler. Imported only where tracing is on."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from leafwork.client import tracing
from leafwork.errors import Snooze
from leafwork.jobs.failures import deciding_error
from leafwork.worker.execution.attempt import Call, StopReason


@contextmanager
def span_of(call: Call) -> Iterator[None]:
    """A batch continues its first job's trace, and links to the others'."""
    stored = call.attempts[0].job.trace
    others = {attempt.job.trace for attempt in call.attempts} - {stored, None}
    with trace.get_tracer("leafwork").start_as_current_span(
        f"process {call.runner.task.name}",
        tracing.restore(stored),
        trace.SpanKind.CONSUMER,
        links=[
            trace.Link(trace.get_current_span(tracing.restore(other)).get_span_context()) for other in others
        ],
        attributes=_attributes(call),
    ) as span:
        call.trace = tracing.current_context()
        try:
            yield
        except BaseException as error:
            if not isinstance(cause := deciding_error(error), Snooze):
                if isinstance(error, Exception):
                    span.set_attribute("error.type", tracing.error_type(cause))
                raise
            snooze = error  # raised again outside the span, so that it is not recorded as an error
        else:
            return
        finally:
            if call.stop_reason is StopReason.TIMEOUT:
                span.set_attribute("error.type", "timeout")
                span.set_status(trace.StatusCode.ERROR)
    raise snooze


def _attributes(call: Call) -> dict[str, str | int]:
    """As OpenTelemetry's messaging conventions name them. Those of one job are left out for a batch."""
    common = {
        "messaging.system": "leafwork",
        "messaging.operation.name": "process",
        "messaging.operation.type": "process",
        "messaging.destination.name": call.runner.task.name,
    }
    if len(call.attempts) > 1:
        return {**common, "messaging.batch.message_count": len(call.attempts)}
    job = call.attempts[0].job
    return {
        **common,
        "messaging.message.id": str(job.id),
        "leafwork.root_id": job.root_id,
        "leafwork.attempt": job.attempt,
    }
