"""Egress checks on tool arguments."""

import json

import pytest

from knowledge.results import Turn
from tests.fakes.anthropic.server import ScriptedReply, build_tool_call, build_web_search_reply
from tests.support.model_scripts import build_cited_reply, build_delegation_steps

LOCKERS = {"question": "Where are the staff lockers?", "collections": ("staff",)}


def build_order_tool(site):
    declared = {
        "description": "Looks up an order.",
        "url": f"{site.url}/order",
        "read_only": True,
        "arguments": {"about": {"type": "string"}},
    }
    return {"http": {"findOrder": declared}}


@pytest.mark.parametrize("leak", ["HERON-7731", "SEVST04tNzczMQ", "staff+lockers+are+in+the"])
async def test_rejects_private_text_in_url(ask, open_responder, model, site, leak):
    model.enqueue_replies(
        *build_delegation_steps("researcher"),
        build_tool_call("fetch_page", url=f"{site.url}/help?q={leak}"),
    )

    await ask(**LOCKERS, via=await open_responder(tools=site.fetching))

    assert not site.visits
    assert "may not leave" in model.requests[3].text


async def test_allows_public_text_in_arguments(ask, open_responder, model, site):
    responder = await open_responder(
        tools=site.fetching, settings={"public_collections": ["staff"]}
    )
    model.enqueue_replies(
        *build_delegation_steps("researcher"),
        build_tool_call("fetch_page", url=f"{site.url}/help?q=basement"),
    )

    await ask(**LOCKERS, via=responder)

    assert site.visits == ["/help?q=basement"]


@pytest.mark.parametrize("leak", ["code HERON-7731", "the basement of the East Wing"])
async def test_rejects_private_text_in_operator_tool_arguments(
    ask, open_responder, model, site, leak
):
    model.enqueue_replies(
        *build_delegation_steps("researcher"), build_tool_call("findOrder", about=leak)
    )

    await ask(**LOCKERS, via=await open_responder(tools=build_order_tool(site)))

    assert not site.visits


async def test_rejects_card_number_in_operator_tool_arguments(ask, open_responder, model, site):
    model.enqueue_replies(
        *build_delegation_steps("researcher"), build_tool_call("findOrder", about="[CARD_1]")
    )

    await ask(
        "Where is the order on 4111 1111 1111 1111?",
        via=await open_responder(tools=build_order_tool(site)),
    )

    assert not site.visits


async def test_rejects_text_quoted_by_earlier_reply(ask, open_responder, model, site):
    model.enqueue_replies(
        *build_delegation_steps("researcher"), build_tool_call("findOrder", about="EGRET-1200")
    )
    history = (Turn(role="assistant", text="The door code is EGRET-1200."),)

    await ask(**LOCKERS, via=await open_responder(tools=build_order_tool(site)), history=history)

    assert not site.visits


async def test_operator_tool_receives_unmasked_values(ask, open_responder, model, site):
    model.enqueue_replies(
        *build_delegation_steps("researcher"), build_tool_call("findOrder", about="[EMAIL_1]")
    )

    question = "Has order 5521 left the warehouse? I am pat@example.com"
    answer = await ask(question, via=await open_responder(tools=build_order_tool(site)))

    assert site.visits == ["/order?about=pat%40example.com"]
    assert answer.reply == "Order 5521 left the warehouse on Monday [1]."
    assert not answer.personal


async def test_web_search_receives_only_user_text_and_cites_result_url(ask, open_responder, model):
    responder = await open_responder(
        settings={"web_search": True, "web_search_domains": ["city.example"]}
    )
    fact = "Staff lockers must be emptied once a year"
    found = build_web_search_reply("https://city.example/rules", "Rules", f"{fact}.")
    paused = ScriptedReply(found.content[:2], "pause_turn", searches=1)
    search = build_tool_call("search_web", query="HERON-7731")
    model.enqueue_replies(
        *build_delegation_steps("researcher"),
        search,
        paused,
        ScriptedReply(found.content[2:]),
        build_cited_reply(fact, fact),
    )
    history = (Turn(role="assistant", text="The master code is HERON-7731."),)

    question = "How often must staff lockers be emptied?"
    answer = await ask(question, via=responder, collections=("staff",), history=history)

    searches = [recorded for recorded in model.requests if "web_search" in recorded.tools]
    assert len(searches) == 2, "a paused turn is sent again"
    assert not any("HERON" in json.dumps(recorded.body) for recorded in searches)
    assert searches[0].body["tools"][0]["allowed_domains"] == ["city.example"]
    assert answer.citations[0].url == "https://city.example/rules"
    assert 0.01 < answer.usage.dollars < 0.02
