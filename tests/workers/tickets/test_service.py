import asyncio

import pytest

from adapters.core.events import Attachment, Conversation
from tests.support.worker_harness import (
    ANA,
    BO,
    CHANNEL,
    DANA,
    DIRECT,
    MEMBER,
    SECONDS_PER_HOUR,
    THREAD,
    get_button_labels,
    get_labeled_values,
    serialize_reply,
)
from workers.errors import OperationRejectedError


async def test_ticket_lifecycle_across_platforms(harness):
    harness.configure_services(tickets={"office_hours": "9 to 5"})
    event = harness.build_message(where=DIRECT)
    ticket, _ = await asyncio.gather(
        *(
            harness.open_ticket(event, summary="Has a guide dog", preface="I cannot say.")
            for _ in "12"
        )
    )
    card = await harness.deliver_and_get_card(ticket)
    assert get_labeled_values(card)["Summary"] == "Has a guide dog"
    notification = harness.delivered[f"reply:{event.id}"].reply
    assert notification.markdown.startswith("I cannot say.\n\nI have passed this")
    assert ticket.id in notification.markdown
    assert get_labeled_values(notification) == {"Office hours": "9 to 5"}
    assert not await harness.tickets.relay_message(harness.build_message(where=DIRECT))

    assert "Only a reviewer" in await harness.press_and_expect_rejection(card, "Claim", MEMBER)
    await harness.press_button(card, "Claim", ANA)
    assert "Ana" in await harness.press_and_expect_rejection(card, "Claim", BO)
    assert "Ana" in await harness.press_and_expect_rejection(card, "Reply", BO, text="Me too")
    assert (await harness.tickets.find_claimed_ticket(DIRECT)).id == ticket.id
    assert await harness.tickets.find_claimed_ticket(THREAD) is None

    file = Attachment(name="dog.png", handle="h")
    more = harness.build_message("He is small", where=DIRECT).model_copy(
        update={"attachments": (file,)}
    )
    assert await harness.tickets.relay_message(more)
    assert await harness.tickets.relay_message(more)
    (relayed,) = await harness.deliver_messages()
    assert (relayed.to.conversation.chat_id, relayed.to.only_for) == (CHANNEL, None)
    assert "He is small" in serialize_reply(relayed.reply)
    assert "dog.png" in serialize_reply(relayed.reply)

    assert "empty" in await harness.press_and_expect_rejection(
        relayed.reply, "Reply", ANA, text=" "
    )
    (answer,) = await harness.press_button(relayed.reply, "Reply", ANA, text="Yes @everyone")
    assert answer.to.conversation == DIRECT
    assert get_labeled_values(answer.reply) == {"Reply from Ana": "Yes @everyone"}

    (closed,) = await harness.press_button(card, "Resolve", ANA)
    assert "resolved" in closed.reply.markdown
    assert await harness.tickets.find_claimed_ticket(DIRECT) is None
    assert get_button_labels(await harness.deliver_and_get_card(ticket)) == ["Learn this answer"]
    assert "already resolved" in await harness.press_and_expect_rejection(card, "Claim", BO)


@pytest.mark.parametrize("missing", [{"channel": None}, {"reviewers": ()}])
async def test_promises_no_reply_without_channel_or_reviewers(harness, missing):
    harness.configure_services(**missing)
    ticket = await harness.open_ticket()
    await harness.deliver_messages()
    notification = harness.delivered[ticket.status_key].reply.markdown
    assert "nobody is set up" in notification
    assert "will come" not in notification
    assert not harness.tickets.has_reviewers


async def test_reminds_until_claimed_and_earlier_if_urgent(harness):
    normal, urgent = await harness.open_ticket(), await harness.open_ticket(urgent=True)
    await harness.deliver_messages()
    for minutes in (5, 10):
        (reminder,) = await harness.advance_clock(minutes * 60)
        assert urgent.id in reminder.reply.markdown
    await harness.tickets.resolve_ticket(urgent.id, ANA)
    await harness.deliver_messages()
    (reminder,) = await harness.advance_clock(45 * 60)
    assert normal.id in reminder.reply.markdown
    harness.configure_services(tickets={"idle_minutes": 600})
    await harness.tickets.claim_ticket(normal.id, ANA)
    await harness.deliver_messages()
    assert await harness.advance_clock(5 * SECONDS_PER_HOUR) == []


