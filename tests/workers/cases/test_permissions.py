"""Reviewers who lack a collection read what users wrote, but no document text."""

import pytest

from tests.support.worker_harness import (
    ANA,
    BO,
    get_button_labels,
    get_labeled_values,
    serialize_reply,
)
from workers.cases.account_directory import Accounts


class FakeDirectory:
    def __init__(self):
        self.collections = {BO.id: {"hr"}}

    async def load_accounts(self):
        return Accounts()

    async def get_collections(self, user, conversation):
        return frozenset(self.collections.get(user.id, ()))

    async def is_audience_known(self, chat_id):
        return True


@pytest.fixture(autouse=True)
def directory(harness):
    """BO may read "hr". ANA and the reviewers' channel may not."""
    harness.account_directory = FakeDirectory()
    harness.configure_services()
    return harness.account_directory


async def open_private_card(harness, case, user):
    (send,) = await harness.press_button(await harness.deliver_and_get_card(case), "Show", user)
    assert send.to.only_for == user
    return send


async def test_reviewer_without_collection_handles_ticket_with_only_user_text(harness):
    ticket = await harness.open_ticket(collections=("default", "hr"), question="Broken laptop")
    assert "laptop" not in serialize_reply(await harness.deliver_and_get_card(ticket))
    card = await open_private_card(harness, ticket, ANA)
    assert get_labeled_values(card.reply)["Question"] == "Broken laptop"
    assert "Not shown" not in get_labeled_values(card.reply)
    await harness.press_button(card.reply, "Reply", ANA, text="Bring it in")
    await harness.case_manager.apply_current_rights()
    assert (await harness.tickets.get_case(ticket.id, ANA)).state == "claimed"


async def test_summary_requires_collections_and_follows_settings(harness, directory):
    ticket = await harness.open_ticket(collections=("hr",), summary="MARKER")
    restricted = (await open_private_card(harness, ticket, ANA)).reply
    assert "dog" in serialize_reply(restricted)
    assert "MARKER" not in serialize_reply(restricted)
    complete = await open_private_card(harness, ticket, BO)
    assert "MARKER" in serialize_reply(complete.reply)

    directory.collections.clear()
    await harness.case_manager.conceal_denied_cards()
    await harness.deliver_messages()
    assert "MARKER" not in serialize_reply(harness.delivered[complete.key].reply)
    await harness.press_button(restricted, "Resolve", BO)
    assert (await harness.tickets.get_case(ticket.id, BO)).state == "resolved"


async def test_reviewer_without_collection_can_reject_but_not_approve(harness):
    arguments = {"order": "MARKER", "amount": 1}
    approval = await harness.request_approval(collections=("hr",), arguments=arguments)
    restricted = (await open_private_card(harness, approval, ANA)).reply
    assert "No reviewer" not in harness.delivered[approval.status_key].reply.markdown
    assert get_labeled_values(restricted)["Why"] == "Charged twice"
    assert get_button_labels(restricted) == ["Reject"]
    assert "MARKER" not in serialize_reply(restricted)
    assert approval.seal not in serialize_reply(restricted)
    complete = (await open_private_card(harness, approval, BO)).reply
    for label in ("Approve", "Edit"):
        assert "may not read" in await harness.press_and_expect_rejection(complete, label, ANA)
    await harness.press_button(restricted, "Reject", ANA)
    assert (await harness.approvals.get_case(approval.id, ANA)).state == "rejected"


async def test_requester_is_told_when_no_reviewer_may_read_request(harness, directory):
    directory.collections.clear()
    approval = await harness.request_approval(collections=("hr",))
    await harness.deliver_messages()
    assert "No reviewer may read" in harness.delivered[approval.status_key].reply.markdown


@pytest.mark.parametrize(("collections", "is_visible"), [((), True), (("hr",), False)])
async def test_create_ticket_arguments_require_collections_of_request(
    harness, collections, is_visible
):
    harness.readable = dict.fromkeys(harness.readable, ())
    approval = await harness.request_approval(
        "create_ticket",
        arguments={"subject": "MARKER", "details": "MARKER 2"},
        collections=collections,
    )
    await harness.approvals.approve_request(approval.id, 1, BO)
    await harness.run_jobs()
    (ticket,) = await harness.tickets.list_cases(ANA)
    card = await open_private_card(harness, ticket, ANA)
    assert serialize_reply(card.reply).count("MARKER") == (2 if is_visible else 0)


async def test_learned_answer_of_denied_collection_can_be_removed(harness):
    ticket = await harness.open_ticket(collections=("hr",))
    await harness.tickets.send_reply(ticket.id, ANA, "MARKER")
    draft = await harness.learned_answers.create_draft(ticket.id, ANA)
    card = await open_private_card(harness, draft, ANA)
    assert "MARKER" in serialize_reply(card.reply)
    await harness.press_button(card.reply, "Approve", ANA)
    restricted = harness.delivered[card.key].reply
    assert "MARKER" not in serialize_reply(restricted)
    await harness.press_button(restricted, "Remove", ANA)
    assert await harness.learned_answers.list_regression_questions("hr") == []
