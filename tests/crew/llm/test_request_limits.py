import asyncio
import itertools

import pytest
from redis.asyncio import Redis

from crew.request import Request, Requester
from crew.tools.hospital import NoArguments
from crew.tools.tool import Tool, ToolError
from tests.crew.conftest import build_request
from tests.fakes.anthropic.server import (
    NoResponse,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
    generate_extractive_reply,
)
from tests.support.platform_harness import wait_until

HOURS = "What are the visiting hours?"
TO_ANALYST = (build_tool_call("hand_to_crew"), build_plan_reply("analysis", "analyst"))
TO_RESEARCHER = (build_tool_call("hand_to_crew"), build_plan_reply("research", "researcher"))


def build_lookup_call(run):
    return Tool("look_up", "Looks it up.", NoArguments, run, read_only=True)


async def test_enforces_step_limit(ask, model):
    numbers = itertools.count()
    model.enqueue_replies(*TO_ANALYST)
    model.default_responder = lambda _: build_tool_call(
        "calculate", expression=f"{next(numbers)} + 1"
    )

    outcome = await ask(HOURS)

    assert len(model.requests) == outcome.usage.model_calls == 8
    assert "limit of 8 steps" in outcome.reply


async def test_maximum_output_stays_within_cost_limit(ask, open_responder, model):
    def build_longest_reply(recorded):
        reply = generate_extractive_reply(recorded)
        reply.output_tokens = recorded.body["max_tokens"]
        return reply

    model.default_responder = build_longest_reply
    responder = await open_responder(settings={"name": "claude-sonnet-5-6", "max_tokens": 3000})

    outcome = await ask("Calculate 3 * 15", via=responder)

    assert 0.04 < outcome.usage.dollars <= 0.05
    assert "limit of $0.05" in outcome.reply
    assert model.requests[-1].body["max_tokens"] < model.requests[0].body["max_tokens"]


async def test_default_model_fits_cost_limit_at_maximum_output(ask, model):
    def build_longest_reply(reply):
        reply.output_tokens = 2000
        return reply

    steps = build_plan_reply("action", "researcher", "analyst", "action_taker")
    mail = build_tool_call(
        "send_email", to="[EMAIL_1]", subject="Parking", body="Three days cost $45."
    )
    search, total = (
        build_tool_call("search_documents", query="fees"),
        build_tool_call("calculate", expression="3 * 15"),
    )
    script = [
        build_tool_call("hand_to_crew"),
        steps,
        search,
        build_text_reply("$15 a day."),
        total,
        build_text_reply("$45."),
        mail,
    ]
    model.enqueue_replies(*map(build_longest_reply, script))

    proposal = await ask("Work out three days of parking and email it to pat@example.com")

    assert proposal.decision == "approval"
    assert proposal.usage.model_calls == 7
    assert proposal.usage.dollars < 0.02


async def test_the_deadline_cancels_a_tool(ask, open_responder, model):
    events = []

    async def wait_forever(*_):
        try:
            await asyncio.Future()
        finally:
            events.append("cancelled")

    replies = dict(zip(("routine", "supervisor"), TO_RESEARCHER, strict=True))
    model.default_responder = lambda recorded: replies.get(
        recorded.role, build_tool_call("look_up")
    )

    # Under load, the deadline may expire before the tool starts.
    for seconds in (0.5, 3, 20):
        outcome = await ask(
            HOURS,
            via=await open_responder(
                extra=[build_lookup_call(wait_forever)], limits={"seconds": seconds}
            ),
        )
        if events:
            break

    assert f"limit of {seconds} seconds" in outcome.reply
    assert events == ["cancelled"]


