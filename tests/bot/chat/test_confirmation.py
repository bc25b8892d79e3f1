"""Every route from a private conversation to reviewers, and what may follow a ticket."""

import json

import pytest

from adapters.core.events import ButtonPressed, CommandReceived, MessageReceived
from bot.chat.factory import create_context_factory, create_outcome_handler
from crew.outcomes import Escalation, Proposal
from tests.bot.conftest import (
    ADMIN,
    COLLEAGUE,
    MEMBER,
    POLICY,
    THREAD,
    build_direct_conversation,
    get_visible_text,
)
from workers.tickets.drafts import Drafts

DIRECT = build_direct_conversation(MEMBER)
HOURS = "When are the visiting hours?"
MARKER = "zeppelin"


async def press_button(chat_driver, send, label, user=MEMBER):
    (action,) = (button.action for button in send.reply.buttons if button.label == label)
    event = chat_driver.build_event(ButtonPressed, user, send.to.conversation, action=action)
    return await chat_driver.deliver_event(event)


async def list_cases(chat_driver):
    cases = chat_driver.container.case_manager
    return [*await cases.tickets.list_cases(ADMIN), *await cases.approvals.list_cases(ADMIN)]


async def create_preview(chat_driver, route="person"):
    match route:
        case "person":
            return await chat_driver.send_message(f"person my {MARKER} is late", where=DIRECT)
        case "do":
            return await chat_driver.send_message(
                f"do create_ticket subject={MARKER}", where=DIRECT
            )
        case "button":
            (answer,) = await chat_driver.send_message(f"Is there a {MARKER}?", where=DIRECT)
            return await press_button(chat_driver, answer, "Ask a person")
        case "escalation":
            outcome = Escalation(reply="I cannot say.", reason="Unverified", summary="")
        case _:
            outcome = Proposal(
                reply="", tool="create_ticket", arguments={"subject": MARKER}, reason="Asked"
            )
    event = chat_driver.build_event(MessageReceived, MEMBER, DIRECT, text=MARKER)
    context = await create_context_factory(chat_driver.container).create_context(event)
    await create_outcome_handler(chat_driver.container).handle_outcome(context, MARKER, outcome)
    return await chat_driver.read_new_messages()


async def open_ticket(chat_driver):
    (preview,) = await create_preview(chat_driver)
    await press_button(chat_driver, preview, "Send")
    (ticket,) = await list_cases(chat_driver)
    return ticket


async def get_message_texts(chat_driver):
    (ticket,) = await list_cases(chat_driver)
    return [message.text for message in ticket.messages]


@pytest.mark.parametrize("route", ["person", "do", "button", "escalation", "proposal"])
async def test_creates_exactly_one_case_and_only_after_send(chat_driver, route):
    (preview,) = await create_preview(chat_driver, route)
    assert preview.to.conversation == DIRECT
    assert all(
        expected in get_visible_text(preview) for expected in (MARKER, "slack:CREVIEW", ADMIN.id)
    )
    assert await list_cases(chat_driver) == []
    assert "Not done" in get_visible_text(
        *await press_button(chat_driver, preview, "Send", COLLEAGUE)
    )
    sends = await press_button(chat_driver, preview, "Send")
    assert any(send.key == preview.key and send.version > preview.version for send in sends)
    assert await press_button(chat_driver, preview, "Send") == []
    assert "already sent" in get_visible_text(*await press_button(chat_driver, preview, "Cancel"))
    (case,) = await list_cases(chat_driver)
    assert MARKER in case.model_dump_json()


async def test_a_cancelled_preview_cannot_be_sent(chat_driver):
    (preview,) = await create_preview(chat_driver)
    await press_button(chat_driver, preview, "Cancel")
    assert "already cancelled" in get_visible_text(
        *await press_button(chat_driver, preview, "Send")
    )
    assert await list_cases(chat_driver) == []


async def test_rejects_send_after_readers_change(open_chat_driver):
    chat_driver = await open_chat_driver()
    (preview,) = await create_preview(chat_driver)
    chat_driver.container = (
        await open_chat_driver(POLICY + '[tickets]\nchannel = "slack:COTHER"')
    ).container
    assert "readers have changed" in get_visible_text(
        *await press_button(chat_driver, preview, "Send")
    )
    assert await list_cases(chat_driver) == []


async def test_create_ticket_names_the_readers_of_the_request_and_of_the_ticket(open_chat_driver):
    chat_driver = await open_chat_driver(POLICY + '[tickets]\nchannel = "slack:COTHER"')
    text = "do create_ticket subject=Charged on 5555 5555 5555 4444"
    (preview,) = await chat_driver.send_message(text, where=DIRECT)
    assert "slack:COTHER, slack:CREVIEW" in get_visible_text(preview)
    assert "Charged on [CARD]" in get_visible_text(preview)


async def test_forget_erases_a_preview(chat_driver):
    (preview,) = await create_preview(chat_driver)
    await chat_driver.container.case_manager.tickets.delete_user_data(MEMBER)
    draft_id = preview.reply.buttons[0].action.rpartition(":")[2]
    assert await Drafts(chat_driver.container.redis).get(draft_id) is None


async def test_a_cancelled_emergency_keeps_its_alert_and_adds_no_later_message(chat_driver):
    sends = await chat_driver.send_message("I can't breathe", where=DIRECT)
    (preview,) = (send for send in sends if send.to.conversation == DIRECT)
    assert "emergency number" in get_visible_text(
        *await press_button(chat_driver, preview, "Cancel")
    )
    await chat_driver.send_message(f"My {MARKER} is late", where=DIRECT)
    (ticket,) = await list_cases(chat_driver)
    assert ticket.urgent
    assert not any(word in ticket.model_dump_json() for word in ("breathe", MARKER))


