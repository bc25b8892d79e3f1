"""Creates tickets and approval requests. Text that only its author has seen is previewed first."""

import asyncio
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace

from redis.asyncio import Redis

from adapters.core.replies import Reply
from adapters.queues.outbox import FINAL_VERSION
from bot.chat.context import EventContext
from bot.chat.previews import (
    build_preview_entry,
    derive_approval_id,
    derive_ticket_id,
    render_cancellation,
    render_preview,
)
from bot.chat.results import RequestResult, ResultWriter
from bot.config.policy import Policy
from bot.storage.answer_store import build_answer_id
from crew.masking import mask_text
from crew.outcomes import Decision, Proposal
from workers.analytics.stats import StatsStore
from workers.approvals.service import ApprovalService
from workers.errors import OperationRejectedError
from workers.settings import ApprovalSettings, TicketSettings
from workers.ticket_tool import TOOL_NAME
from workers.tickets import cards
from workers.tickets.drafts import Draft, DraftDecision, Drafts, Readers
from workers.tickets.masking import mask_secrets
from workers.tickets.models import Handover, Ticket
from workers.tickets.service import TicketService

# Below FINAL_VERSION, so that the status of the created case replaces the preview.
_PREVIEW_VERSION = FINAL_VERSION - 1
_ALERT_REASON = "A possible emergency in a direct chat"
_ALERT_QUESTION = "(The asker has not sent their words. Reply to reach them.)"


