"""Writes spans to Redis from a background thread. Ending a span only queues it."""

import json
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor
from opentelemetry.sdk.trace.export import BatchSpanProcessor, SpanExporter, SpanExportResult
from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import RedisError
from redis.retry import Retry

from bot.config.console_settings import ConsoleSettings
from bot.telemetry.trace_store import records
from bot.telemetry.trace_store.records import AttributeValue, SpanRecord, TraceSummary
from knowledge.text import replace_surrogates

MAX_SPANS = 200
MAX_ATTRIBUTE_CHARACTERS = 4_000

_DAY_SECONDS = 24 * records.HOUR_SECONDS
_MAX_QUESTION_CHARACTERS = 200
_MAX_UNFINISHED_TRACES = 2_000
_UNFINISHED_TTL_SECONDS = 15 * 60
_MAX_QUEUED_SPANS = 8_192
_FLUSH_INTERVAL_MS = 250
_STORED_ATTRIBUTE_PREFIXES = ("deskcrew.", "gen_ai.", "error.type")

_STORE_SPANS_SCRIPT = """
local key, finished, unfinished = unpack(KEYS)
local batch = cjson.decode(ARGV[1])
local function drop_oldest(index, max_count)
  for _, old in ipairs(redis.call('ZRANGE', index, 0, -max_count - 1)) do
    redis.call('DEL', old)
    redis.call('ZREM', index, old)
  end
end

local capacity = batch.max_spans - redis.call('HLEN', key)
for _, span in ipairs(batch.spans) do
  if capacity > 0 then capacity = capacity - redis.call('HSETNX', key, span[1], span[2]) end
end
for _, request in ipairs(batch.requests) do
  for field, amount in pairs(request.counts) do
    redis.call('HINCRBYFLOAT', request.hour, field, amount)
  end
  redis.call('EXPIRE', request.hour, batch.count_ttl_seconds)
  redis.call('HSETNX', key, request.span[1], request.span[2])
  if tonumber(redis.call('GET', request.deletion_marker_key) or 0) > request.at then
    redis.call('DEL', key)
  elseif redis.call('HSETNX', key, batch.summary_field, request.summary) == 1 then
    redis.call('EXPIRE', key, batch.ttl_seconds)
    redis.call('ZREM', unfinished, key)
    redis.call('ZADD', finished, request.at, key)
    drop_oldest(finished, batch.max_traces)
  end
end
if redis.call('TTL', key) == -1 then
  redis.call('EXPIRE', key, batch.unfinished_ttl_seconds)
  redis.call('ZADD', unfinished, redis.call('TIME')[1], key)
  drop_oldest(unfinished, batch.max_unfinished)
end
"""


def create_trace_store_processor(redis_url: str, settings: ConsoleSettings) -> SpanProcessor:
    """Return a processor that drops spans if Redis is unreachable or its queue is full."""
    return BatchSpanProcessor(
        _RedisExporter(redis_url, settings),
        max_queue_size=_MAX_QUEUED_SPANS,
        schedule_delay_millis=_FLUSH_INTERVAL_MS,
        max_export_batch_size=512,
    )


