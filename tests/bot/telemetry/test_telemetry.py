import asyncio
import logging
import os
import subprocess
import sys
import time

import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from prometheus_client.parser import text_string_to_metric_families
from pydantic import ValidationError
from redis.asyncio import Redis
from redis.exceptions import ConnectionError as RedisConnectionError

from adapters.transport.background_tasks import run_background_tasks
from bot.config.core_settings import CoreSettings
from bot.config.otel_settings import OtelSettings
from bot.runtime import probes
from bot.storage.heartbeats import HeartbeatPublisher
from bot.telemetry import metrics
from bot.telemetry.export import OtlpSpanProcessor
from bot.telemetry.exposition import render_metrics
from bot.telemetry.setup import FirstPartyTracerProvider
from tests.fakes.telemetry.receivers import open_receivers, parse_log_lines
from tests.support.platform_harness import wait_until


def create_provider():
    return FirstPartyTracerProvider(Resource({"deskcrew.role": "test"}))


def record_span(provider, name, duration_seconds=0.0, attributes=None):
    span = provider.get_tracer("bot.test").start_span(name, attributes=attributes, start_time=1)
    span.end(1 + int(duration_seconds * 1e9))
    return span


async def scrape_metrics(redis):
    page = (await render_metrics(redis, ["slack"])).decode()
    families = text_string_to_metric_families(page)
    return {(s.name, *s.labels.values()): s.value for f in families for s in f.samples}


@pytest.fixture
async def receivers(monkeypatch):
    async with open_receivers() as receivers:
        for name, value in receivers.environment.items():
            monkeypatch.setenv(name, value)
        yield receivers


async def test_receiver_outage_logs_one_warning(receivers, monkeypatch, caplog):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "Authorization=wrong")
    provider = create_provider()
    provider.add_span_processor(OtlpSpanProcessor(OtelSettings().traces_url))
    with caplog.at_level(logging.WARNING):
        for _ in range(3):
            record_span(provider, "request")
            await asyncio.to_thread(provider.force_flush)
    provider.shutdown()
    assert receivers.rejected_count == 3
    (record,) = caplog.records
    assert "OTEL_EXPORTER_OTLP_ENDPOINT" in record.message


async def test_exports_only_allowed_strings_to_lowercase_endpoint_variable(receivers, monkeypatch):
    monkeypatch.setenv("otel_exporter_otlp_endpoint", os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"])
    monkeypatch.delenv("OTEL_EXPORTER_OTLP_ENDPOINT")
    provider = create_provider()
    provider.add_span_processor(OtlpSpanProcessor(OtelSettings().traces_url))
    exported = {"deskcrew.route": "routine", "deskcrew.passages": 3}
    record_span(
        provider, "route", attributes=exported | {"deskcrew.query": "a", "deskcrew.words": ["a"]}
    )
    await asyncio.to_thread(provider.shutdown)
    await wait_until(lambda: receivers.spans)
    assert [span.attributes for span in receivers.spans] == [exported]


async def test_sampling_and_sdk_disabled_affect_only_export(receivers, redis, monkeypatch):
    monkeypatch.setenv("OTEL_TRACES_SAMPLER", "always_off")
    monkeypatch.setenv("OTEL_SDK_DISABLED", "true")
    provider = create_provider()
    provider.add_span_processor(OtlpSpanProcessor(OtelSettings().traces_url))
    async with metrics.record_span_metrics(provider, redis):
        assert record_span(provider, "gate").get_span_context().is_valid
    await asyncio.to_thread(provider.force_flush)
    provider.shutdown()
    assert receivers.bodies == []
    assert (await scrape_metrics(redis))["deskcrew_step_seconds_count", "gate"] == 1
    assert os.environ["OTEL_SDK_DISABLED"] == "true"


def test_library_span_is_not_recorded_and_preserves_parent():
    provider = create_provider()
    with (
        provider.get_tracer("bot.chat").start_as_current_span("request") as request,
        provider.get_tracer("crewai.telemetry").start_as_current_span("Task Created"),
    ):
        assert not trace.get_current_span().is_recording()
        assert record_span(provider, "chat").parent == request.get_span_context()


@pytest.mark.parametrize(
    ("variables", "exports"),
    [
        ({}, False),
        ({"EXPORTER_OTLP_PROTOCOL": "grpc"}, False),
        ({"EXPORTER_OTLP_TRACES_ENDPOINT": "http://127.0.0.1/v1/traces"}, True),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "TRACES_EXPORTER": "none"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "SDK_DISABLED": "true"}, False),
        ({"EXPORTER_OTLP_ENDPOINT": "http://127.0.0.1", "EXPORTER_OTLP_PROTOCOL": "grpc"}, None),
        ({"EXPORTER_OTLP_ENDPOINT": "collector:4318"}, None),
    ],
)
def test_export_requires_valid_http_endpoint(monkeypatch, variables, exports):
    for name, value in variables.items():
        monkeypatch.setenv(f"OTEL_{name}", value)
    if exports is None:
        with pytest.raises(ValidationError):
            OtelSettings()
    else:
        assert OtelSettings().is_export_enabled is exports


