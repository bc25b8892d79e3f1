"""Error handling and stop reasons of model calls."""

import os

import pytest

from crew.errors import CrewSetupError
from knowledge.results import Turn
from tests.fakes.anthropic.server import (
    NoResponse,
    ScriptedFailure,
    ScriptedReply,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
)

HOURS = "What are the visiting hours?"
HALF = "Visiting hours are 10:00 to 20:00, and the rest of this sentence never arrives in full."


@pytest.mark.parametrize(
    "fault",
    [
        ScriptedFailure(429, retry_after=0),
        ScriptedFailure(529, retry_after=0),
        ScriptedFailure(500, retry_after=0),
        build_text_reply(HALF, fault="cut"),
        build_text_reply(HALF, fault="end"),
        build_text_reply(HALF, fault="overloaded_error"),
        ScriptedFailure(400, headers={"x-should-retry": "true"}),
        ScriptedFailure(429, retry_after=3600, headers={"retry-after-ms": "1"}),
    ],
    ids=["429", "529", "500", "cut", "early end", "error event", "advised", "milliseconds"],
)
async def test_retries_transient_error_within_one_step(ask, open_responder, model, fault):
    model.enqueue_replies(fault)

    answer = await ask(HOURS, via=await open_responder(limits={"steps": 1}))

    assert not answer.quoted
    assert len(model.requests) == 2
    assert answer.usage.model_calls == (2 if isinstance(fault, ScriptedReply) else 1), (
        "streams are billed"
    )


@pytest.mark.parametrize(
    ("fault", "attempts"),
    [
        (ScriptedFailure(529, retry_after=0), 3),
        (ScriptedFailure(429, retry_after=3600), 1),
        (ScriptedFailure(429, error_code="enforced_spend_limit_reached"), 1),
        (ScriptedFailure(401), 1),
        (ScriptedFailure(400), 1),
        (build_text_reply(HALF, fault="invalid_request_error"), 1),
        (ScriptedFailure(503, headers={"x-should-retry": "false"}), 1),
        (ScriptedFailure(429, retry_after=3600.5), 1),
    ],
    ids=["529", "long wait", "spend limit", "key", "refused", "error event", "advised", "fraction"],
)
async def test_persistent_error_falls_back_to_quotations(ask, model, fault, attempts):
    model.default_responder = fault

    answer = await ask(HOURS)

    assert answer.quoted
    assert answer.reply.startswith("The language model is not available")
    assert "never arrives" not in answer.reply
    assert len(model.requests) == attempts


@pytest.mark.parametrize(
    "silence", [NoResponse(), build_text_reply(HALF, fault="silence")], ids=["start", "stream"]
)
async def test_unresponsive_model_times_out_at_deadline(ask, open_responder, model, silence):
    model.default_responder = silence

    answer = await ask(HOURS, via=await open_responder(limits={"seconds": 0.4}))

    assert answer.quoted
    assert "limit of 0.4 seconds" in answer.reply or "not available" in answer.reply


@pytest.mark.parametrize("reason", ["max_tokens", "schema_enforcement_failed", "a_future_reason"])
async def test_discards_incomplete_reply_without_running_tools(ask, model, reason):
    unfinished = ScriptedReply(build_tool_call("calculate", expression="7 * 7").content, reason)
    model.enqueue_replies(
        build_tool_call("hand_to_crew"), build_plan_reply("analysis", "analyst"), unfinished
    )

    await ask(HOURS)

    assert "was discarded" in model.requests[3].text
    assert not any(recorded.find_data_blocks("tool") for recorded in model.requests)


@pytest.mark.parametrize(
    ("reason", "calls", "decision", "words"),
    [
        ("max_tokens", 3, "answer", "more than I can take in or write"),
        ("model_context_window_exceeded", 1, "answer", "more than I can take in or write"),
        ("refusal", 1, "escalate", "needs a person"),
    ],
)
async def test_does_not_display_aborted_reply(ask, model, reason, calls, decision, words):
    model.default_responder = build_text_reply(HALF, reason)

    outcome = await ask(HOURS)

    assert (outcome.decision, len(model.requests)) == (decision, calls)
    assert words in outcome.reply
    assert "never arrives" not in outcome.reply


