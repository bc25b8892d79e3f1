"""Counts finished spans in memory, and adds the counts to the deployment's totals in Redis."""

import asyncio
import json
import secrets
import threading
from bisect import bisect_left
from collections import defaultdict
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, suppress
from typing import NamedTuple

from opentelemetry.sdk.trace import ReadableSpan, SpanProcessor, TracerProvider
from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.transport.background_tasks import run_background_tasks

TOTALS_KEY = "deskcrew:metrics:totals"
BUCKET_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, float("inf"))

_FLUSH_INTERVAL_SECONDS = 2
_FINAL_FLUSH_TIMEOUT_SECONDS = 1
# The marker key makes a batch idempotent, so it can be resent after a lost connection.
_ADD_BATCH_SCRIPT = """
if redis.call('SET', KEYS[2], 1, 'NX', 'EX', 600) then
  for i = 1, #ARGV, 2 do redis.call('HINCRBYFLOAT', KEYS[1], ARGV[i], ARGV[i + 1]) end
end
"""


class Series(NamedTuple):
    """One time series. Its JSON form is a field of the hash `TOTALS_KEY`."""

    metric: str
    labels: tuple[str, ...]
    bucket: float | None = None
    """A histogram's upper bound. None for its sum, and for a counter."""


@asynccontextmanager
async def record_span_metrics(provider: TracerProvider, redis: Redis) -> AsyncIterator[None]:
    """Count the spans of `provider` during the block, and flush the counts to `redis`."""
    counter = _SpanCounter(redis)
    provider.add_span_processor(counter)
    try:
        async with run_background_tasks(counter.run_flush_loop()):
            yield
    finally:
        with suppress(RedisError, TimeoutError):
            async with asyncio.timeout(_FINAL_FLUSH_TIMEOUT_SECONDS):
                await counter.flush_counts()


class _SpanCounter(SpanProcessor):
    def __init__(self, redis: Redis) -> None:
        self._add_batch_script = redis.register_script(_ADD_BATCH_SCRIPT)
        self._lock = threading.Lock()
        self._counts: defaultdict[Series, float] = defaultdict(float)
        self._pending_batch: tuple[str, list[str | float]] | None = None

    def on_end(self, span: ReadableSpan) -> None:
        with self._lock:
            for series, amount in _extract_measurements(span):
                self._counts[series] += amount

    async def run_flush_loop(self) -> None:
        while True:
            await asyncio.sleep(_FLUSH_INTERVAL_SECONDS)
            with suppress(RedisError):
                await self.flush_counts()

    async def flush_counts(self) -> None:
        await self._send_pending_batch()
        with self._lock:
            counts, self._counts = self._counts, defaultdict(float)
        if counts:
            pairs = [part for key, amount in counts.items() for part in (json.dumps(key), amount)]
            self._pending_batch = (f"deskcrew:metrics:batch:{secrets.token_hex(8)}", pairs)
            await self._send_pending_batch()

    async def _send_pending_batch(self) -> None:
        if self._pending_batch:
            marker, pairs = self._pending_batch
            await self._add_batch_script(keys=[TOTALS_KEY, marker], args=pairs)
            self._pending_batch = None


def _extract_measurements(span: ReadableSpan) -> Iterator[tuple[Series, float]]:
    """Yield increments. Labels come only from settings and constants, to bound cardinality."""
    attributes = dict(span.attributes or {})
    step, _, subject = span.name.partition(" ")
    failed = not span.status.is_ok
    duration_seconds = ((span.end_time or 0) - (span.start_time or 0)) / 1e9
    yield Series("step_seconds", (step,)), duration_seconds
    yield (
        Series(
            "step_seconds", (step,), BUCKET_SECONDS[bisect_left(BUCKET_SECONDS, duration_seconds)]
        ),
        1,
    )
    if failed:
        yield Series("step_failures", (step,)), 1
    if cause := attributes.get("deskcrew.stopped"):
        yield Series("stops", (str(cause),)), 1
    if step == "request":
        decision = "error" if failed else attributes.get("deskcrew.decision", "none")
        labels = (attributes.get("deskcrew.platform"), attributes.get("deskcrew.event"), decision)
        yield Series("requests", tuple(map(str, labels))), 1
    elif step == "execute_tool":
        yield Series("tool_calls", (subject, "failed" if failed else "ok")), 1
    elif step == "chat":
        for name, series in (
            ("gen_ai.usage.input_tokens", Series("model_tokens", (subject, "input"))),
            ("gen_ai.usage.output_tokens", Series("model_tokens", (subject, "output"))),
            ("deskcrew.dollars", Series("model_dollars", (subject,))),
        ):
            if isinstance(amount := attributes.get(name), int | float):
                yield series, amount
