import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider

from bot.config.console_settings import ConsoleSettings
from bot.telemetry.trace_store import exporter
from bot.telemetry.trace_store.dashboard import load_dashboard
from bot.telemetry.trace_store.store import TraceStore


class TracedProcess:
    def __init__(self, redis_url, **settings):
        self.provider = TracerProvider(shutdown_on_exit=False)
        self.provider.add_span_processor(
            exporter.create_trace_store_processor(redis_url, ConsoleSettings(**settings))
        )
        self.tracer = self.provider.get_tracer("test")

    def record_request(
        self, *, person="web:ada", collections=("default",), seconds=1.0, steps=0, age_seconds=5
    ):
        start = time.time_ns() - int(age_seconds * 1e9)
        attributes = {
            "deskcrew.person": person,
            "deskcrew.collections": collections,
            "deskcrew.decision": "answer",
            "deskcrew.dollars": 0.00025,
            "deskcrew.input_tokens": 100,
            "deskcrew.text.question": "Where is the lift? \ud800" + "x" * 10_000,
            "http.url": "not ours",
        }
        span = self.tracer.start_span("request", attributes=attributes, start_time=start)
        span.record_exception(ValueError("somebody's words"))
        for _ in range(steps):
            self.tracer.start_span("step", trace.set_span_in_context(span)).end()
        span.end(start + int(seconds * 1e9))
        return span

    def flush_spans(self):
        self.provider.force_flush()


@pytest.fixture
def start_process(redis_url):
    started = []

    def create_process(url=redis_url, **settings):
        started.append(TracedProcess(url, **settings))
        return started[-1]

    yield create_process
    for each in started:
        each.provider.shutdown()


def get_trace_id(span):
    return trace.format_trace_id(span.get_span_context().trace_id)


async def test_spans_of_several_processes_form_one_expiring_trace(redis, start_process):
    desk, gateway = start_process(trace_days=2), start_process()
    request = desk.record_request(steps=1)
    gateway.tracer.start_span("send", trace.set_span_in_context(request)).end()
    gateway.flush_spans()
    desk.flush_spans()
    stored_trace = await TraceStore(redis).get_trace(get_trace_id(request), None)
    assert [span.name for span in stored_trace.spans] == ["request", "step", "send"]
    assert len(stored_trace.spans[0].attributes["deskcrew.text.question"]) == 4_000
    assert "words" not in stored_trace.model_dump_json()
    assert "not ours" not in stored_trace.model_dump_json()
    assert await redis.ttl(f"deskcrew:traces:trace:{get_trace_id(request)}") == pytest.approx(
        172_800, abs=600
    )


async def test_trace_and_span_counts_are_bounded(redis, start_process, monkeypatch):
    monkeypatch.setattr(exporter, "_MAX_UNFINISHED_TRACES", 3)
    desk = start_process(traces=5)
    requests = [desk.record_request(age_seconds=100 - number) for number in range(40)]
    requests.append(desk.record_request(steps=exporter.MAX_SPANS + 50))
    for _ in range(40):
        desk.tracer.start_span("receive").end()
    desk.flush_spans()
    assert [s.id for s in await TraceStore(redis).search_traces(None)] == [
        get_trace_id(r) for r in requests[:-6:-1]
    ]
    assert len(await redis.keys("deskcrew:traces:trace:*")) == 5 + 3
    assert (
        len((await TraceStore(redis).get_trace(get_trace_id(requests[-1]), None)).spans)
        == exporter.MAX_SPANS + 1
    )


async def test_dashboard_counts_when_trace_limit_is_zero(redis, start_process):
    desk = start_process(traces=0)
    for seconds in range(1, 21):
        desk.record_request(seconds=seconds, steps=1)
    desk.record_request(collections=("default", "staff"))
    desk.record_request(age_seconds=3 * 86_400)
    desk.flush_spans()
    assert await redis.keys("deskcrew:traces:trace:*") == []
    day = await load_dashboard(redis, ["default"], 1)
    assert (day.total.decisions, day.total.input_tokens) == ({"answer": 20}, 2_000)
    assert day.total.dollars == pytest.approx(0.005)
    assert (day.total.median_seconds, day.total.p95_seconds) == pytest.approx((10, 19), rel=0.05)
    week = await load_dashboard(redis, None, 7)
    assert (len(day.periods), len(week.periods)) == (24, 7)
    assert sum(period.questions for period in week.periods) == week.total.questions == 22


async def test_user_deletion_drops_in_flight_trace(redis, start_process):
    desk, traces = start_process(), TraceStore(redis)
    desk.record_request()
    other_request = desk.record_request(person="web:bo")
    desk.flush_spans()
    assert await traces.delete_user_data("web:ada") == 1
    desk.record_request(steps=2)
    later = desk.record_request(age_seconds=-1)
    desk.flush_spans()
    assert [summary.id for summary in await traces.search_traces(None)] == [
        get_trace_id(later),
        get_trace_id(other_request),
    ]
    assert len(await redis.keys("deskcrew:traces:trace:*")) == 2


def test_spans_are_dropped_silently_without_redis(start_process, tmp_path, caplog):
    desk = start_process(f"unix://{tmp_path}/absent.sock")
    desk.record_request()
    desk.flush_spans()
    assert caplog.records == []
