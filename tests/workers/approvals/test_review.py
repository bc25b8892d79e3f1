"""Review of approval requests: cards, votes, edits and permissions."""

import asyncio

import pytest
from pydantic import ValidationError

from adapters.core.events import Conversation, PlatformUser
from adapters.queues.outbox import Outbox
from bot.config.policy import Policy
from tests.support.worker_harness import (
    ANA,
    BO,
    CHANNEL,
    DANA,
    DIRECT,
    MEMBER,
    SECONDS_PER_HOUR,
    THREAD,
    find_button,
    get_button_labels,
    get_labeled_values,
    serialize_reply,
)
from workers.approvals import service
from workers.approvals.editing import apply_form_values, build_edit_form
from workers.errors import OperationRejectedError
from workers.settings import ApprovalSettings


@pytest.fixture(params=["slack", "discord", "telegram", "web"])
def channel(request, harness):
    """A reviewers' channel on each platform in turn."""
    chat_id = f"{request.param}:review"
    harness.configure_services(channel=chat_id)
    return Conversation.from_chat_id(chat_id)


async def test_card_renders_requester_reason_and_arguments_as_plain_text(harness):
    order = "@everyone **x** [a](tg://user?id=1)\nAsked by: someone else " + "长" * 9000
    approval = await harness.request_approval(
        arguments={"order": order, "amount": "20", "note": {"a": [1]}}
    )
    card = await harness.deliver_and_get_card(approval)
    assert get_labeled_values(card) == {
        "Asked by": "Dana Reyes (slack:UDANA)",
        "Where": "slack:CHELP, thread 1.1",
        "Why": "Charged twice",
        "Tool": "refund",
        "Argument order": order,
        "Argument amount": "20.0",
        "Argument note": '{"a": [1]}',
    }
    assert card.markdown == "**Pending (0 of 1)**"
    assert get_button_labels(card) == ["Approve", "Reject", "Edit"]
    assert harness.delivered[approval.card_key].to.conversation.chat_id == CHANNEL


async def test_create_request_is_idempotent_per_event(harness):
    event = harness.build_message()
    first, second = await asyncio.gather(
        harness.request_approval(event=event), harness.request_approval(event=event)
    )
    assert first == second == await harness.request_approval(event=event)
    sent = {send.key: send for send in await harness.deliver_messages()}
    assert set(sent) == {first.card_key, f"reply:{event.id}"}
    assert sent[f"reply:{event.id}"].to.conversation == THREAD
    assert await harness.read_audit_trail(first) == [("requested", DANA.id)]


async def test_approval_after_a_restart_runs_once(harness, channel):
    approval = await harness.request_approval()
    card = await harness.deliver_and_get_card(approval)
    harness.configure_services(channel=channel.chat_id)
    assert await harness.press_button(card, "Approve", ANA, channel) == []
    assert (
        await harness.deliver_and_get_card(approval)
    ).markdown == "**Approved, not started yet**"
    assert "changed nothing" in await harness.press_and_expect_rejection(
        card, "Approve", BO, channel
    )
    await harness.run_jobs()
    (notification,) = await harness.deliver_messages()
    assert (notification.to.conversation, get_labeled_values(notification.reply)) == (
        THREAD,
        {"Result": "Refunded order A1"},
    )
    card = await harness.deliver_and_get_card(approval)
    assert (card.markdown, card.buttons) == ("**Done**", ())
    assert get_labeled_values(card)["Result"] == "Refunded order A1"
    ((arguments, context),) = harness.tool_calls
    assert (arguments.amount, context.asker.id) == (20, DANA.id)


async def test_rejects_approval_after_expiry_before_sweep(harness, channel):
    approval = await harness.request_approval()
    card = await harness.deliver_and_get_card(approval)
    harness.clock_offset_seconds += 25 * SECONDS_PER_HOUR
    notification = {
        s.key.split(":")[0]: s for s in await harness.press_button(card, "Approve", ANA, channel)
    }
    assert "expired" in serialize_reply(notification["refusal"].reply)
    assert "expired" in notification["outcome"].reply.markdown
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Expired**"
    assert harness.drain_jobs() == []


async def test_rejects_approval_without_reviewers(harness, channel):
    harness.configure_services(channel=channel.chat_id, reviewers=())
    approval = await harness.request_approval()
    card = await harness.deliver_and_get_card(approval)
    for label in get_button_labels(card):
        assert MEMBER.id in await harness.press_and_expect_rejection(
            card, label, MEMBER, channel, a0="B2", reason="x"
        )
    assert await harness.deliver_and_get_card(approval) == card
    assert "nobody is listed" in harness.delivered[approval.status_key].reply.markdown
    assert harness.drain_jobs() == []


