"""Spans that continue a request's trace in another process."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from opentelemetry import propagate, trace


@contextmanager
def start_span(
    name: str, attributes: Mapping[str, str], parent: Mapping[str, str] | None = None
) -> Iterator[str]:
    """Start a span and yield its trace id, which is also the reference in an error reply."""
    with trace.get_tracer(__name__).start_as_current_span(
        name,
        context=propagate.extract(parent) if parent else None,
        attributes=attributes,
        # An exception's message may quote a user's text.
        record_exception=False,
        set_status_on_exception=False,
    ) as span:
        try:
            yield trace.format_trace_id(span.get_span_context().trace_id)
        except Exception as error:
            mark_span_failed(error)
            raise


def mark_span_failed(error: BaseException) -> None:
    """Mark the current span as failed with the type of `error`, but not its message."""
    span = trace.get_current_span()
    span.set_status(trace.StatusCode.ERROR)
    span.set_attribute("error.type", type(error).__qualname__)


def get_current_trace_id() -> str | None:
    context = trace.get_current_span().get_span_context()
    return trace.format_trace_id(context.trace_id) if context.is_valid else None
