"""Claude's web search: failed searches, and quotations that the API truncates."""

import pytest

from tests.fakes.anthropic.server import (
    ScriptedReply,
    build_failed_web_search,
    build_tool_call,
    build_web_search_reply,
)
from tests.support.model_scripts import build_cited_reply, build_delegation_steps

URL = "https://transit.example/night"
FACT = "The night bus leaves the station every 20 minutes"


@pytest.fixture
def ask_with_search(ask, open_responder, model):
    async def ask_question(search_reply, draft):
        model.enqueue_replies(
            *build_delegation_steps("researcher"),
            build_tool_call("search_web"),
            search_reply,
            draft,
        )
        responder = await open_responder(settings={"web_search": True})
        return await ask("How often does the night bus leave the station?", via=responder)

    return ask_question


async def test_uses_first_result_when_second_search_fails(ask_with_search):
    reply = build_web_search_reply(URL, "Night bus", f"{FACT}.")
    reply.content[2:2] = build_failed_web_search("max_uses_exceeded")

    answer = await ask_with_search(reply, build_cited_reply(FACT, FACT))

    assert answer.reply == f"{FACT} [1]."
    assert answer.citations[0].url == URL


async def test_reports_failure_of_only_search(ask_with_search):
    content = [*build_failed_web_search("unavailable"), {"type": "text", "text": "It failed."}]

    outcome = await ask_with_search(ScriptedReply(content), "NO_ANSWER")

    assert "`search_web` failed" in outcome.reply


async def test_truncated_number_is_not_evidence(ask_with_search):
    text_before_number = f"{FACT}. A pass for all of the lines".ljust(139, "s") + " costs "
    reply = build_web_search_reply(URL, "Night bus", f"{text_before_number}1,250 kroner.")
    assert reply.content[2]["citations"][0]["cited_text"].endswith(" 1,25...")

    answer = await ask_with_search(reply, build_cited_reply(FACT, FACT))

    assert answer.citations[0].text == f"{text_before_number}…"
