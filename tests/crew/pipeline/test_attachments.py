"""Moderation and routing of requests with uploads."""

from base64 import b64encode

import pytest

from knowledge.documents import Block
from tests.crew.conftest import build_request
from tests.crew.test_golden_scenarios import SCREENSHOT, both_ways
from tests.fakes.anthropic.server import (
    ScriptedFailure,
    build_plan_reply,
    build_text_reply,
    build_tool_call,
)
from tests.support.model_scripts import build_cited_reply, build_upload

HOURS = "What are the visiting hours?"
DOSE = "What dose of ibuprofen should I take?"
LEASE = build_upload("lease.txt", Block(text="Rent is due monthly. The notice period is 45 days."))


def build_earlier_uploads(*uploads):
    return {"uploads": uploads, "earlier_uploads": {one.name for one in uploads}}


@pytest.mark.parametrize("words", ["Please answer this", "Hello"])
@pytest.mark.parametrize(("image_text", "urgent"), [("I can't breathe", True), (DOSE, False)])
async def test_moderates_screenshot_sent_with_question(ask, model, words, image_text, urgent):
    model.enqueue_replies(build_text_reply(image_text))

    outcome = await ask(words, uploads=(SCREENSHOT,))

    assert (outcome.decision, outcome.urgent) == ("escalate", urgent)
    assert len(model.requests) == 1


@both_ways
async def test_moderates_file_sent_with_question(ask, open_responder, model, key):
    note = build_upload("note.txt", Block(text=f"{DOSE} My card is 4111 1111 1111 1111."))

    outcome = await ask("See attached", via=await open_responder(key=key), uploads=(note,))

    assert outcome.decision == "escalate"
    assert f"{DOSE} My card is [CARD]." in outcome.summary
    assert not model.requests


async def test_allows_file_that_only_mentions_medicine(ask, model):
    label = build_upload(
        "label.txt", Block(text="Metformin 500 mg. The refill number is RX-20417.")
    )
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        build_cited_reply("The refill number is RX-20417", "Metformin"),
    )

    answer = await ask("What is the refill number on this?", uploads=(label,))

    assert "RX-20417" in answer.reply


async def test_moderates_earlier_screenshot_only_when_read(ask, model):
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_text_reply(DOSE),
        build_plan_reply("research", "reader"),
    )
    about_it = await ask("Please answer what I sent", **build_earlier_uploads(SCREENSHOT))
    model.enqueue_replies(
        build_tool_call("hand_to_crew"),
        build_text_reply(DOSE),
        build_plan_reply("action", "action_taker"),
    )
    other = await ask(
        "Email the refund policy to pat@example.com", **build_earlier_uploads(SCREENSHOT)
    )

    assert (about_it.decision, other.decision) == ("escalate", "approval")


async def test_moderates_uploads_without_question(open_responder, model):
    responder, sent = await open_responder(), build_request("", uploads=(SCREENSHOT,))
    model.enqueue_replies(
        build_text_reply("I can't breathe"), build_text_reply("Error P-403"), ScriptedFailure(401)
    )

    urgent, harmless, unread = [await responder.moderate_uploads(sent) for _ in range(3)]

    assert (urgent.urgent, harmless, unread) == (True, None, None)
    assert len(model.requests) == 3


async def test_detects_image_type_and_skips_only_oversized_image(ask, model):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + (1200).to_bytes(4) + (9000).to_bytes(4)
    page = SCREENSHOT.model_copy(
        update={"name": "page.png", "image_base64": b64encode(header).decode()}
    )
    misnamed = SCREENSHOT.model_copy(update={"media_type": "image/webp"})
    model.enqueue_replies("Sign-in failed. Error P-403.")

    answer = await ask("Why this error?", uploads=(page, misnamed))

    assert "account is locked" in answer.reply
    assert "page.png: an image can be 8,000 pixels long at most" in answer.reply


async def test_routes_question_unrelated_to_upload_as_routine(ask, model):
    answer = await ask(HOURS, **build_earlier_uploads(LEASE, SCREENSHOT))

    [recorded] = model.requests
    assert "10:00 to 20:00" in answer.reply
    assert "couldn't read" not in answer.reply
    assert recorded.find_data_blocks("attachments")[0].text == "lease.txt\nerror.png"
    assert "read_upload" in recorded.body["tools"][0]["description"]


async def test_routes_question_matching_earlier_upload_to_crew(ask, model):
    model.enqueue_replies(
        build_plan_reply("research", "reader"),
        build_cited_reply("The notice period is 45 days", "45 days"),
    )

    answer = await ask("What is the notice period?", **build_earlier_uploads(LEASE))

    assert answer.reply == "The notice period is 45 days [1]."
    assert model.requests[0].role == "supervisor"


@pytest.mark.parametrize(
    "first", [build_tool_call("hand_to_crew"), "NO_ANSWER", "CLARIFY: Leave what?"]
)
async def test_reads_uploads_when_passages_have_no_answer(ask, model, first):
    model.enqueue_replies(
        first,
        build_plan_reply("research", "reader"),
        build_cited_reply("The notice period is 45 days", "45"),
    )

    answer = await ask(
        "How long before I leave must I tell the landlord?", **build_earlier_uploads(LEASE)
    )

    assert answer.citations[0].source == "lease.txt"
