"""The stored models and Redis keys of spans, traces and hourly counts."""

import math

from pydantic import BaseModel

AttributeValue = str | bool | int | float

KEY_PREFIX = "deskcrew:traces:"
FINISHED_INDEX_KEY = f"{KEY_PREFIX}listed"
"""The traces that have a `request` span, scored by its start time."""
UNFINISHED_INDEX_KEY = f"{KEY_PREFIX}unfinished"
"""The other traces. The `request` span ends last, and some traces never get one."""
SUMMARY_FIELD = "summary"
"""The field of a trace's hash that is not a span."""

HOUR_SECONDS = 3600
COUNT_RETENTION_DAYS = 30
_LATENCY_BUCKET_RATIO = 1.1


class SpanRecord(BaseModel, frozen=True):
    id: str
    parent: str | None
    name: str
    role: str
    """The process that it ran in."""
    started_at: float
    seconds: float
    failed: bool
    attributes: dict[str, AttributeValue]


class TraceSummary(BaseModel, frozen=True):
    id: str
    started_at: float
    seconds: float
    person: str
    platform: str
    event: str
    conversation: str = ""
    """The conversation's key. Empty where the desk did not record it."""
    collections: tuple[str, ...] | None
    """None if the desk did not record them, as for a click on a card."""
    decision: str | None
    question: str
    """Masked and truncated."""
    dollars: float
    input_tokens: int
    output_tokens: int


def build_trace_key(trace_id: str) -> str:
    return f"{KEY_PREFIX}trace:{trace_id}"


def build_hour_key(hour: int) -> str:
    """Return the key of a hash with fields `COLLECTIONS MEASURE`. `hour` counts from the epoch."""
    return f"{KEY_PREFIX}hour:{hour}"


def build_deletion_marker_key(user_id: str) -> str:
    return f"{KEY_PREFIX}forgotten:{user_id}"


def get_latency_bucket(seconds: float) -> int:
    return round(math.log(max(seconds * 1000, 1), _LATENCY_BUCKET_RATIO))


def get_bucket_seconds(bucket: int) -> float:
    """Return a latency within 5% of every latency in `bucket`."""
    return _LATENCY_BUCKET_RATIO**bucket / 1000
