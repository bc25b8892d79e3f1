"""Handles the buttons of an answer (feedback, sources, tickets) and of a draft's preview."""

from dataclasses import dataclass

from adapters.core.events import ButtonPressed, MessageReceived
from adapters.queues.outbox import FINAL_VERSION, SendReply
from bot.chat import previews, rendering
from bot.chat.confirmation import CaseSubmitter, reply_with_existing_ticket, summarize_reply
from bot.chat.context import EventContext
from bot.chat.gaps import record_gap
from bot.chat.withdrawals import redact_citations
from bot.storage.answer_store import AnswerStore, StoredAnswer
from crew.masking import mask_text
from crew.memory.references import ReferenceChecker
from workers.analytics.gaps import GapStore
from workers.analytics.stats import StatsStore
from workers.errors import OperationRejectedError
from workers.tickets.models import Handover
from workers.tickets.service import TicketService

_FEEDBACK_MESSAGES = {
    "up": "Marked as helpful. Thank you.",
    "down": "Marked as unhelpful. Thank you.",
}


@dataclass(frozen=True)
class ButtonHandler:
    answers: AnswerStore
    references: ReferenceChecker
    stats: StatsStore
    gaps: GapStore
    tickets: TicketService
    submitter: CaseSubmitter

    async def handle_button_press(self, context: EventContext, event: ButtonPressed) -> None:
        prefix, _, remainder = event.action.partition(":")
        verb, _, target_id = remainder.partition(":")
        if prefix == previews.ACTION_PREFIX:
            await self.submitter.decide_draft(
                context, target_id, "send" if verb == "send" else "cancel"
            )
            return
        answer_id, _, ticket_id = target_id.partition(":")
        is_answer_button = prefix == rendering.ACTION_PREFIX
        answer = await self.answers.get_answer(answer_id) if is_answer_button else None
        if answer is None or answer.to.conversation.chat_id != event.conversation.chat_id:
            await context.send_reply(
                "That button no longer works. Please ask again.", context.private_destination
            )
        elif not set(answer.asker.collections) <= set(context.requester.collections):
            await context.send_reply(context.no_access_message, context.private_destination)
        elif verb in _FEEDBACK_MESSAGES:
            await self._record_feedback(context, answer, verb)
        elif verb == "sources":
            citations = await redact_citations(self.references, answer.citations)
            await context.send_reply(rendering.render_cited_passages(citations))
        elif verb == "append":
            await self._add_to_ticket(context, answer, ticket_id)
        else:
            await self._escalate_answer(context, answer)

    async def _record_feedback(
        self, context: EventContext, answer: StoredAnswer, rating: str
    ) -> None:
        if context.requester.id != answer.asker.id:
            await context.send_reply(
                "Only the person who asked can rate this answer.", context.private_destination
            )
            return
        # Only the first rating counts, because it removes both buttons.
        if await self.stats.get_outcome(answer.id) in ("no_feedback", None):
            await self.stats.record_outcome(
                answer.id, "helpful" if rating == "up" else "unhelpful", replaces=True
            )
            if rating == "down":
                question = mask_text(answer.question)
                await record_gap(self.gaps, answer.id, answer.asker, question, "unhelpful")
        buttons = tuple(
            button
            for button in answer.reply.buttons
            if button.action.split(":")[1] not in _FEEDBACK_MESSAGES
        )
        reply = answer.reply.model_copy(
            update={"buttons": buttons, "footer": _FEEDBACK_MESSAGES[rating]}
        )
        await context.outbox.enqueue_entries(
            SendReply(to=answer.to, key=answer.key, reply=reply, version=FINAL_VERSION + 1)
        )

    async def _add_to_ticket(
        self, context: EventContext, answer: StoredAnswer, ticket_id: str
    ) -> None:
        sender = context.event.sender
        if (
            sender.id != answer.asker.id
            or (await self.tickets.get_case(ticket_id, sender)).asker.id != sender.id
        ):
            await context.send_reply(
                "Only the person who asked can add this.", context.private_destination
            )
            return
        # The event id derives from the answer's, so that a second click adds nothing.
        message = MessageReceived(
            id=f"append:{answer.id}",
            sender=sender,
            conversation=answer.to.conversation,
            text=answer.question,
        )
        if not await self.tickets.add_details(ticket_id, message):
            raise OperationRejectedError("closed", f"Ticket {ticket_id} takes no more messages.")
        await context.send_reply(f"I have added that to ticket {ticket_id}.")

    async def _escalate_answer(self, context: EventContext, answer: StoredAnswer) -> None:
        key = f"handover:{answer.id}"
        ticket = await self.tickets.find_by_key(key)
        if ticket and ticket.opened_by != context.event.id:
            await reply_with_existing_ticket(context, ticket)
            return
        handover = Handover(
            question_id=answer.id,
            question=answer.question,
            reason="They asked for a person.",
            summary=summarize_reply(answer.reply.markdown),
            personal=answer.personal,
            key=key,
        )
        await self.submitter.submit_ticket(context, handover)
