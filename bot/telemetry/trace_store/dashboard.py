"""Volume, outcomes, latency, tokens and cost over time, from the hourly counts."""

import math
import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.telemetry.trace_store.records import HOUR_SECONDS, build_hour_key, get_bucket_seconds


class Period(BaseModel, frozen=True):
    started_at: int
    questions: int
    decisions: dict[str, int]
    median_seconds: float | None
    p95_seconds: float | None
    input_tokens: int
    output_tokens: int
    dollars: float


class Dashboard(BaseModel, frozen=True):
    total: Period
    period_seconds: int
    periods: tuple[Period, ...]
    """Oldest first. The last one is still running."""


async def load_dashboard(redis: Redis, collections: Collection[str] | None, days: int) -> Dashboard:
    """Aggregate by hour if `days` is 1, otherwise by UTC day."""
    period_hours = 1 if days == 1 else 24
    end = (int(time.time() // HOUR_SECONDS) // period_hours + 1) * period_hours
    hours = range(end - days * 24, end)
    pipeline = redis.pipeline(transaction=False)
    for hour in hours:
        pipeline.hgetall(build_hour_key(hour))
    counts = await pipeline.execute()
    return Dashboard(
        total=_aggregate_period(hours[0], counts, collections),
        period_seconds=period_hours * HOUR_SECONDS,
        periods=tuple(
            _aggregate_period(hours[index], counts[index : index + period_hours], collections)
            for index in range(0, len(hours), period_hours)
        ),
    )


def _aggregate_period(
    hour: int, counts: Iterable[Mapping[str, str]], collections: Collection[str] | None
) -> Period:
    sums: defaultdict[str, float] = defaultdict(float)
    for fields in counts:
        for field, amount in fields.items():
            scope, _, measure = field.partition(" ")
            if collections is None or set(scope.split(",")) <= set(collections):
                sums[measure] += float(amount)

    def extract_counts(prefix: str) -> dict[str, int]:
        return {
            measure.removeprefix(prefix): int(count)
            for measure, count in sums.items()
            if measure.startswith(prefix)
        }

    decisions, latencies = extract_counts("decision:"), extract_counts("latency:")
    return Period(
        started_at=hour * HOUR_SECONDS,
        questions=sum(decisions.values()),
        decisions=decisions,
        median_seconds=_compute_percentile(latencies, 0.5),
        p95_seconds=_compute_percentile(latencies, 0.95),
        input_tokens=int(sums["input_tokens"]),
        output_tokens=int(sums["output_tokens"]),
        dollars=sums["dollars"],
    )


def _compute_percentile(buckets: Mapping[str, int], quantile: float) -> float | None:
    rank = math.ceil(sum(buckets.values()) * quantile)
    for bucket in sorted(buckets, key=int):
        rank -= buckets[bucket]
        if rank <= 0:
            return get_bucket_seconds(int(bucket))
    return None
