"""OpenTelemetry spans. They are made only in a process that has set up a tracer provider."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING

from leafwork.jobs.forest import Forest

if TYPE_CHECKING:
    from opentelemetry.context import Context

_OFF = nullcontext()


def is_on() -> bool:
    """Does not import OpenTelemetry: a process that has not imported it has no tracer provider."""
    trace = sys.modules.get("opentelemetry.trace")
    return trace is not None and not isinstance(
        trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider
    )


def current_context() -> str | None:
    """The current span's W3C context, as jobs store it."""
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    headers: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(headers)
    return " ".join(headers.values()) or None


def restore(stored: str | None) -> Context:
    from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

    parent, _, state = (stored or "").partition(" ")
    return TraceContextTextMapPropagator().extract({"traceparent": parent, "tracestate": state})


def enqueueing(forest: Forest) -> AbstractContextManager[None]:
    return _enqueue_span(forest) if forest.nodes and is_on() else _OFF


@contextmanager
def _enqueue_span(forest: Forest) -> Iterator[None]:
    from opentelemetry import trace

    type = forest.nodes[0].job.type
    attributes: dict[str, str | int] = {
        "messaging.system": "leafwork",
        "messaging.operation.type": "send",
        "messaging.destination.name": type,
        "messaging.batch.message_count": len(forest.nodes),
    }
    with trace.get_tracer("leafwork").start_as_current_span(
        f"enqueue {type}", kind=trace.SpanKind.PRODUCER, attributes=attributes
    ):
        if context := current_context():
            forest.traces[1] = context
        yield
