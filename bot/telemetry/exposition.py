"""The whole deployment's metrics, read from Redis, in Prometheus's text format."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily
from redis.asyncio import Redis

from adapters.queues.inbox import Inbox
from adapters.queues.outbox import build_stream_key
from bot.storage import heartbeats
from bot.telemetry.metrics import BUCKET_SECONDS, TOTALS_KEY, Series
from workers.jobs.queues import JobQueues

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4

_COUNTERS = {
    "requests": ("Events that a desk handled.", ("platform", "event", "decision")),
    "step_failures": ("Steps that failed.", ("step",)),
    "stops": ("Requests on which the model's work was stopped.", ("cause",)),
    "tool_calls": ("Read-only tool calls and approved actions.", ("tool", "result")),
    "model_tokens": ("Tokens read and written.", ("model", "direction")),
    "model_dollars": ("What the model cost.", ("model",)),
}


@dataclass(frozen=True)
class _StaticCollector:
    metrics: list[Metric]

    def collect(self) -> list[Metric]:
        return self.metrics


async def render_metrics(redis: Redis, platforms: Sequence[str]) -> bytes:
    """`platforms` are the chat platforms that should be connected."""
    totals = {}
    for field, amount in (await redis.hgetall(TOTALS_KEY)).items():
        metric, labels, bucket = json.loads(field)
        totals[Series(metric, tuple(labels), bucket)] = float(amount)
    gauges = await _read_gauges(redis, ("web", *platforms))
    return generate_latest(
        _StaticCollector([*_build_counters(totals), _build_step_histogram(totals), *gauges])
    )


def _build_counters(totals: Mapping[Series, float]) -> Iterator[Metric]:
    for name, (description, labels) in _COUNTERS.items():
        family = CounterMetricFamily(f"deskcrew_{name}", description, labels=labels)
        for series in sorted(series for series in totals if series.metric == name):
            family.add_metric(series.labels, totals[series])
        yield family


def _build_step_histogram(totals: Mapping[Series, float]) -> Metric:
    steps: defaultdict[tuple[str, ...], dict[float | None, float]] = defaultdict(dict)
    for series, amount in totals.items():
        if series.metric == "step_seconds":
            steps[series.labels][series.bucket] = amount
    family = HistogramMetricFamily("deskcrew_step_seconds", "Time a step took.", labels=["step"])
    bounds = [*map(str, map(float, BUCKET_SECONDS[:-1])), "+Inf"]
    for labels, parts in sorted(steps.items()):
        counts = accumulate(parts.get(bound, 0) for bound in BUCKET_SECONDS)
        family.add_metric(labels, list(zip(bounds, counts, strict=True)), parts[None])
    return family


async def _read_gauges(redis: Redis, platforms: Sequence[str]) -> list[Metric]:
    running = Counter(heartbeat.role for heartbeat in await heartbeats.list_live_processes(redis))
    errors = await heartbeats.get_component_errors(redis)
    ready = {
        component: errors.get(component, "no heartbeat") is None
        for component in ("store", *platforms)
    }
    inbox, queues = Inbox(redis), JobQueues(redis)
    waiting = {
        "messages": await inbox.count_pending_events("messages"),
        "clicks": await inbox.count_pending_events("clicks"),
        "actions": await queues.count_queued_jobs("actions"),
        "indexing": await queues.count_queued_jobs("indexing"),
    }
    unsent = {platform: await redis.xlen(build_stream_key(platform)) for platform in platforms}
    return [
        _build_gauge(
            "processes",
            "Live processes.",
            "role",
            {role: running[role] for role in heartbeats.ROLES},
        ),
        _build_gauge("ready", "1 while the store or a platform answers.", "part", ready),
        _build_gauge("waiting", "Events and jobs that wait.", "queue", waiting),
        _build_gauge("unsent", "Messages that wait for a platform.", "platform", unsent),
    ]


def _build_gauge(name: str, description: str, label: str, values: Mapping[str, float]) -> Metric:
    family = GaugeMetricFamily(f"deskcrew_{name}", description, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