async def test_idle_claim_expires_despite_requester_messages(harness):
    ticket = await harness.open_ticket()
    await harness.tickets.claim_ticket(ticket.id, ANA)
    await harness.advance_clock(20 * 60)
    await harness.tickets.send_reply(ticket.id, ANA, "One moment")
    await harness.advance_clock(20 * 60)
    assert await harness.tickets.relay_message(harness.build_message("Hello?"))
    await harness.deliver_messages()
    harness.clock_offset_seconds += 11 * 60
    assert not await harness.tickets.relay_message(harness.build_message("Hello??"))
    notification = {send.to.conversation.chat_id for send in await harness.advance_clock(0)}
    assert notification == {CHANNEL, THREAD.chat_id}
    assert (await harness.tickets.claim_ticket(ticket.id, BO)).reviewer == BO
    assert (await harness.tickets.release_ticket(ticket.id, ANA)).state == "open"


async def test_claim_in_group_relays_only_requester_messages(harness):
    group = Conversation(platform="telegram", chat="-100")
    for where, others_too in ((group, False), (THREAD, True)):
        ticket = await harness.open_ticket(harness.build_message(where=where))
        await harness.tickets.claim_ticket(ticket.id, ANA)
        assert await harness.tickets.relay_message(harness.build_message(where=where))
        assert (
            await harness.tickets.relay_message(harness.build_message(user=MEMBER, where=where))
            is others_too
        )


async def test_redacts_ticket_in_channel_without_collection(harness):
    ticket = await harness.open_ticket(collections=("hr",), question="SECRET", summary="SECRET")
    (copy,) = await harness.press_button(await harness.deliver_and_get_card(ticket), "Show", ANA)
    await harness.advance_clock(2 * SECONDS_PER_HOUR)
    await harness.press_button(copy.reply, "Claim", ANA)
    await harness.tickets.relay_message(harness.build_message("SECRET too"))
    assert any(
        s.to.only_for == ANA and "too" in serialize_reply(s.reply)
        for s in await harness.deliver_messages()
    )
    await harness.press_button(copy.reply, "Reply", ANA, text="SECRET answer")
    await harness.press_button(harness.delivered[copy.key].reply, "Learn this answer", ANA)
    public = [s for s in harness.delivered.values() if s.to.conversation.chat_id == CHANNEL]
    assert any(s.key.startswith("copy:L-") for s in public)
    assert all(s.to.only_for == ANA for s in public if "SECRET" in serialize_reply(s.reply))
    with pytest.raises(OperationRejectedError) as rejection:
        await harness.tickets.get_case(
            ticket.id, ANA.model_copy(update={"collections": ("default",)})
        )
    assert rejection.value.code == "not_found"


async def test_delete_user_data_deletes_only_resolved_tickets(harness):
    resolved = await harness.open_ticket(harness.build_message(where=DIRECT), question="MARKER")
    still_open = await harness.open_ticket(harness.build_message(where=DIRECT))
    others = await harness.open_ticket(harness.build_message(user=MEMBER))
    await harness.tickets.claim_ticket(others.id, ANA)
    await harness.tickets.relay_message(harness.build_message("MARKER in another's thread"))
    for ticket in (resolved, others):
        await harness.tickets.resolve_ticket(ticket.id, ANA)
    assert await harness.tickets.delete_user_data(DANA) == 1
    remaining = await harness.tickets.list_cases(ANA, open_only=False)
    assert {ticket.id for ticket in remaining} == {still_open.id, others.id}
    await harness.deliver_messages()
    await harness.advance_clock(11)
    strings = [key async for key in harness.redis.scan_iter(_type="string")]
    audit = [line async for line in harness.case_manager.audit.export_jsonl()]
    assert "MARKER" not in "".join([*await harness.redis.mget(strings), *audit])


async def test_create_ticket_opens_one_ticket_in_requester_thread(harness):
    approval = await harness.request_approval("create_ticket", arguments={"subject": "Broken lift"})
    assert await harness.tickets.list_cases(ANA) == []
    await harness.approvals.approve_request(approval.id, 1, ANA)
    await harness.run_jobs()
    (ticket,) = await harness.tickets.list_cases(ANA)
    assert (ticket.question, ticket.origin.conversation) == ("Broken lift", THREAD)
    assert ticket.id in get_labeled_values(await harness.deliver_and_get_card(approval))["Result"]


async def test_card_masks_card_number_but_not_contact_details(harness):
    ticket = await harness.open_ticket(
        question="I paid with 4111 1111 1111 1111, write to a@example.com"
    )
    assert (
        "I paid with [CARD], write to a@example.com"
        in get_labeled_values(await harness.deliver_and_get_card(ticket)).values()
    )


async def test_release_claims_reopens_only_tickets_of_reviewer(harness):
    for reviewer in (ANA, BO):
        await harness.tickets.claim_ticket((await harness.open_ticket()).id, reviewer)
    assert await harness.tickets.release_claims(ANA.id) == 1
    assert {ticket.reviewer for ticket in await harness.tickets.list_cases(BO)} == {None, BO}