@dataclass(frozen=True)
class CaseSubmitter:
    redis: Redis
    policy: Policy
    tickets: TicketService
    approvals: ApprovalService
    drafts: Drafts
    stats: StatsStore
    results: ResultWriter

    async def submit_ticket(
        self, context: EventContext, handover: Handover, decision: Decision | None = None
    ) -> None:
        """Open a ticket or preview it. An urgent preview also opens a ticket without the text.

        `decision` is the crew's, or None if a command or a button requested the ticket.
        """
        event = context.event
        result = RequestResult(decision="escalate", ticket=derive_ticket_id(event, handover))
        if not self._needs_confirmation(context, handover):
            async with self._record_result(context, result):
                await self._open_ticket(context, handover)
            return
        if handover.urgent:
            await self.tickets.open_alert(
                event, context.requester, handover, question=_ALERT_QUESTION, reason=_ALERT_REASON
            )
            await self.stats.record_outcome(handover.question_id, "handed_over")
        else:
            result = RequestResult(decision=decision)
        question = await asyncio.to_thread(mask_secrets, handover.question)
        await self._create_draft(
            context, handover.model_copy(update={"question": question}), result
        )

    async def submit_request(
        self, context: EventContext, proposal: Proposal, decision: Decision | None = None
    ) -> None:
        """Create an approval request or preview it. `decision` is as for `submit_ticket`."""
        if self._needs_confirmation(context, proposal):
            await self._create_draft(context, proposal, RequestResult(decision=decision))
            return
        result = RequestResult(decision="approval", approval=derive_approval_id(context.event))
        async with self._record_result(context, result):
            await self.approvals.create_request(context.event, proposal, context.requester)

    async def decide_draft(
        self, context: EventContext, draft_id: str, decision: DraftDecision
    ) -> Draft:
        """Send or cancel a draft of `context.requester`. Idempotent for the same `decision`."""
        draft = await self.drafts.get(draft_id)
        if draft is None or draft.event.sender.id != context.requester.id:
            raise OperationRejectedError(
                "not_found", "That preview has expired or was erased. Please ask again."
            )
        if decision == "send":
            self._validate_draft(context, draft)
        if not await self.drafts.record_decision(draft_id, decision):
            previous = "cancelled" if decision == "send" else "sent"
            raise OperationRejectedError("closed", f"That was already {previous}.")
        if decision == "cancel":
            entry = build_preview_entry(draft, render_cancellation(draft), FINAL_VERSION)
            await context.outbox.enqueue_entries(entry)
        elif isinstance(draft.content, Handover):
            original_context = replace(context, event=draft.event)
            await self._open_ticket(original_context, draft.content, confirmed=True)
            if not draft.event.conversation.is_private:
                entry = build_preview_entry(draft, Reply(markdown="Sent."), FINAL_VERSION)
                await context.outbox.enqueue_entries(entry)
        else:
            try:
                await self.approvals.create_request(draft.event, draft.content, context.requester)
            except OperationRejectedError:
                await self.drafts.clear_decision(draft_id)
                raise
        return draft

    def _validate_draft(self, context: EventContext, draft: Draft) -> None:
        if not set(draft.collections) <= set(context.requester.collections):
            raise OperationRejectedError(
                "not_allowed", "Your access has changed. Please ask again."
            )
        if _get_readers(self.policy, draft.content) != draft.readers:
            raise OperationRejectedError("outdated", "The readers have changed. Please ask again.")

    def _needs_confirmation(self, context: EventContext, content: Handover | Proposal) -> bool:
        # A program's request is data for a tool. A ticket holds a user's text, whoever relays it.
        is_action = isinstance(content, Proposal) and content.tool != TOOL_NAME
        if is_action and context.event.sender.is_program:
            return False
        readers = _get_readers(self.policy, content)
        is_unseen = context.event.conversation.is_private or context.is_confidential
        return is_unseen and bool(readers.channels or readers.reviewers)

    @asynccontextmanager
    async def _record_result(
        self, context: EventContext, result: RequestResult
    ) -> AsyncIterator[None]:
        """Save `result` first, because creating a case enqueues the reply. Clear it on failure."""
        await self.results.save_result(context, result)
        try:
            yield
        except Exception:
            await self.results.save_result(context, RequestResult(decision=None))
            raise

    async def _open_ticket(
        self, context: EventContext, handover: Handover, *, confirmed: bool = False
    ) -> None:
        ticket = await self.tickets.open_ticket(
            context.event,
            context.requester,
            question=handover.question,
            reason=handover.reason,
            summary=handover.summary,
            urgent=handover.urgent,
            preface=handover.preface,
            personal=handover.personal,
            key=handover.key,
            confirmed=confirmed,
        )
        await self.stats.record_outcome(handover.question_id, "handed_over", replaces=True)
        if ticket.opened_by != context.event.id:
            await reply_with_existing_ticket(context, ticket)

    async def _create_draft(
        self, context: EventContext, content: Handover | Proposal, result: RequestResult
    ) -> None:
        draft_id = build_answer_id(context.event)
        # A retry may generate other content, but the first preview is the one that stays visible.
        draft = await self.drafts.get(draft_id) or Draft(
            id=draft_id,
            event=context.event,
            content=content,
            collections=context.requester.collections,
            readers=_get_readers(self.policy, content),
        )
        await self.drafts.save(draft)
        preview = await render_preview(self.redis, draft, has_reviewers=self.tickets.has_reviewers)
        await self.results.save_result(context, result.model_copy(update={"draft": draft_id}))
        await context.outbox.enqueue_entries(build_preview_entry(draft, preview, _PREVIEW_VERSION))


def summarize_reply(markdown: str) -> str:
    """Quote the bot's reply for a ticket, unless it cites documents, which may be withdrawn."""
    if re.search(r"\[\d+\]", markdown):
        return "The bot had given an answer with citations."
    return f"The bot had said: {mask_text(markdown)}"


async def reply_with_existing_ticket(context: EventContext, ticket: Ticket) -> None:
    await context.send_reply(
        f"That question is already ticket {ticket.id}: {cards.format_state(ticket).lower()}. "
        f"To open another, write `{context.capabilities.command_prefix}person` and your question.",
        context.private_destination,
    )


def _get_readers(policy: Policy, content: Handover | Proposal) -> Readers:
    rules: list[ApprovalSettings | TicketSettings] = []
    if isinstance(content, Proposal):
        rules.append(policy.approvals.resolve_tool_policy(content.tool))
    if isinstance(content, Handover) or content.tool == TOOL_NAME:
        rules.append(policy.tickets.copy_with_defaults(policy.approvals))
    return Readers(
        channels=tuple(sorted({rule.channel for rule in rules if rule.channel})),
        reviewers=tuple(sorted({id_ for rule in rules for id_ in rule.reviewers or ()})),
    )
