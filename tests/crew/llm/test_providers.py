"""Workspaces, Bedrock's two endpoints, the provider's error messages and timeouts."""

import sys

import pytest

from crew.errors import CrewSetupError
from crew.llm.budget import RequestBudget
from crew.llm.client import ModelCall
from crew.llm.endpoints import create_sdk_client
from crew.llm.prompts import Prompt
from crew.llm.session import ModelSession
from crew.plans import Plan
from crew.settings import AnthropicSettings, LimitSettings, ModelSettings
from crew.stop_causes import RequestAbortedError
from tests.fakes.anthropic.server import (
    API_KEY,
    NoResponse,
    ScriptedFailure,
    build_plan_reply,
    build_text_reply,
)

PROMPT = Prompt("test.v1", "Reply.")
HAIKU = "claude-haiku-5-5"
RUNTIME_SONNET = "us.anthropic.claude-sonnet-5-6"
NO_CREDIT = "Your credit balance is too low to access the Anthropic API."


async def test_sends_workspace_id_from_environment(open_responder, model, monkeypatch):
    model.workspace_id = "wrkspc_01Test"
    with pytest.raises(CrewSetupError, match="Set ANTHROPIC_WORKSPACE_ID"):
        await (await open_responder()).check_model()

    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", model.workspace_id)

    assert HAIKU in await (await open_responder()).check_model()


@pytest.mark.parametrize("provider", ["bedrock", "local"])
async def test_other_providers_get_no_workspace_id(create_client, model, monkeypatch, provider):
    monkeypatch.setenv("ANTHROPIC_WORKSPACE_ID", "wrkspc_01Test")
    model_id = ModelSettings(provider=provider).direct_model_id

    await create_client(provider).generate_text(model_id, PROMPT, "Hello")

    assert "wrkspc" not in str(model.requests[0].headers)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, NO_CREDIT),
        ({}, "This organization has been disabled."),
        ({"provider": "bedrock", "name": "claude-sonnet-5-6"}, "Operation not allowed"),
    ],
)
async def test_check_model_shows_provider_message(open_responder, model, settings, message):
    model.provider = settings.get("provider", "anthropic")
    model.default_responder = ScriptedFailure(400, message=message)

    with pytest.raises(CrewSetupError, match=message) as raised:
        await (await open_responder(settings=settings)).check_model()

    assert "effort" not in str(raised.value)


async def test_provider_message_for_user_text_is_not_logged(create_client, model, caplog):
    model.default_responder = ScriptedFailure(400, message=f"{NO_CREDIT} MARKER")

    with pytest.raises(RequestAbortedError, match="credit") as raised:
        await create_client().generate_text(HAIKU, PROMPT, "MARKER")

    assert raised.value.cause == "model_down"
    assert "credit" in caplog.text
    assert "MARKER" not in caplog.text


@pytest.mark.parametrize(
    ("name", "region", "expected_id", "expected_host"),
    [
        (HAIKU, "us-east-1", f"anthropic.{HAIKU}", "bedrock-mantle"),
        ("claude-sonnet-5-6", "us-west-2", RUNTIME_SONNET, "bedrock-runtime"),
        (
            "anthropic.claude-opus-5-6",
            "eu-west-1",
            "global.anthropic.claude-opus-5-6",
            "bedrock-runtime",
        ),
        (f"eu.anthropic.{HAIKU}", "eu-west-1", f"eu.anthropic.{HAIKU}", "bedrock-runtime"),
        (
            "arn:aws:bedrock:us-east-1:1:application-inference-profile/a",
            "us-east-1",
            None,
            "bedrock-runtime",
        ),
    ],
)
async def test_bedrock_endpoint_follows_model(name, region, expected_id, expected_host):
    """The client is only created: it sends nothing."""
    settings = ModelSettings(provider="bedrock", name=name, region=region)
    credentials = AnthropicSettings(api_key=API_KEY, base_url=None)

    async with create_sdk_client(settings.direct_model_id, settings, credentials, 15) as client:
        assert client.base_url.host.startswith(f"{expected_host}.{region}.")
        assert client.timeout.read > 30, "the API can leave 30 s between pings"
    assert settings.direct_model_id == (expected_id or name)


async def test_one_request_uses_both_bedrock_endpoints(ask, open_responder, model):
    model.provider = "bedrock"
    responder = await open_responder(settings={"provider": "bedrock", "crew": "claude-sonnet-5-6"})

    answer = await ask("Summarise the visiting hours", via=responder)

    assert answer.citations
    assert not answer.quoted
    routine_path, *crew_paths = (recorded.path for recorded in model.requests)
    assert routine_path == "/v1/messages"
    assert set(crew_paths) == {f"/model/{RUNTIME_SONNET}/invoke-with-response-stream"}


async def test_bedrock_runtime_retries_broken_stream(create_client, model):
    model.enqueue_replies(build_text_reply("Half", fault="api_error"), "Whole")
    client = create_client("bedrock", name="claude-sonnet-5-6")

    assert await client.generate_text(RUNTIME_SONNET, PROMPT, "Hello") == "Whole"


async def test_bedrock_runtime_without_botocore_sends_nothing(create_client, model, monkeypatch):
    monkeypatch.setitem(sys.modules, "botocore", None)
    client = create_client("bedrock", name="claude-sonnet-5-6")

    with pytest.raises(RequestAbortedError, match="`bedrock` extra"):
        await client.generate_text(RUNTIME_SONNET, PROMPT, "Hello")

    assert not model.requests


async def test_retries_bedrock_schema_failure(create_client, model):
    model.enqueue_replies(ScriptedFailure(400), build_plan_reply("general"))
    client = create_client("bedrock", name="claude-sonnet-5-6")
    call = ModelCall(RUNTIME_SONNET, PROMPT, [{"role": "user", "content": "Hi"}], output_type=Plan)

    reply = await ModelSession(client, RequestBudget(LimitSettings()), call).request_reply()

    assert reply.output.kind == "general"


@pytest.mark.parametrize(
    ("first_reply", "expected_text"),
    [(build_text_reply("Paused", pause_seconds=1.2), "Paused"), (NoResponse(), "Retried")],
)
async def test_only_missing_response_is_retried(create_client, model, first_reply, expected_text):
    """Both delays exceed half of `limits.seconds`."""
    model.enqueue_replies(first_reply, "Retried")
    client = create_client(limits=LimitSettings(seconds=2))

    assert await client.generate_text(HAIKU, PROMPT, "Hello") == expected_text
