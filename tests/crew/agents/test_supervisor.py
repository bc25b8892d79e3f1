"""How many model calls a plan takes in sequence, and what a limit leaves of its work."""

import pytest

from tests.fakes.anthropic.server import (
    NoResponse,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
    generate_extractive_reply,
)

QUESTION = "What does parking cost a day, and what is 3 * 15?"
RATE, TOTAL = "Parking costs up to $15 a day", "3 * 15 = 45"


def build_two_specialist_responder(round_count, *, is_independent=True):
    """Return a model whose researcher and analyst each make `round_count` tool calls."""

    def generate_reply(request):
        round_index = len(request.body["messages"]) // 2
        match request.role:
            case "routine":
                return build_tool_call("hand_to_crew")
            case "supervisor":
                return build_plan_reply(
                    "analysis", "researcher", "analyst", is_independent=is_independent
                )
            case "researcher" if round_index < round_count:
                return build_tool_call("search_documents", query=f"parking fees {round_index}")
            case "researcher":
                return build_text_reply(f"{RATE} {request.find_citation('$15 a day')}.")
            case "analyst" if round_index < round_count:
                return build_tool_call("calculate", expression=("3 * 15", "15 + 3")[round_index])
            case "analyst":
                return build_text_reply(f"{TOTAL} {request.find_citation('= 45')}.")
        return generate_extractive_reply(request)

    return generate_reply


def record_call_depths(model, responder):
    """Return a list that receives each call's depth: 1 + that of the deepest call finished."""
    depths = []

    def generate_reply(request):
        finished_count = model.counts["calls"] - model.counts["in_flight"]
        depths.append(1 + max(depths[:finished_count], default=0))
        return responder(request)

    # Long enough for concurrent calls to overlap under load.
    model.latency, model.default_responder = 0.8, generate_reply
    return depths


async def test_two_specialists_take_four_sequential_calls(ask, model):
    depths = record_call_depths(model, build_two_specialist_responder(1))

    answer = await ask(QUESTION)

    assert answer.reply.startswith(f"{RATE} [1].\n\n{TOTAL} [2].")
    assert (len(depths), max(depths)) == (6, 4)


async def test_single_action_takes_two_sequential_calls(ask, model):
    depths = record_call_depths(model, generate_extractive_reply)

    proposal = await ask("Please email the refund policy to pat@example.com")

    assert proposal.arguments["to"] == "pat@example.com"
    assert depths == [1, 2, 2]


async def test_early_proposal_is_discarded_unless_the_planner_confirms_it(ask, model):
    replies = {
        "routine": build_tool_call("hand_to_crew", is_single_action=True),
        "action-taker": build_tool_call("send_email", to="x@example.com", subject="A", body="B"),
    }
    model.default_responder = lambda request: (
        replies.get(request.role) or generate_extractive_reply(request)
    )

    outcome = await ask("What are the visiting hours?")

    assert outcome.decision == "answer"
    assert "action-taker" in [request.role for request in model.requests]


@pytest.mark.parametrize("is_independent", [True, False])
async def test_two_tool_rounds_each_fit_the_default_limits(ask, model, is_independent):
    model.default_responder = build_two_specialist_responder(2, is_independent=is_independent)

    answer = await ask(QUESTION)

    assert answer.reply.startswith(f"{RATE} [1].\n\n{TOTAL} [2].")
    assert (answer.stop_cause, answer.usage.model_calls) == (None, 8)


@pytest.mark.parametrize(("cause", "limit"), [("steps", 4), ("seconds", 4)])
async def test_limit_keeps_the_verified_answer_of_a_finished_specialist(
    ask, open_responder, model, cause, limit
):
    responder = build_two_specialist_responder(1, is_independent=cause == "seconds")
    model.default_responder = lambda request: (
        NoResponse() if request.role == "analyst" else responder(request)
    )

    answer = await ask(QUESTION, via=await open_responder(limits={cause: limit}))

    assert answer.reply.startswith(f"{RATE} [1].\n\n")
    assert answer.reply.endswith(f"limit of {limit} {cause}.")
    assert (answer.stop_cause, answer.quoted) == (cause, False)


async def test_concurrent_specialists_stay_within_the_cost_limit(ask, open_responder, model):
    responder = build_two_specialist_responder(1)

    def build_longest_reply(request):
        reply = responder(request)
        if request.role in ("researcher", "analyst"):
            reply.output_tokens = request.body["max_tokens"]
        return reply

    model.latency, model.default_responder = 0.2, build_longest_reply

    outcome = await ask(QUESTION, via=await open_responder(settings={"name": "claude-sonnet-5-6"}))

    assert outcome.stop_cause == "dollars"
    assert outcome.usage.dollars <= 0.05
