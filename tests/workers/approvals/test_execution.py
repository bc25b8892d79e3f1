"""Execution of approved requests under failures."""

import asyncio
import csv
import io
import json

import pytest
from redis.asyncio.client import Pipeline
from redis.exceptions import ConnectionError, WatchError

from adapters.queues.inbox import Inbox
from crew.tools.tool import OutcomeUnknownError, ToolError, ToolUnavailableError
from tests.support.worker_harness import (
    ANA,
    BO,
    CHANNEL,
    DANA,
    DIRECT,
    THREAD,
    get_button_labels,
    get_labeled_values,
    serialize_reply,
)
from workers.approvals import service


def build_failing_tool(*errors):
    """Return a tool that raises each of `errors` in turn, then succeeds."""
    remaining = list(errors)

    async def run_tool():
        if remaining:
            raise remaining.pop(0)
        return "Refunded"

    return run_tool


async def create_approved_request(harness, tool="refund", **fields):
    approval = await harness.request_approval(tool, **fields)
    await harness.approvals.approve_request(approval.id, 1, ANA)
    await harness.deliver_messages()
    return approval


async def start_blocked_run(harness):
    """Return a job task that is blocked in the tool, and the event that releases it."""
    entered, release = asyncio.Event(), asyncio.Event()

    async def run_tool():
        harness.tool_override = None
        entered.set()
        await release.wait()
        return "Refunded late"

    harness.tool_override = run_tool
    worker = asyncio.create_task(harness.run_jobs())
    await entered.wait()
    return worker, release


async def test_duplicate_jobs_run_tool_once(harness):
    approval = await create_approved_request(harness)
    await asyncio.gather(*(harness.approvals.run_action({"id": approval.id}) for _ in range(10)))
    await harness.run_jobs()
    assert len(harness.tool_calls) == 1


async def test_requeues_lost_job(harness):
    await create_approved_request(harness)
    harness.drain_jobs()
    await harness.advance_clock(4)
    await harness.run_jobs()
    assert len(harness.tool_calls) == 1


@pytest.mark.parametrize("delay_seconds", [11, 30 * 24 * 3600])
async def test_redelivers_lost_messages_until_confirmed(harness, delay_seconds):
    approval = await harness.request_approval()
    await harness.approvals.reject_request(approval.id, 1, ANA, "No")
    await harness.deliver_messages(lose=True)
    assert len(await harness.advance_clock(delay_seconds)) == 3
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Rejected**"
    await harness.advance_clock(60)
    assert await harness.redis.keys("deskcrew:unconfirmed:*") == []


@pytest.mark.parametrize(
    "error", [RuntimeError("SECRET"), TimeoutError(), OutcomeUnknownError("No answer came.")]
)
async def test_does_not_retry_non_idempotent_tool_with_unknown_outcome(harness, error, caplog):
    approval = await create_approved_request(harness)
    harness.tool_override = build_failing_tool(error)
    await harness.run_jobs()
    notification = {
        send.to.conversation.chat_id: send.reply for send in await harness.deliver_messages()
    }
    assert "cannot tell" in notification[THREAD.chat_id].markdown
    assert "unknown" in notification[CHANNEL].markdown
    await harness.approvals.run_action({"id": approval.id})
    await harness.advance_clock(3600)
    await harness.run_jobs()
    card = await harness.deliver_and_get_card(approval)
    assert get_button_labels(card) == ["It took effect", "It had no effect"]
    assert "SECRET" not in serialize_reply(card) + caplog.text
    assert "Only a reviewer" in await harness.press_and_expect_rejection(
        card, "It took effect", DANA
    )
    (settled,) = await harness.press_button(card, "It took effect", BO)
    assert "A reviewer checked" in settled.reply.markdown
    assert "changed nothing" in await harness.press_and_expect_rejection(
        card, "It had no effect", ANA
    )
    assert len(harness.tool_calls) == 1


@pytest.mark.parametrize("tool", ["refund", "safe_refund"])
async def test_tool_error_fails_without_retry(harness, tool):
    approval = await create_approved_request(harness, tool, resume="next")
    harness.tool_override = build_failing_tool(ToolError("No such order."))
    await harness.run_jobs()
    card = await harness.deliver_and_get_card(approval)
    assert (card.markdown, get_labeled_values(card)["Problem"]) == ("**Failed**", "No such order.")
    assert await Inbox(harness.redis).count_pending_events() == 0


async def test_retries_idempotent_tool_with_backoff(harness):
    approval = await create_approved_request(harness, "safe_refund")
    harness.tool_override = build_failing_tool(RuntimeError(), ToolUnavailableError("Busy."))
    await harness.run_jobs()
    for calls, delay_seconds in ((1, 1), (2, 2)):
        harness.clock_offset_seconds -= 60
        await harness.approvals.run_action({"id": approval.id})
        assert len(harness.tool_calls) == calls
        await harness.advance_clock(60 + delay_seconds)
        await harness.run_jobs()
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Done**"
    assert [context.idempotency_key for _, context in harness.tool_calls] == [
        approval.idempotency_key
    ] * 3


@pytest.mark.parametrize(
    ("first", "state"), [(TimeoutError(), "unknown"), (ToolUnavailableError("Busy."), "failed")]
)
async def test_exhausted_retries_fail_only_if_no_outcome_was_unknown(harness, first, state):
    harness.configure_services(attempts=2)
    approval = await create_approved_request(harness, "safe_refund")
    harness.tool_override = build_failing_tool(first, ToolUnavailableError("Busy."))
    for _ in range(3):
        await harness.run_jobs()
        await harness.advance_clock(10)
    assert (await harness.approvals.get_case(approval.id, ANA)).state == state
    assert len(harness.tool_calls) == 2


