"""The telemetry that real processes send, and that they contact no other host."""

import asyncio
import re
import secrets
import shutil
import socket
from pathlib import Path
from urllib.parse import urlsplit

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from redis.asyncio import Redis

from bot.auth.credentials import CredentialStore, Grant
from bot.storage.heartbeats import ROLES
from tests.end_to_end import environment as environments
from tests.end_to_end.environment import open_environment
from tests.fakes.telemetry.receivers import open_receivers, parse_log_lines
from tests.support import deployment as deployments
from tests.support.platform_harness import wait_for_text, wait_until

PLUG_IN = "[collections.hr]\n[tools]\npython = ['tests.bot.telemetry.faulty_plugin:build_tools']"
ROOT = Path(__file__).parents[3]


async def test_request_is_one_trace_and_exports_no_user_text(tmp_path, monkeypatch):
    policy = environments.build_policy
    monkeypatch.setattr(
        environments,
        "build_policy",
        lambda *parts: policy(*parts).replace("= [", "= ['web:admins', ", 1),
    )
    marker = "zq" + "".join(secrets.choice("bcdfghjklm") for _ in range(10))
    async with (
        open_receivers() as receivers,
        open_environment(
            tmp_path,
            ["slack"],
            environment=receivers.environment | {"PYTHONPATH": str(ROOT)},
            extra=lambda _: PLUG_IN,
        ) as test_environment,
    ):
        deployment, platform = test_environment.deployment, test_environment.platforms["slack"]

        def ask_question(text, expected="", **options):
            question = platform.harness.send_mention(platform.requester, platform.help_chat, text)
            return platform.wait_for_next_message(question, expected, **options)

        await ask_question(f"What are the visiting hours on the general wards, {marker}?", "[1]")
        assert marker in test_environment.model.requests[-1].text
        error_reply = await ask_question(f"Does the parking garage explode, {marker}?", "Reference")
        reference = re.search(r"[0-9a-f]{32}", error_reply.text)[0]
        for text, ending in (
            (f"Please email the {marker} refund policy to a@example.com", "Approved and done"),
            (f"do file_note text={marker}", "cannot tell whether"),
        ):
            card = await ask_question(text, button="Approve", chat=platform.review_chat)
            await platform.harness.press_button(platform.reviewer, card, "Approve")
            await wait_for_text(platform.harness, ending, platform.help_chat)

        metrics = await _wait_for_metrics(
            deployment, ("deskcrew_tool_calls_total", "failed", "file_note")
        )
        assert await deployment.run_command("health", *ROLES) == (
            0,
            "".join(f"{role}: ready\n" for role in ROLES),
            "",
        )
        deployment.find_child_process("indexing").kill()
        await wait_until(lambda: any(e["tags"]["role"] == "supervisor" for e in receivers.events))
        await deployment.stop_server()
        health_result = await deployment.run_command("health", "desk", "--live")
        assert health_result[:2] == (1, "desk: not running on this host\n")

    assert marker not in deployment.output
    assert [body for body in receivers.bodies if marker.encode() in body] == []
    assert receivers.rejected_count == 0
    assert not [name for span in receivers.spans for name in span.attributes if ".text" in name]
    assert {span.scope.partition(".")[0] for span in receivers.spans} <= {
        "bot", "crew", "knowledge", "workers",
    }  # fmt: skip

    (answered,) = (s for s in receivers.spans if s.attributes.get("deskcrew.decision") == "answer")
    steps = receivers.find_spans("", answered.trace)
    assert {(span.role, span.name.split()[0]) for span in steps} >= {
        ("gateway", "receive"), ("desk", "request"), ("desk", "gate"), ("desk", "route"),
        ("desk", "search"), ("desk", "chat"), ("desk", "verify"), ("gateway", "send"),
    }  # fmt: skip
    assert [span.name for span in steps if span.parent not in {s.id for s in steps}] == ["receive"]
    (chat,) = receivers.find_spans("chat", answered.trace)
    assert chat.name == f"chat {chat.attributes['gen_ai.request.model']}"
    assert chat.attributes["gen_ai.operation.name"] == "chat"
    assert chat.attributes["gen_ai.usage.input_tokens"] > 0

    (run,) = receivers.find_spans("execute_tool send_email")
    (request,) = receivers.find_spans("request", run.trace)
    assert (run.role, run.parent) == ("actions", request.id)
    assert request.attributes["deskcrew.decision"] == "approval"
    assert receivers.find_spans("invoke_agent", run.trace)
    assert receivers.find_spans("request", run.links[0])[0].attributes["deskcrew.event"] == "button"

    for name in ("request", "search"):
        (failed,) = receivers.find_spans(name, reference)
        assert (failed.failed, failed.attributes["error.type"]) == (True, "LookupError")
    lines = parse_log_lines(deployment.output)
    (line,) = (line for line in lines if line.get("trace") == reference)
    assert (line["role"], line["error"], line["cause"]["error"]) == (
        "desk", "LookupError", "ValueError",
    )  # fmt: skip
    (event,) = (event for event in receivers.events if event["tags"].get("reference") == reference)
    assert event["exception"]["values"][-1]["type"] == "LookupError"
    assert (
        event["exception"]["values"][-1]["stacktrace"]["frames"][-1]["function"] == "_raise_error"
    )
    worker_loggers = {"some_library", "bot.telemetry.logs", "workers.jobs.error_handling"}
    assert {
        e["logger"] for e in receivers.events if e["tags"]["role"] == "actions"
    } == worker_loggers
    assert {line["logger"] for line in lines if line["role"] == "actions"} >= worker_loggers

    for decision in ("answer", "error", "approval"):
        assert metrics["deskcrew_requests_total", decision, "message", "slack"] == 1
    assert metrics["deskcrew_tool_calls_total", "ok", "send_email"] == 1
    assert metrics["deskcrew_step_seconds_count", "request"] == 6
    assert [metrics["deskcrew_processes", role] for role in ROLES] == [1] * len(ROLES)
    assert metrics["deskcrew_ready", "slack"] == 1
    tokens = (
        amount
        for key, amount in metrics.items()
        if key[:2] == ("deskcrew_model_tokens_total", "output")
    )
    assert sum(tokens) == test_environment.model.counts["output_tokens"]