async def test_a_stop_sequence_ends_a_reply(ask, model):
    fact = "Visiting hours on the general wards are 10:00 to 20:00"
    model.enqueue_replies(
        lambda recorded: build_text_reply(
            f"{fact} {recorded.find_citation(fact)}.", "stop_sequence"
        )
    )

    assert (await ask(HOURS)).reply == f"{fact} [1]."


@pytest.mark.parametrize(
    ("provider", "options", "sent"),
    [
        ("bedrock", {}, "anthropic.claude-haiku-5-5"),
        ("local", {"key": None}, "claude-haiku-5-5"),
    ],
)
async def test_other_providers_need_only_settings(
    ask, open_responder, model, provider, options, sent
):
    model.provider = provider
    responder = await open_responder(settings={"provider": provider}, **options)

    answer = await ask("Summarise the visiting hours", via=responder)

    assert not answer.quoted
    assert {recorded.body["model"] for recorded in model.requests} == {sent}
    assert (answer.usage.dollars == 0) == (provider == "local")


async def test_ignores_unknown_event_before_message_start(ask, model):
    model.enqueue_replies(build_text_reply("NO_ANSWER", preamble=({"type": "queued"},)))

    assert (await ask(HOURS)).reply == "The documents do not say."


@pytest.mark.parametrize("profile", ["", "credential_process = false"], ids=["none", "failing"])
async def test_reports_unusable_aws_credentials(
    ask, open_responder, model, monkeypatch, tmp_path, profile
):
    for name in [name for name in os.environ if name.startswith(("AWS_", "ANTHROPIC_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    (tmp_path / "aws").write_text(f"[default]\n{profile}\n")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "BOTO_CONFIG"):
        monkeypatch.setenv(name, str(tmp_path / "aws"))
    # The SDK keeps one session for each region.
    region = "eu-west-1" if profile else "eu-west-2"
    responder = await open_responder(key=None, settings={"provider": "bedrock", "region": region})

    assert (await ask(HOURS, via=responder)).quoted
    with pytest.raises(CrewSetupError, match="No usable AWS credentials"):
        await responder.check_model()
    assert not model.requests


async def test_crew_uses_separate_model(ask, open_responder, model):
    await ask(
        "Summarise the visiting hours",
        via=await open_responder(settings={"crew": "claude-sonnet-5-6"}),
    )

    models = [recorded.body["model"] for recorded in model.requests]
    assert models == ["claude-haiku-5-5"] + ["claude-sonnet-5-6"] * 2


@pytest.mark.parametrize(
    ("options", "setting"),
    [
        ({"key": "wrong"}, "ANTHROPIC_API_KEY"),
        ({"settings": {"name": "typo"}}, "model.price"),
        ({"settings": {"name": "typo", "price": {"input": 1, "output": 1}}}, "model.name"),
        ({"settings": {"name": "claude-haiku-4-5"}}, "model.effort"),
    ],
)
async def test_check_model_names_invalid_setting(open_responder, options, setting):
    with pytest.raises(CrewSetupError, match=setting):
        await (await open_responder(**options)).check_model()


async def test_check_model_describes_working_model(open_responder):
    assert "claude-haiku-5-5 (anthropic)" in await (await open_responder()).check_model()
    assert "quotations" in await (await open_responder(key=None)).check_model()


async def test_summary_is_masked_and_has_fallback(open_responder, model):
    responder = await open_responder()
    turns = [Turn(role="user", text="I am pat@example.com"), Turn(role="assistant", text="Noted.")]
    model.enqueue_replies("They gave an address.", ScriptedFailure(401))

    assert await responder.summarize_conversation("Earlier.", turns, 100) == "They gave an address."
    assert (
        await responder.summarize_conversation("Earlier.", turns, 100) == "Earlier.\nI am [EMAIL]"
    )
    assert "pat@" not in model.requests[0].text