async def test_busy_crews_do_not_block_routine_question_and_are_cancellable(
    ask, open_responder, model
):
    responder = await open_responder(limits={"crews": 2})
    model.default_responder = lambda recorded: (
        NoResponse() if recorded.role == "supervisor" else generate_extractive_reply(recorded)
    )
    complex_request = build_request("Summarise the visiting hours")
    crews = [asyncio.create_task(responder.answer_request(complex_request)) for _ in range(8)]
    await wait_until(lambda: model.counts["calls"] == 8 + 2, 60)

    answers = await asyncio.gather(*(ask(HOURS, via=responder) for _ in range(20)))

    assert not any(answer.quoted for answer in answers)
    assert model.counts["in_flight"] == 2
    for crew in crews:
        crew.cancel()
    await asyncio.wait(crews)
    await wait_until(lambda: model.counts["in_flight"] == 0, 60)
    model.default_responder = generate_extractive_reply
    assert not (await responder.answer_request(complex_request)).quoted, (
        "the threads are free again"
    )


async def test_aborts_on_repeated_tool_call(ask, model):
    model.enqueue_replies(*TO_ANALYST)
    model.default_responder = lambda _: build_tool_call("calculate", expression="1 + 1")

    outcome = await ask(HOURS)

    assert "repeating the same step" in outcome.reply
    assert len(model.requests) == 2 + 3


FAULTS = {
    "unknown tool": lambda _: build_tool_call("delete_everything"),
    "bad arguments": lambda _: build_tool_call("calculate", sum=1),
    "empty": lambda _: build_text_reply(""),
}


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
async def test_two_corrections_do_not_count_as_steps(ask, open_responder, model, fault):
    model.enqueue_replies(*TO_ANALYST, fault, fault)

    answer = await ask(HOURS, via=await open_responder(limits={"steps": 3}))

    assert not answer.quoted
    assert len(model.requests) == 3 + 2


@pytest.mark.parametrize("fault", FAULTS.values(), ids=FAULTS)
async def test_aborts_on_third_correction(ask, model, fault):
    model.enqueue_replies(*TO_ANALYST)
    model.default_responder = fault

    answer = await ask(HOURS)

    assert answer.quoted
    assert len(model.requests) == 2 + 3


async def test_limits_retries_of_failing_tool(ask, open_responder, model):
    async def raise_tool_error(*_):
        raise ToolError("No such thing.")

    model.enqueue_replies(*TO_RESEARCHER)
    model.default_responder = lambda _: build_tool_call("look_up")

    outcome = await ask(
        HOURS, via=await open_responder(extra=[build_lookup_call(raise_tool_error)])
    )

    assert len(model.requests) == 2 + 1 + 3
    assert outcome.reply.count("`look_up` failed") == 1


async def test_burst_cannot_exceed_shared_daily_cap(ask, open_responder, model, redis):
    first, second = [
        await open_responder(redis=redis, limits={"daily_dollars": 0.004}) for _ in range(2)
    ]

    def build_expensive_reply(recorded):
        reply = generate_extractive_reply(recorded)
        reply.output_tokens = 2000
        return reply

    model.default_responder = build_expensive_reply
    answers = await asyncio.gather(*(ask(HOURS, via=first) for _ in range(10)))
    answers += [await ask(HOURS, via=first) for _ in range(3)]
    calls = len(model.requests)
    late = await ask(HOURS, via=second)

    [key] = await redis.keys("deskcrew:spending:2*")
    spent = float(await redis.get(key))
    assert spent == pytest.approx(sum(answer.usage.dollars for answer in answers))
    assert 0.002 < spent <= 0.004
    assert late.quoted
    assert late.reply.startswith("Today's spending limit")
    assert len(model.requests) == calls


async def test_makes_no_model_call_while_redis_is_down(ask, open_responder, model, tmp_path):
    async with Redis(unix_socket_path=str(tmp_path / "gone"), retry=None) as unreachable:
        answer = await ask(HOURS, via=await open_responder(redis=unreachable))

    assert answer.quoted
    assert not model.requests


async def test_one_asyncio_task_can_make_many_requests(open_responder):
    """CrewAI rejects a flow once 100 event scopes are left open in the same context."""
    responder, requester = await open_responder(), Requester(id="cli:operator")
    for number in range(110):
        outcome = await responder.answer_request(
            Request(id=str(number), asker=requester, question="Thanks!")
        )
    assert outcome.reply == "You're welcome."