async def _wait_for_metrics(deployment, expected_key):
    """Return the samples, keyed by name and label values in label order."""
    async with Redis.from_url(deployment.redis_url, decode_responses=True) as redis:

        async def build_headers(scope, collections):
            grant = Grant(person="web:prometheus", scopes=[scope], collections=collections)
            _, token = await CredentialStore(redis).issue_token(grant, 600, "test")
            return {"Authorization": f"Bearer {token}"}

        denied_headers = [
            await build_headers("chat", None),
            await build_headers("admin", ["default"]),
        ]
        allowed_headers = await build_headers("admin", None)
    async with httpx.AsyncClient(base_url=deployment.url) as client, asyncio.timeout(30):
        assert (await client.get("/metrics")).status_code == 401
        for headers in denied_headers:
            assert (await client.get("/metrics", headers=headers)).status_code == 403
        client.headers.update(allowed_headers)
        seen = None
        while True:
            page = (await client.get("/metrics")).raise_for_status().text
            samples = {
                (
                    sample.name,
                    *(sample.labels[name] for name in sorted(sample.labels)),
                ): sample.value
                for family in text_string_to_metric_families(page)
                for sample in family.samples
            }
            if seen is not None:
                return samples
            seen = samples.get(expected_key)
            # Each process flushes its counts on its own timer.
            await asyncio.sleep(0.1 if seen is None else 2.5)


async def test_unresponsive_receivers_delay_neither_replies_nor_shutdown(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        environment = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{address}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": "600",
            "OTEL_BSP_SCHEDULE_DELAY": "10",
            "SENTRY_DSN": f"http://key@{address}/1",
        }
        async with deployments.run_deployment(tmp_path, environment=environment) as deployment:
            silent.settimeout(30)
            connection, _ = await asyncio.to_thread(silent.accept)
            with connection:
                async with httpx.AsyncClient(timeout=60) as client:
                    question = {"question": "When are the visiting hours?"}
                    reply = await client.post(f"{deployment.url}/api/chat", json=question)
                assert reply.json()["decision"] == "answer"
                deployment.find_child_process("indexing").kill()
                await wait_until(lambda: parse_log_lines(deployment.output))
                # By default the SDK waits 30 s.
                async with asyncio.timeout(20):
                    assert await deployment.stop_server() == []
    assert deployment.process.returncode == 0
    assert [line["role"] for line in parse_log_lines(deployment.output)] == ["supervisor"]


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace, to see native code's calls")
async def test_contacts_only_configured_hosts(tmp_path, monkeypatch):
    from crew.moderation.classifier import MODERATION_EMBEDDING_MODEL
    from knowledge.embedding.embedder import Embedder

    Embedder(MODERATION_EMBEDDING_MODEL).embed_texts(["A first run may download the model."])
    calls, traced = tmp_path / "calls.txt", tmp_path / "traced"
    traced.write_text(
        "#!/bin/sh\nexec strace -D -f --seccomp-bpf -qq -s 0 -e signal=none "
        f"-e trace=connect,sendto,sendmsg,sendmmsg -o '{calls}' "
        f"'{deployments.DESKCREW_EXECUTABLE}' \"$@\"\n"
    )
    traced.chmod(0o700)
    monkeypatch.setattr(deployments, "DESKCREW_EXECUTABLE", str(traced))
    async with open_environment(tmp_path / "deployment", ["slack"]) as test_environment:
        platform = test_environment.platforms["slack"]
        slack = platform.harness
        await platform.wait_for_next_message(
            slack.send_mention(platform.requester, platform.help_chat, "Visiting hours?"), "[1]"
        )
        question = slack.send_mention(
            platform.requester, platform.help_chat, "Email the refund policy to a@example.com"
        )
        card = await platform.wait_for_next_message(
            question, button="Approve", chat=platform.review_chat
        )
        await slack.press_button(platform.reviewer, card, "Approve")
        await wait_for_text(slack, "Approved and done", platform.help_chat)
        fake_urls = (test_environment.model.url, slack.environment["SLACK_API_URL"])

    assert [
        line
        for line in parse_log_lines(test_environment.deployment.output)
        if line["level"] != "info"
    ] == []
    text = calls.read_text()
    addresses = re.findall(r'sin6?_port=htons\((\d+)\)[^"]*"([^"]+)"', text)
    assert set(addresses) == {(str(urlsplit(url).port), "127.0.0.1") for url in fake_urls}
    sockets = set(re.findall(r'sun_path=@?"([^"]+)"', text))
    # The C library asks its local name cache about users and hosts.
    own_sockets = {path for path in sockets if "nscd" not in path}
    assert own_sockets == {urlsplit(test_environment.deployment.redis_url).path}