class _RedisExporter(SpanExporter):
    def __init__(self, redis_url: str, settings: ConsoleSettings) -> None:
        # No retries: a resent batch would be counted twice.
        self._redis = Redis.from_url(redis_url, retry=Retry(NoBackoff(), 0))
        self._store_spans_script = self._redis.register_script(_STORE_SPANS_SCRIPT)
        self._limits = {
            "max_traces": settings.traces,
            "ttl_seconds": settings.trace_days * _DAY_SECONDS,
            "max_spans": MAX_SPANS,
            "max_unfinished": _MAX_UNFINISHED_TRACES if settings.traces else 0,
            "unfinished_ttl_seconds": _UNFINISHED_TTL_SECONDS,
            "count_ttl_seconds": (records.COUNT_RETENTION_DAYS + 1) * _DAY_SECONDS,
            "summary_field": records.SUMMARY_FIELD,
        }

    def export(self, spans: Sequence[ReadableSpan]) -> SpanExportResult:
        traces: defaultdict[str, list[ReadableSpan]] = defaultdict(list)
        for span in spans:
            if span.context:
                traces[trace.format_trace_id(span.context.trace_id)].append(span)
        pipeline = self._redis.pipeline(transaction=False)
        for trace_id, trace_spans in traces.items():
            batch = {
                "spans": [_serialize_span(span) for span in trace_spans],
                "requests": [
                    _summarize_request(trace_id, span)
                    for span in trace_spans
                    if span.name == "request"
                ],
            }
            keys = [
                records.build_trace_key(trace_id),
                records.FINISHED_INDEX_KEY,
                records.UNFINISHED_INDEX_KEY,
            ]
            self._store_spans_script(
                keys=keys, args=[json.dumps(self._limits | batch)], client=pipeline
            )
        try:
            pipeline.execute()
        except RedisError:
            return SpanExportResult.FAILURE
        return SpanExportResult.SUCCESS

    def shutdown(self) -> None:
        self._redis.close()


def _serialize_span(span: ReadableSpan) -> tuple[str, str]:
    """Events and the status's description are left out: they may quote an exception."""
    attributes = {
        name: _convert_attribute(value)
        for name, value in (span.attributes or {}).items()
        if name.startswith(_STORED_ATTRIBUTE_PREFIXES)
    }
    record = SpanRecord(
        id=trace.format_span_id(span.context.span_id if span.context else 0),
        parent=trace.format_span_id(span.parent.span_id) if span.parent else None,
        name=span.name,
        role=str(span.resource.attributes.get("deskcrew.role", "")),
        failed=not span.status.is_ok or "error.type" in attributes,
        attributes=attributes,
        **_get_span_timing(span),
    )
    return record.id, record.model_dump_json()


def _summarize_request(trace_id: str, span: ReadableSpan) -> dict[str, object]:
    attributes: dict[str, Any] = dict(span.attributes or {})
    summary = TraceSummary(
        id=trace_id,
        person=attributes.get("deskcrew.person", ""),
        platform=attributes.get("deskcrew.platform", ""),
        event=attributes.get("deskcrew.event", ""),
        conversation=attributes.get("deskcrew.conversation", ""),
        collections=attributes.get("deskcrew.collections"),
        decision=attributes.get("deskcrew.decision"),
        question=_truncate_text(
            attributes.get("deskcrew.text.question", ""), _MAX_QUESTION_CHARACTERS
        ),
        dollars=attributes.get("deskcrew.dollars", 0),
        input_tokens=attributes.get("deskcrew.input_tokens", 0),
        output_tokens=attributes.get("deskcrew.output_tokens", 0),
        **_get_span_timing(span),
    )
    measures = {
        f"decision:{summary.decision}": 1,
        f"latency:{records.get_latency_bucket(summary.seconds)}": 1,
        "dollars": summary.dollars,
        "input_tokens": summary.input_tokens,
        "output_tokens": summary.output_tokens,
    }
    scope = ",".join(summary.collections or ())
    return {
        "span": _serialize_span(span),
        "summary": summary.model_dump_json(),
        "at": summary.started_at,
        "deletion_marker_key": records.build_deletion_marker_key(summary.person),
        "hour": records.build_hour_key(int(summary.started_at // records.HOUR_SECONDS)),
        "counts": {f"{scope} {m}": f"{n:f}" for m, n in measures.items() if n and summary.decision},
    }


def _get_span_timing(span: ReadableSpan) -> dict[str, float]:
    start, end = span.start_time or 0, span.end_time or 0
    return {"started_at": start / 1e9, "seconds": (end - start) / 1e9}


def _convert_attribute(value: object) -> AttributeValue:
    if isinstance(value, bool | int | float):
        return value
    text = ", ".join(map(str, value)) if isinstance(value, tuple) else str(value)
    return _truncate_text(text, MAX_ATTRIBUTE_CHARACTERS)


def _truncate_text(text: str, max_length: int) -> str:
    truncated = text if len(text) <= max_length else f"{text[: max_length - 1]}…"
    return replace_surrogates(truncated)