async def test_crash_is_logged_and_reported_without_message(receivers, tmp_path):
    program = (
        "import os; from bot.config.settings import load_settings;"
        "from bot.telemetry.setup import configure_telemetry;"
        "configure_telemetry(load_settings(), 'desk');"
        "raise ExceptionGroup(os.environ['SAID'], [KeyError(os.environ['SAID'])])"
    )
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-c", program, cwd=tmp_path, env=os.environ | {"SAID": "my secret"},
        stderr=asyncio.subprocess.PIPE,
    )  # fmt: skip
    output = (await process.communicate())[1].decode()
    (line,) = parse_log_lines(output)
    assert (process.returncode, line["level"], line["cause"]["error"]) == (
        1,
        "critical",
        "KeyError",
    )
    (event,) = await wait_until(lambda: receivers.events)
    assert "KeyError" in [exception["type"] for exception in event["exception"]["values"]]
    assert "my secret" not in output + repr(receivers.bodies)


async def test_counts_aggregate_across_processes_and_persist(redis):
    request = {"deskcrew.platform": "slack", "deskcrew.event": "message"}
    first, second = create_provider(), create_provider()
    async with (
        metrics.record_span_metrics(first, redis),
        metrics.record_span_metrics(second, redis),
    ):
        for provider, duration_seconds in ((first, 0.25), (second, 0.3), (second, 100)):
            record_span(
                provider, "request", duration_seconds, request | {"deskcrew.decision": "answer"}
            )
            record_span(provider, 'chat a "model"', attributes={"deskcrew.dollars": 0.001})
    samples = await scrape_metrics(redis)
    assert samples["deskcrew_requests_total", "answer", "message", "slack"] == 3
    bounds = ("0.1", "0.25", "0.5", "60.0", "+Inf")
    assert [samples["deskcrew_step_seconds_bucket", le, "request"] for le in bounds] == [
        0,
        1,
        2,
        2,
        3,
    ]
    assert samples["deskcrew_step_seconds_sum", "request"] == pytest.approx(100.55)
    assert samples["deskcrew_model_dollars_total", 'a "model"'] == pytest.approx(0.003)
    assert (samples["deskcrew_processes", "desk"], samples["deskcrew_ready", "slack"]) == (0, 0)


@pytest.mark.parametrize("applied", [False, True])
async def test_counts_apply_exactly_once_after_lost_connection(redis_url, monkeypatch, applied):
    class FlakyRedis(Redis):
        lost = False

        async def evalsha(self, *arguments):
            result = await super().evalsha(*arguments) if applied or self.lost else None
            if not self.lost:
                self.lost = True
                raise RedisConnectionError
            return result

    monkeypatch.setattr(metrics, "_FLUSH_INTERVAL_SECONDS", 0.01)
    provider = create_provider()
    async with FlakyRedis.from_url(redis_url, decode_responses=True) as redis:
        async with metrics.record_span_metrics(provider, redis):
            record_span(provider, "search")
            await wait_until(lambda: redis.lost)
            record_span(provider, "search")
        assert (await scrape_metrics(redis))["deskcrew_step_seconds_count", "search"] == 2


async def test_liveness_needs_no_redis_and_fails_on_stale_file(tmp_path):
    core = CoreSettings(data_dir=tmp_path)
    async with run_background_tasks(probes.maintain_liveness_file(core, "desk")):
        await wait_until(lambda: probes.get_liveness_error(core, "desk") is None)
        assert await probes.get_readiness_error(core, "desk") == "Redis does not answer"
        assert probes.get_liveness_error(core, "actions") == "not running on this host"
        (file,) = (tmp_path / "alive").iterdir()
        os.utime(file, (0, time.time() - 3600))
        assert probes.get_liveness_error(core, "desk").startswith("silent for")


async def test_readiness_uses_only_local_heartbeats(redis, redis_url, monkeypatch):
    core = CoreSettings(REDIS_URL=redis_url)
    publisher = HeartbeatPublisher(redis, "desk")
    publisher.set_component_status("store", "it is down")
    async with run_background_tasks(publisher.publish_heartbeats()), asyncio.timeout(30):
        while await probes.get_readiness_error(core, "desk") != "store: it is down":
            await asyncio.sleep(0.01)
        publisher.set_component_status("store", None)
        while await probes.get_readiness_error(core, "desk"):
            await asyncio.sleep(0.01)
        monkeypatch.setattr(probes.socket, "gethostname", lambda: "another-container")
        assert await probes.get_readiness_error(core, "desk") == "not taking work yet"


def test_terminal_gets_plain_text_log_line():
    program = (
        "import logging; from bot.telemetry.logs import configure_logs;"
        "configure_logs('indexing', 'INFO'); logging.getLogger('workers').warning('%d failed', 1)"
    )
    master_fd, slave_fd = os.openpty()
    with os.fdopen(master_fd, "rb", 0) as output, os.fdopen(slave_fd, "wb") as errors:
        subprocess.run([sys.executable, "-c", program], stderr=errors, check=True)
        assert output.readline() == b"Warning, indexing: 1 failed\r\n"