@pytest.mark.parametrize(
    ("tool", "state", "calls"), [("refund", "unknown", 1), ("safe_refund", "done", 2)]
)
async def test_recovers_run_after_worker_crash(harness, tool, state, calls):
    approval = await create_approved_request(harness, tool)
    worker, _ = await start_blocked_run(harness)
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Running**"
    worker.cancel()
    await harness.advance_clock(7)
    await harness.advance_clock(2)
    await harness.run_jobs()
    assert (await harness.approvals.get_case(approval.id, ANA)).state == state
    assert len(harness.tool_calls) == calls


async def test_renews_lease_of_slow_tool(harness, monkeypatch):
    monkeypatch.setattr(service, "LEASE_SECONDS", 0.04)
    approval = await create_approved_request(harness)
    worker, release = await start_blocked_run(harness)
    harness.clock_offset_seconds += 600
    while (await harness.approvals.get_case(approval.id, ANA)).wake_at < approval.created_at + 600:
        await asyncio.sleep(0.01)
    await harness.advance_clock(0)
    assert (await harness.deliver_and_get_card(approval)).markdown == "**Running**"
    release.set()
    await worker


async def test_late_worker_report_overrides_manual_resolution(harness):
    approval = await create_approved_request(harness)
    worker, release = await start_blocked_run(harness)
    await harness.advance_clock(7)
    await harness.approvals.resolve_unknown_outcome(approval.id, 1, BO, happened=False)
    release.set()
    await worker
    card = await harness.deliver_and_get_card(approval)
    assert (card.markdown, get_labeled_values(card)["Result"]) == ("**Done**", "Refunded late")


@pytest.mark.parametrize("error", [WatchError, ConnectionError])
async def test_write_with_lost_reply_applies_once(harness, monkeypatch, error):
    approval = await create_approved_request(harness)
    execute = Pipeline.execute

    async def applied_but_unconfirmed(self):
        await execute(self)
        raise error

    with monkeypatch.context() as patch:
        patch.setattr(Pipeline, "execute", applied_but_unconfirmed)
        await harness.run_jobs()
    assert len(harness.tool_calls) == 1
    actions = [action for action, _ in await harness.read_audit_trail(approval)]
    assert actions == ["requested", "approved", "started", "done"]


async def test_records_outcome_for_invalid_or_oversized_output(harness):
    async def run_tool():
        return "\ud800" + "x" * 300_000

    approval = await create_approved_request(harness)
    harness.tool_override = run_tool
    await harness.run_jobs()
    assert get_labeled_values(await harness.deliver_and_get_card(approval))["Result"].endswith(
        "were not kept]"
    )


async def test_resumes_crew_only_if_steps_remain(harness):
    await create_approved_request(harness)
    await create_approved_request(harness, resume="then email them")
    await harness.run_jobs()
    inbox = Inbox(harness.redis)
    assert await inbox.count_pending_events() == 1
    event = (await inbox.claim_event("messages")).event
    assert (event.resume, event.result) == ("then email them", "Refunded order A1")
    assert (event.sender, event.conversation) == (DANA, THREAD)


async def test_sends_personal_result_only_to_requester(harness):
    approval = await create_approved_request(
        harness, "own_refund", event=harness.build_message(where=DIRECT)
    )
    await harness.run_jobs()
    await harness.deliver_messages()
    holders = [
        send for send in harness.delivered.values() if "Refunded" in serialize_reply(send.reply)
    ]
    assert [send.to.conversation for send in holders] == [DIRECT]
    assert (await harness.approvals.get_case(approval.id, ANA)).result == ""
    assert (await harness.approvals.get_case(approval.id, DANA)).result == "Refunded order A1"
    assert "Refunded" not in "".join(
        [line async for line in harness.case_manager.audit.export_jsonl()]
    )


async def test_audit_log_records_actors_and_arguments(harness):
    approval = await harness.request_approval()
    await harness.approvals.edit_arguments(approval.id, 1, BO, {"order": "B\u20282", "amount": 5})
    await harness.approvals.approve_request(approval.id, 2, ANA)
    await harness.run_jobs()
    await harness.request_approval(collections=("hr",))
    export = "".join([line async for line in harness.case_manager.audit.export_jsonl(["default"])])
    rows = [json.loads(line) for line in export.splitlines()]
    assert [(row["action"], row["actor"], row["version"]) for row in rows] == [
        ("requested", DANA.id, 1),
        ("edited", BO.id, 2),
        ("approved", ANA.id, 2),
        ("started", "", 2),
        ("done", "", 2),
    ]
    assert rows[3]["arguments"] == {"order": "B\u20282", "amount": 5}


async def test_csv_export_escapes_cells(harness):
    reasons = ["=1+1", "+1", "-1", "@SUM(A1)", "\t=1", " =1", "\r=1", "＝1", "0012", '"a",\n=b']
    for reason in [*reasons, "Plain"]:
        await harness.request_approval(reason=reason)
    export = "".join([line async for line in harness.case_manager.audit.export_csv()])
    rows = list(csv.DictReader(io.StringIO(export.encode().decode("utf-8-sig"), newline="")))
    assert [row["detail"] for row in rows] == [*(f"'{reason}" for reason in reasons), "Plain"]
    assert all(row["at"][:4].isdecimal() for row in rows)