@pytest.mark.parametrize(
    "text",
    [
        "I have depression and need the sick leave policy",
        "vacation policy",
        "Will I be paid on Friday",
        "Plan was agreed in March",
        "thanks",
    ],
)
async def test_private_statement_reaches_ticket_only_through_button(chat_driver, text):
    await open_ticket(chat_driver)
    (answer,) = await chat_driver.send_message(text, where=DIRECT)
    assert answer.to.conversation == DIRECT
    assert "is not on ticket" in answer.reply.footer
    assert await get_message_texts(chat_driver) == []
    await press_button(chat_driver, answer, "Add to ticket")
    assert await get_message_texts(chat_driver) == [text]


async def test_message_during_open_preview_can_be_added_after_send(chat_driver):
    (preview,) = await create_preview(chat_driver)
    (answer,) = await chat_driver.send_message("it happened on Tuesday too", where=DIRECT)
    assert "not part of the preview" in answer.reply.footer
    await press_button(chat_driver, preview, "Send")
    assert await get_message_texts(chat_driver) == []
    await press_button(chat_driver, answer, "Add to ticket")
    assert await get_message_texts(chat_driver) == ["it happened on Tuesday too"]


async def test_message_after_cancelled_preview_has_no_ticket_notice(chat_driver):
    (preview,) = await create_preview(chat_driver)
    await press_button(chat_driver, preview, "Cancel")
    (answer,) = await chat_driver.send_message(HOURS, where=DIRECT)
    assert answer.reply.footer == ""


async def send_slash_command(chat_driver, text):
    event = chat_driver.build_event(CommandReceived, MEMBER, THREAD, text=text, message=None)
    return await chat_driver.deliver_event(event)


@pytest.mark.parametrize(("label", "case_count"), [("Send", 1), ("Cancel", 0)])
async def test_person_slash_command_in_channel_gets_private_preview(chat_driver, label, case_count):
    (preview,) = await send_slash_command(chat_driver, f"person my {MARKER} is late")
    assert preview.to.only_for == MEMBER
    assert await list_cases(chat_driver) == []
    sends = await press_button(chat_driver, preview, label)
    (replacement,) = (send for send in sends if send.key == preview.key)
    assert (replacement.to, replacement.reply.buttons) == (preview.to, ())
    assert MARKER not in get_visible_text(*(s for s in sends if s.to.conversation == THREAD))
    assert len(await list_cases(chat_driver)) == case_count


async def test_do_slash_command_in_channel_creates_request_without_preview(chat_driver):
    await send_slash_command(chat_driver, f"do create_ticket subject={MARKER}")
    assert len(await list_cases(chat_driver)) == 1


async def test_a_private_question_is_answered_and_added_to_the_ticket_only_on_request(chat_driver):
    await open_ticket(chat_driver)
    (answer,) = await chat_driver.send_message(HOURS, where=DIRECT)
    assert "10:00" in get_visible_text(answer)
    assert await get_message_texts(chat_driver) == []
    for _ in range(2):
        await press_button(chat_driver, answer, "Add to ticket")
    assert await get_message_texts(chat_driver) == [HOURS]


async def test_thread_adds_requester_messages_and_claim_shows_them(chat_driver):
    sends = await chat_driver.send_message("person my coat is lost")
    (card,) = (send for send in sends if send.key.startswith("card:"))
    details = [f"Detail {number}" for number in range(5)]
    for text in details:
        await chat_driver.send_message(text, addressed=False)
    assert "10:00" in get_visible_text(*await chat_driver.send_message(HOURS))
    await chat_driver.send_message("Not my ticket", COLLEAGUE, addressed=False)
    assert "I have added" not in get_visible_text(
        *await chat_driver.send_message("It is blue", addressed=False)
    )
    assert await get_message_texts(chat_driver) == [*details, HOURS, "It is blue"]
    (card,) = await press_button(chat_driver, card, "Show", ADMIN)
    assert "Detail 0" in get_visible_text(*await press_button(chat_driver, card, "Claim", ADMIN))


async def test_a_retry_of_the_opening_message_is_not_added_as_a_detail(chat_driver):
    event = chat_driver.build_event(MessageReceived, MEMBER, THREAD, text="I can't breathe")
    await chat_driver.deliver_event(event)
    await chat_driver.deliver_event(event)
    assert await get_message_texts(chat_driver) == []


async def test_gaps_in_a_shared_chat_quotes_only_what_was_asked_in_a_shared_chat(chat_driver):
    redis = chat_driver.container.redis
    await chat_driver.send_message(f"Is there a {MARKER}?", where=DIRECT)
    await chat_driver.send_message("Is there a swimming pool?")
    legacy = {"question": "Who is Zed?", "person": "x:1", "collections": [], "reason": "unanswered"}
    await redis.hset("deskcrew:gaps", "legacy", json.dumps(legacy))
    await redis.zadd("deskcrew:gaps:times", {"legacy": (await redis.time())[0]})
    shared = get_visible_text(*await chat_driver.send_command("gaps", ADMIN))
    assert ("pool" in shared, MARKER in shared, "Zed" in shared) == (True, False, False)
    assert MARKER in get_visible_text(
        *await chat_driver.send_command("gaps", ADMIN, build_direct_conversation(ADMIN))
    )
