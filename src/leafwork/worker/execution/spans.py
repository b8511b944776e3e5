"""The OpenTelemetry span of one run. Imported only where tracing is on."""

from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import trace

from leafwork.client import tracing
from leafwork.errors import Snooze
from leafwork.jobs.failures import deciding_error
from leafwork.worker.execution.run import Run


@contextmanager
def span_of(run: Run) -> Iterator[None]:
    """A batch continues its first job's trace, and links to the others'."""
    others = {member.job.trace for member in run.members} - {run.job.trace, None}
    with trace.get_tracer("leafwork").start_as_current_span(
        f"process {run.type}",
        tracing.restore(run.job.trace),
        trace.SpanKind.CONSUMER,
        links=[
            trace.Link(trace.get_current_span(tracing.restore(other)).get_span_context()) for other in others
        ],
        attributes={
            "messaging.system": "leafwork",
            "messaging.operation.type": "process",
            "messaging.destination.name": run.type,
            "messaging.message.id": str(run.id),
            "leafwork.root_id": run.root_id,
            "leafwork.attempt": run.attempt,
        },
    ):
        run.trace = tracing.current_context()
        try:
            yield
        except BaseException as error:
            if not isinstance(deciding_error(error), Snooze):
                raise
            snooze = error  # no failure, so it is raised again only outside the span
        else:
            return
    raise snooze