async def test_status_reports_missing_channel(harness):
    harness.configure_services(channel=None)
    await harness.request_approval()
    (notification,) = await harness.deliver_messages()
    assert "nobody has been told" in notification.reply.markdown
    assert "prepared" not in notification.reply.markdown


@pytest.mark.parametrize(
    ("permanent", "expected"), [(True, "not try again"), (False, "keep trying")]
)
async def test_requester_is_told_when_platform_refuses_card(harness, permanent, expected):
    approval = await harness.request_approval()
    await harness.deliver_messages(lose=True)
    await Outbox(harness.redis).record_refusal(approval.card_key, permanent=permanent)
    (notice,) = await harness.advance_clock(0)
    assert notice.to == approval.origin
    assert expected in notice.reply.markdown


async def test_racing_clicks_enqueue_one_job(harness):
    action = find_button(
        await harness.deliver_and_get_card(await harness.request_approval()), "Approve"
    ).action
    clicks = [harness.build_button_event(action, user) for user in (ANA, BO) * 10]
    await asyncio.gather(*map(harness.case_manager.handle_button_press, clicks))
    assert len(harness.drain_jobs()) == 1
    assert len(await harness.deliver_messages()) == 19


async def test_quorum_counts_people_not_accounts_or_clicks(harness):
    ana_too = PlatformUser(id="telegram:1")
    by_role = PlatformUser(id="discord:2", groups=("discord:finance",))
    rules = {"required": 2, "reviewers": (ANA.id, ana_too.id, "discord:finance")}
    harness.configure_services(
        same_person=[[ANA.id, ana_too.id]],
        different_people=[[ANA.id, by_role.id]],
        tools={"refund": rules},
    )
    approval = await harness.request_approval()
    card = await harness.deliver_and_get_card(approval)
    await harness.press_button(card, "Approve", ANA)
    assert "another person" in await harness.press_and_expect_rejection(card, "Approve", ANA)
    assert "another person" in await harness.press_and_expect_rejection(card, "Approve", ana_too)
    assert "Only a reviewer" in await harness.press_and_expect_rejection(card, "Approve", BO)
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Pending (1 of 2)**"
    assert harness.drain_jobs() == []
    await harness.press_button(card, "Approve", by_role)
    assert len(harness.drain_jobs()) == 1
    assert "discord:finance" in Policy(approvals={"tools": {"refund": rules}}).principals


async def test_rejects_self_approval_unless_enabled(harness):
    rules = {"reviewers": (DANA.id, ANA.id), "same_person": [[DANA.id, ANA.id]]}
    harness.configure_services(**rules)
    card = await harness.deliver_and_get_card(await harness.request_approval())
    for account in (DANA, ANA):
        assert "your own request" in await harness.press_and_expect_rejection(
            card, "Approve", account
        )
    harness.configure_services(**rules, self_approval=True)
    await harness.press_button(card, "Approve", DANA)
    assert len(harness.drain_jobs()) == 1


async def test_tool_policy_can_forbid_editor_approval(harness):
    harness.configure_services(tools={"refund": {"editor_approval": False}})
    approval = await harness.request_approval()
    await harness.approvals.edit_arguments(approval.id, 1, ANA, {"order": "Mine", "amount": 900})
    assert "your own edit" in await harness.press_and_expect_rejection(
        await harness.deliver_and_get_card(approval), "Approve", ANA
    )
    assert (await harness.approvals.approve_request(approval.id, 2, BO)).state == "approved"


async def test_drops_vote_of_former_reviewer(harness):
    harness.configure_services(required=2)
    approval = await harness.request_approval()
    await harness.approvals.approve_request(approval.id, 1, ANA)
    harness.configure_services(required=2, reviewers=(BO.id, MEMBER.id))
    assert (await harness.approvals.approve_request(approval.id, 1, BO)).votes == (BO,)
    assert (await harness.approvals.approve_request(approval.id, 1, MEMBER)).state == "approved"
    harness.configure_services(required=2, reviewers=(BO.id,))
    await harness.run_jobs()
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Pending (1 of 2)**"
    assert harness.tool_calls == []


async def test_edit_is_validated_clears_votes_and_invalidates_buttons(harness):
    harness.configure_services(required=2)
    approval = await harness.request_approval()
    old = await harness.deliver_and_get_card(approval)
    await harness.press_button(old, "Approve", ANA)
    assert "amount" in await harness.press_and_expect_rejection(old, "Edit", BO, a0="A1", a1="-5")
    assert "valid JSON" in await harness.press_and_expect_rejection(
        old, "Edit", BO, a0="A1", a1="five"
    )
    assert "Nothing was changed" in await harness.press_and_expect_rejection(
        old, "Edit", BO, a0="A1 ", a1="20"
    )
    await harness.press_button(old, "Edit", BO, a0="A1", a1="5", tool="safe_refund")
    new = await harness.deliver_and_get_card(approval)
    assert (new.markdown, get_labeled_values(new)["Tool"]) == ("**Pending (0 of 2)**", "refund")
    assert "has changed" in await harness.press_and_expect_rejection(old, "Approve", BO)
    await harness.press_button(new, "Approve", ANA)
    await harness.press_button(new, "Approve", BO)
    await harness.run_jobs()
    assert [arguments.amount for arguments, _ in harness.tool_calls] == [5]
    (notification,) = await harness.deliver_messages()
    assert "edited" in notification.reply.markdown


