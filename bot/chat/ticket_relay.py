"""Decides whether a message is for the reviewers of a ticket, for the bot, or for both."""

import re
from dataclasses import dataclass, replace
from typing import Literal

from adapters.core.events import MessageReceived
from bot.chat.addressing import Addressing
from bot.chat.commands.command import Invocation
from bot.chat.context import EventContext, PendingTicket
from bot.chat.emergency_handler import EmergencyHandler
from bot.chat.previews import derive_ticket_id
from bot.chat.question_detection import has_question_prefix, is_question
from bot.chat.results import RequestResult, ResultWriter
from crew.memory.preference_extraction import has_only_preferences
from workers.tickets.drafts import Drafts
from workers.tickets.models import Handover, Ticket
from workers.tickets.service import TicketService

Recipient = Literal["bot", "reviewer", "both"]

_RELAY_RECEIPT = "Passed on to the person who has this ticket. Their reply will come here."


@dataclass(frozen=True)
class RelayResult:
    """What remains for the bot to handle."""

    context: EventContext
    invocation: Invocation | None


@dataclass(frozen=True)
class TicketRelay:
    tickets: TicketService
    drafts: Drafts
    emergencies: EmergencyHandler
    results: ResultWriter

    async def relay_message(
        self,
        context: EventContext,
        message: MessageReceived,
        invocation: Invocation | None,
        addressing: Addressing,
    ) -> RelayResult | None:
        """Add `message` to a ticket if it is meant for one. Return None if that completes it."""
        text, is_addressed = message.text.strip(), addressing == "addressed"
        is_for_bot = addressing in ("addressed", "paused")
        recipient = _choose_recipient(context, text, invocation)
        if recipient != "bot" and await self.tickets.relay_message(
            message, own_thread=context.is_in_own_thread, addressed=is_addressed
        ):
            if recipient == "both":
                return RelayResult(context, invocation)
            # The reviewer who claimed the ticket may be absent.
            if not (is_for_bot and await self.emergencies.handle_if_emergency(context, text)):
                await self._save_relay_result(context, message)
            return None
        if not (is_for_bot or (context.is_in_own_thread and not message.to_others)):
            return RelayResult(context, invocation)

        is_new_ticket = invocation is not None and invocation.command.name == "person"
        is_detail = recipient == "reviewer" and not is_new_ticket
        ticket = await self.tickets.find_unclaimed(message.conversation, message.sender)
        # A retry of the event that opened the ticket is not a further detail.
        if ticket and ticket.opened_by == message.id:
            ticket = None
        if ticket and not message.conversation.is_private:
            if not (is_addressed or ticket.origin.conversation.thread):
                return RelayResult(context, invocation)
            if is_detail and not has_only_preferences(text):
                return await self._add_details(
                    context, message, ticket, invocation, is_addressed=is_addressed
                )

        # Private text reaches the reviewers only through the answer's "Add to ticket" button.
        pending_ticket = await self._find_draft_ticket(message) if is_addressed else None
        if ticket and not pending_ticket:
            pending_ticket = PendingTicket(ticket.id)
        # "Plan was agreed in March" parses as a command, whose reply would have no such button.
        is_request = invocation is not None and invocation.command.requires_access
        if pending_ticket and is_request and is_detail and not is_question(text):
            invocation = None
        return RelayResult(replace(context, pending_ticket=pending_ticket), invocation)

    async def _add_details(
        self,
        context: EventContext,
        message: MessageReceived,
        ticket: Ticket,
        invocation: Invocation | None,
        *,
        is_addressed: bool,
    ) -> RelayResult | None:
        """Add a message in a shared chat to the unclaimed `ticket`."""
        text = message.text.strip()
        added = RelayResult(context, invocation)
        skipped = RelayResult(replace(context, pending_ticket=PendingTicket(ticket.id)), invocation)
        if is_question(text):
            # Only a thread is known to keep to one subject.
            is_same_thread = (
                context.is_in_own_thread
                and message.conversation.key == ticket.origin.conversation.key
            )
            is_added = is_same_thread and await self.tickets.add_details(ticket.id, message)
            return added if is_added else skipped
        if await self.emergencies.handle_if_emergency(context, text):
            return None
        if not await self.tickets.add_details(ticket.id, message):
            return skipped
        if not is_addressed:
            return added  # A receipt would interrupt users who are talking to each other.
        await context.send_reply(
            f"I have added that to ticket {ticket.id}. "
            + ("Files are not passed on, only their names. " if message.attachments else "")
            + f"To ask me instead, start with `{context.capabilities.command_prefix}ask`."
        )
        return None

    async def _find_draft_ticket(self, message: MessageReceived) -> PendingTicket | None:
        """Return the ticket that an undecided draft of the sender in this chat would open."""
        drafts = await self.drafts.list_undecided(message.sender.id, message.conversation.chat_id)
        for draft in reversed(drafts):
            if isinstance(draft.content, Handover) and draft.event.id != message.id:
                return PendingTicket(derive_ticket_id(draft.event, draft.content), is_draft=True)
        return None

    async def _save_relay_result(self, context: EventContext, message: MessageReceived) -> None:
        """The bot sends no reply to a relayed message, but an HTTP client waits for one."""
        if context.capabilities.shows_grounds:
            ticket = await self.tickets.find_claimed_ticket(message.conversation, message.sender)
            if ticket and message.id in ticket.handled:
                result = RequestResult(decision="escalate", reply=_RELAY_RECEIPT, ticket=ticket.id)
                await self.results.save_result(context, result)


def _choose_recipient(context: EventContext, text: str, invocation: Invocation | None) -> Recipient:
    """Classify a message in a conversation that has a ticket, where commands must be explicit."""
    if invocation is None:
        return "reviewer"
    command, arguments = invocation.command, invocation.arguments
    if text.startswith(("/", "`")) or (
        command.name == "do" and re.match(r"[\w-]+\s+\w+=", arguments)
    ):
        return "bot"
    # "Ask what happened on Friday?" may be the command, or a request to the reviewer.
    if command.name == "ask" and has_question_prefix(arguments) and text.endswith("?"):
        return "both"
    if command.requires_access or (command.admin_only and not context.is_admin):
        return "reviewer"
    # "Pending" may be the command, or the answer to a reviewer's question.
    return "both" if command.admin_only or not arguments else "reviewer"
