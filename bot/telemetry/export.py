"""Exports redacted spans to an OTLP receiver from a background thread."""

import logging
import threading
from collections.abc import Sequence

from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from opentelemetry.trace import Link, Status

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 1.0
# Numbers are always exported. A string only if it is named here: an id, a name or a fixed word.
_EXPORTED_STRING_ATTRIBUTES = frozenset(
    {
        "deskcrew.collections",
        "deskcrew.decision",
        "deskcrew.event",
        "deskcrew.person",
        "deskcrew.platform",
        "deskcrew.prompt",
        "deskcrew.route",
        "deskcrew.stopped",
        "deskcrew.verdict",
        "error.type",
        "gen_ai.agent.name",
        "gen_ai.operation.name",
        "gen_ai.provider.name",
        "gen_ai.request.model",
        "gen_ai.response.finish_reasons",
        "gen_ai.tool.call.id",
        "gen_ai.tool.name",
    }
)


class OtlpSpanProcessor(BatchSpanProcessor):
    def __init__(self, url: str) -> None:
        # The SDK logs every attempt, and each line would also become a Sentry event.
        logging.getLogger("opentelemetry.exporter").setLevel(logging.CRITICAL)
        super().__init__(_RedactingExporter(url))

    def shutdown(self) -> None:
        """Wait at most `_SHUTDOWN_TIMEOUT_SECONDS`; the SDK waits 30 s for a silent receiver."""
        shutdown_thread = threading.Thread(target=super().shutdown, daemon=True)
        shutdown_thread.start()
        shutdown_thread.join(_SHUTDOWN_TIMEOUT_SECONDS)


class _RedactingExporter(SpanExporter):
    def __init__(self, url: str) -> None:
        # Pass `url`: the SDK ignores a lowercase variable name and would use its default.
        self._otlp = OTLPSpanExporter(url)
        self._failing = False

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        result = self._otlp.export([redact_span(span) for span in spans])
        failing = result is not SpanExportResult.SUCCESS
        if failing and not self._failing:
            logger.warning(
                "The OTLP receiver is unreachable or refuses traces, which are dropped until it "
                "takes them. Check OTEL_EXPORTER_OTLP_ENDPOINT and OTEL_EXPORTER_OTLP_HEADERS."
            )
        self._failing = failing
        return result

    def shutdown(self) -> None:
        self._otlp.shutdown()  # type: ignore[no-untyped-call]


def redact_span(span: ReadableSpan) -> ReadableSpan:
    """Copy `span` without its events and status description, which hold exception messages."""
    attributes = {
        name: value
        for name, value in (span.attributes or {}).items()
        if name in _EXPORTED_STRING_ATTRIBUTES or isinstance(value, int | float)
    }
    for event in span.events:
        if exception_type := (event.attributes or {}).get("exception.type"):
            attributes.setdefault("error.type", exception_type)
    return ReadableSpan(
        name=span.name,
        context=span.context,
        parent=span.parent,
        resource=span.resource,
        attributes=attributes,
        links=[Link(link.context) for link in span.links],
        kind=span.kind,
        status=Status(span.status.status_code),
        start_time=span.start_time,
        end_time=span.end_time,
        instrumentation_scope=span.instrumentation_scope,
    )