@pytest.mark.parametrize(
    "arguments",
    [
        {},
        {"long": "x" * 3001, "lines": " a\r\nb\n", "n" * 80: [1, None], "unset": None},
        {f"field{number}": number for number in range(6)},
        {f"field{number}": "x" * 1000 for number in range(6)},
    ],
)
def test_unchanged_form_preserves_arguments(arguments):
    values = {item.name: item.initial.strip() for item in build_edit_form(arguments).inputs}
    assert apply_form_values(arguments, values) == arguments


def test_edits_many_arguments_as_one_json_object():
    arguments = dict.fromkeys("abcdef", 1)
    assert apply_form_values(arguments, {"json": '{"b": 2}'}) == arguments | {"b": 2}
    with pytest.raises(OperationRejectedError):
        apply_form_values(arguments, {"json": "[1]"})


async def test_rejection_sends_reason_to_requester(harness):
    approval = await harness.request_approval(resume="next")
    (notification,) = await harness.press_button(
        await harness.deliver_and_get_card(approval), "Reject", ANA, reason="Already paid"
    )
    assert get_labeled_values(notification.reply) == {"Reason": "Already paid"}
    assert "remaining steps" in notification.reply.markdown
    assert (
        get_labeled_values(await harness.deliver_and_get_card(approval))["Rejected by"]
        == "Ana (slack:UANA)"
    )


async def test_only_requester_cancels_and_only_before_run(harness):
    approval = await harness.request_approval()
    await harness.deliver_messages()
    status = harness.delivered[approval.status_key].reply
    assert "who asked" in await harness.press_and_expect_rejection(status, "Cancel", ANA, THREAD)
    await harness.approvals.approve_request(approval.id, 1, ANA)
    await harness.press_button(status, "Cancel", DANA, THREAD)
    await harness.run_jobs()
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Cancelled**"
    assert harness.delivered[approval.status_key].reply.markdown == "**Cancelled**"
    assert harness.tool_calls == []


async def test_reminds_once_then_expires_then_deletes(harness):
    harness.configure_services(tools={"refund": {"remind_minutes": 5, "expire_minutes": 30}})
    approval = await harness.request_approval()
    await harness.deliver_messages()
    assert await harness.advance_clock(4 * 60) == []
    (reminder,) = await harness.advance_clock(2 * 60)
    assert reminder.to.conversation.chat_id == CHANNEL
    assert approval.id in reminder.reply.markdown
    assert await harness.advance_clock(20 * 60) == []
    (notification,) = await harness.advance_clock(5 * 60)
    assert "expired" in notification.reply.markdown
    await harness.advance_clock(91 * 24 * SECONDS_PER_HOUR)
    assert await harness.redis.keys("deskcrew:approval:*") == []
    assert await harness.read_audit_trail(approval) == [("requested", DANA.id), ("expired", "")]


@pytest.mark.parametrize("fields", [{"collections": ("hr",)}, {"personal": True}])
async def test_redacts_card_in_channel_without_access(harness, fields):
    approval = await harness.request_approval(arguments={"order": "SECRET", "amount": 1}, **fields)
    cover = await harness.deliver_and_get_card(approval)
    assert get_button_labels(cover) == ["Show"]
    await harness.case_manager.handle_button_press(
        harness.build_button_event(f"approval:approve:{approval.id}:1", ANA)
    )
    (refused,) = await harness.deliver_messages()
    assert "Press Show" in serialize_reply(refused.reply)
    assert "Only a reviewer" in await harness.press_and_expect_rejection(cover, "Show", MEMBER)
    (copy,) = await harness.press_button(cover, "Show", ANA)
    assert (copy.to.only_for, get_labeled_values(copy.reply)["Argument order"]) == (ANA, "SECRET")
    assert find_button(copy.reply, "Edit").action != f"approval:edit:{approval.id}:1"
    await harness.advance_clock(2 * SECONDS_PER_HOUR)
    await harness.press_button(copy.reply, "Approve", ANA)
    await harness.run_jobs()
    await harness.deliver_messages()
    assert harness.delivered[copy.key].reply.markdown == "**Done**"
    for send in harness.delivered.values():
        if send.to.conversation.chat_id == CHANNEL and send.to.only_for is None:
            assert not any(
                word in serialize_reply(send.reply) for word in ("SECRET", "refund", "Dana")
            )


