"""Numbered placeholders are for the model. Users see the value, or only its kind."""

import pytest

from knowledge.documents import Block
from tests.crew.conftest import build_request
from tests.fakes.anthropic.server import build_output_reply, build_plan_reply, build_tool_call
from tests.support.model_scripts import build_cited_reply, build_delegation_steps, build_upload

CARD = "4111 1111 1111 1111"
LEASE = Block(text="The landlord's agent is lettings@example.com.")


async def test_proposal_reason_unmasks_only_argument_values(ask, model):
    mail = build_tool_call("send_email", to="[EMAIL_1]", subject="Refunds", body="Within 30 days.")
    model.enqueue_replies(*build_delegation_steps("action_taker"), mail)

    proposal = await ask(f"Email the refund policy to pat@example.com, my card is {CARD}")

    assert proposal.reason == "Email the refund policy to pat@example.com, my card is [CARD]"


@pytest.mark.parametrize("injected", ["at@example.com", "pat@example.co"])
async def test_substring_of_requester_email_stays_masked(ask, model, injected):
    model.enqueue_replies(
        *build_delegation_steps("action_taker"),
        build_tool_call("send_email", to=injected, subject="Hi", body="Hello"),
    )

    proposal = await ask("Email the refund policy to pat@example.com")

    assert "not all of them came from the asker" in proposal.reason


async def test_ticket_does_not_repeat_its_question_with_placeholders(ask, model):
    assert (await ask("What dose of ibuprofen can I take? I am pat@example.com")).summary == ""

    model.enqueue_replies(
        *build_delegation_steps("escalation"),
        build_output_reply(summary="[EMAIL_1] disputes a bill."),
    )
    outcome = await ask("I dispute my bill, I am pat@example.com")

    assert outcome.summary == "[EMAIL] disputes a bill."


async def test_plan_has_no_numbered_placeholder(open_responder, model):
    model.enqueue_replies(build_plan_reply("action", ("action_taker", "Write to [EMAIL_1]")))

    rendered = await (await open_responder()).preview_plan(
        build_request("Email the fees to pat@example.com")
    )

    assert "EMAIL" in rendered.reply
    assert "_1" not in rendered.reply


async def test_upload_answer_has_no_numbered_placeholder(ask, open_responder, model):
    question = {
        "question": "Who is the landlord's agent?",
        "uploads": (build_upload("a.txt", LEASE),),
    }
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        build_cited_reply("The landlord's agent is [EMAIL_1]", "agent"),
    )

    for answer in (
        await ask(**question),
        await ask(**question, via=await open_responder(key=None)),
    ):
        assert answer.citations[0].text == "The landlord's agent is [EMAIL]."
        assert "_1]" not in answer.model_dump_json().replace("\\", "")


async def test_table_code_resolves_only_its_own_placeholders(ask, model):
    rows = Block(kind="table", table_header="who | due", text="pat@example.com | 12\nnone | 30")
    code = (
        "print('Due:', sum(row['due'] for row in rows if row['who'] == '[EMAIL_1]'))\n"
        "print('[CARD_1]'[::-1])"
    )
    model.enqueue_replies(
        build_plan_reply("analysis", "analyst"),
        build_tool_call("analyse_table", code=code),
        build_cited_reply("12 is due", "Due:"),
    )

    answer = await ask(
        f"What is due from pat@example.com ({CARD})?", uploads=(build_upload("a", rows),)
    )

    assert answer.citations[0].text == "Due: 12\n]1_DRAC["
