"""CrewAI has no side effects, and is imported only if a model is configured."""

import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import crew
from tests.fakes.anthropic.server import ScriptedFailure, build_plan_reply, build_tool_call

CHECKOUT = Path(crew.__file__).parents[1]
# The audit hook records and blocks any other connection or DNS lookup.
PROGRAM = """
import asyncio, json, os, sys
from pathlib import Path

seen = {"elsewhere": [], "databases": [], "written": []}
port = int(os.environ["ANTHROPIC_BASE_URL"].rpartition(":")[2])

def record_audit_event(event, arguments):
    address = {"socket.connect": arguments[1:2], "socket.getaddrinfo": (arguments[:2],)}.get(event)
    if address and address[0] != ("127.0.0.1", port):
        seen["elsewhere"].append(repr(address))
        raise OSError("refused by the test")
    if event == "sqlite3.connect":
        seen["databases"].append(str(arguments[0]))
    if event == "open" and arguments[2] & os.O_CREAT and "crew" in str(arguments[0]).lower():
        seen["written"].append(str(arguments[0]))

sys.addaudithook(record_audit_event)

from crew.moderation.settings import ModerationSettings
from crew.request import Requester, Request
from crew.responder import Responder
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings, VoiceSettings
from crew.tools.registry import ToolRegistry
from crew.verifier.settings import VerifierSettings
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings

async def main():
    for key in (None, os.environ["ANTHROPIC_API_KEY"]):
        responder = Responder(
            knowledge_base=KnowledgeBase(SearchSettings(), WeaviateSettings(), Path("data")),
            tool_registry=ToolRegistry([]), model=ModelSettings(),
            anthropic=AnthropicSettings(api_key=key),
            limits=LimitSettings(), voice=VoiceSettings(), gate=ModerationSettings(),
            verifier=VerifierSettings(), redis=None,
        )
        request = Request(id="1", asker=Requester(id="web:1"), question="Compare the parking fees")
        seen["calls"] = (await responder.answer_request(request)).usage.model_calls
        seen.setdefault("without a key", sorted({"anthropic", "crewai"} & set(sys.modules)))
        await responder.close()

asyncio.run(main())
seen["dotenv"] = [name for name in ("PLANTED", "PYTHON_DOTENV_DISABLED") if name in os.environ]
print(json.dumps(seen))
"""


def test_first_run_has_no_network_console_or_disk_side_effects(model, knowledge_base, tmp_path):
    from huggingface_hub.constants import HF_HUB_CACHE

    home = tmp_path / "home"
    home.mkdir()
    (tmp_path / ".env").write_text("PLANTED=1")
    environment = model.environment | {
        "PATH": os.environ["PATH"],
        "HOME": str(home),
        "HF_HUB_CACHE": HF_HUB_CACHE,
        "PYTHONPATH": str(CHECKOUT),
        "PYTHONDONTWRITEBYTECODE": "1",
        "CREWAI_TRACING_ENABLED": "true",
    }

    run = subprocess.run(
        [sys.executable, "-c", PROGRAM],
        env=environment,
        cwd=tmp_path,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )

    assert run.stderr == ""
    assert json.loads(run.stdout) == {
        "elsewhere": [],
        "databases": [],
        "written": [],
        "calls": 3,
        "without a key": [],
        "dotenv": [],
    }
    assert not list(home.iterdir())


async def test_user_text_appears_only_in_text_span_attributes(ask, model, caplog, monkeypatch):
    exporter, provider = InMemorySpanExporter(), TracerProvider()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    tracer = provider.get_tracer("test")
    await ask("Hello")
    for name, module in list(sys.modules.items()):
        if name.startswith("crew.") and hasattr(module, "tracer"):
            monkeypatch.setattr(module, "tracer", tracer)
    caplog.set_level(logging.DEBUG)
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_plan_reply("analysis", ("analyst", "pelican")),
        build_tool_call("calculate", expression="pelican + 1"),
        "The pelican parks for free [1].",
        ScriptedFailure(400, message="pelican is not valid"),
    )

    with tracer.start_as_current_span("request"):
        outcome = await ask("Where can my pelican park?")

    spans = exporter.get_finished_spans()
    assert {span.name for span in spans} >= {
        "gate", "route", "chat claude-haiku-5-5", "invoke_agent analyst", "execute_tool calculate",
        "verify",
    }  # fmt: skip
    assert len({span.context.trace_id for span in spans}) == 1
    dollars = sum(span.attributes.get("deskcrew.dollars", 0) for span in spans)
    assert dollars > 0
    assert dollars == pytest.approx(outcome.usage.dollars)
    assert "pelican" not in caplog.text
    for span in spans:
        public_attributes = {
            k: v for k, v in span.attributes.items() if not k.startswith("deskcrew.text.")
        }
        assert "pelican" not in f"{public_attributes} {span.status.description} {span.events}"