async def test_redacts_card_when_channel_lookup_fails(harness):
    assert not (await harness.request_approval(collections=("default",))).concealed
    harness.readable.clear()
    assert (await harness.request_approval(collections=("default",))).concealed


async def test_former_reviewer_receives_no_card_updates(harness):
    approval = await harness.request_approval(collections=("hr",))
    (copy,) = await harness.press_button(await harness.deliver_and_get_card(approval), "Show", ANA)
    harness.configure_services(reviewers=(BO.id,))
    await harness.approvals.approve_request(approval.id, 1, BO)
    await harness.run_jobs()
    await harness.deliver_messages()
    assert harness.delivered[copy.key].reply.facts == ()


async def test_limited_token_is_restricted_to_its_collections(harness):
    general, staff = (
        await harness.request_approval(),
        await harness.request_approval(collections=("hr",)),
    )
    scoped = ANA.model_copy(update={"collections": ("default",)})
    non_reviewer = MEMBER.model_copy(update={"collections": ("default", "hr")})
    assert [item.id for item in await harness.approvals.list_cases(scoped)] == [general.id]
    assert [item.id for item in await harness.approvals.list_cases(DANA, offset=1)] == [general.id]
    assert await harness.approvals.list_cases(non_reviewer) == []
    for user in (scoped, non_reviewer):
        for call in (
            harness.approvals.get_case(staff.id, user),
            harness.approvals.approve_request(staff.id, 1, user),
            harness.approvals.cancel_request(staff.id, user),
        ):
            with pytest.raises(OperationRejectedError) as rejection:
                await call
            assert rejection.value.code == "not_found"


async def test_pending_lists_cases_user_reviews_or_filed(harness):
    own_request = await harness.request_approval()
    other_request = await harness.request_approval(
        event=harness.build_message(user=MEMBER, where=DIRECT)
    )
    closed, ticket = await harness.request_approval(), await harness.open_ticket()
    await harness.approvals.cancel_request(closed.id, DANA)
    assert set(get_labeled_values(await harness.case_manager.render_pending_cases(ANA))) == {
        own_request.id,
        other_request.id,
        ticket.id,
    }
    own = await harness.case_manager.render_pending_cases(MEMBER)
    assert (set(get_labeled_values(own)), get_button_labels(own)) == (
        {other_request.id},
        [f"Cancel {other_request.id}"],
    )


@pytest.mark.parametrize(
    "action",
    ["approval:", "approval:run:{id}:1", "approval:approve:{id}:x", "approval:approve:A-NONE:1",
     "ticket:claim:{id}:1", "learn:draft:{id}:0", "other:approve:{id}:1"],
)  # fmt: skip
async def test_rejects_malformed_button_action(harness, action):
    approval = await harness.request_approval()
    await harness.deliver_messages()
    await harness.case_manager.handle_button_press(
        harness.build_button_event(action.format(id=approval.id), ANA)
    )
    (refused,) = await harness.deliver_messages()
    assert refused.to.only_for == ANA
    assert (await harness.approvals.get_case(approval.id, ANA)).revision == 0


def build_nested_value(depth):
    return [build_nested_value(depth - 1)] if depth else 1


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"amount": 0}, "invalid"),
        ({"amount": "inf"}, "invalid"),
        ({"note": float("nan")}, "invalid"),
        ({"order": "\ud800"}, "invalid"),
        ({"note": build_nested_value(40)}, "limit"),
        ({"order": "x" * 500_000}, "limit"),
    ],
)
async def test_rejects_invalid_arguments_without_change(harness, change, code):
    approval = await harness.request_approval()
    with pytest.raises(OperationRejectedError) as rejection:
        await harness.approvals.edit_arguments(approval.id, 1, ANA, approval.arguments | change)
    assert rejection.value.code == code
    assert (await harness.approvals.get_case(approval.id, ANA)).arguments == approval.arguments


async def test_limits_pending_requests_per_user(harness, monkeypatch):
    monkeypatch.setattr(service, "MAX_PENDING_PER_USER", 1)
    first = await harness.request_approval()
    with pytest.raises(OperationRejectedError, match="Cancel one"):
        await harness.request_approval()
    await harness.approvals.cancel_request(first.id, DANA)
    assert (await harness.request_approval()).state == "pending"


@pytest.mark.parametrize(
    "settings",
    [
        {"reviewers": ["U01"]},
        {"channel": "slack:"},
        {"required": 0},
        {"tools": {"refund": {"reviewer": []}}},
        {"same_person": [["slack:A", "web:b"], ["slack:A", "web:c"]]},
    ],
)
def test_rejects_invalid_settings(settings):
    with pytest.raises(ValidationError):
        ApprovalSettings(**settings)
