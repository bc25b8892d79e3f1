"""Acts on the crew's outcome: replies or creates a case, and records history, gaps and counts."""

from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.core.events import CommandReceived
from adapters.core.replies import Reply
from adapters.markdown.pagination import sanitize_url
from adapters.queues.outbox import build_reply_key
from bot.chat.confirmation import CaseSubmitter
from bot.chat.context import EventContext
from bot.chat.gaps import record_gap
from bot.chat.rendering import add_ticket_button, render_outcome
from bot.chat.results import RequestResult, ResultWriter
from bot.chat.trace_attributes import annotate_span
from bot.storage.answer_store import AnswerStore, StoredAnswer, build_answer_id
from bot.telemetry.spans import get_current_trace_id
from crew.masking import mask_text
from crew.memory.conversations import ConversationMemory
from crew.outcomes import Answer, Blocked, Escalation, NoAnswer, Outcome, Proposal
from knowledge.results import Turn
from workers.analytics.gaps import GapStore
from workers.analytics.stats import StatsStore
from workers.indexing.requests import ReindexRequestStore
from workers.tickets.models import Handover

_MAX_ECHOED_CHARACTERS = 200
_GAP_NOTICE = "Admins can read unanswered questions. The forget command erases yours."
_INDEXING_NOTICE = "The documents are being indexed right now, so ask again in a while."


@dataclass(frozen=True)
class OutcomeHandler:
    redis: Redis
    submitter: CaseSubmitter
    results: ResultWriter
    answers: AnswerStore
    conversations: ConversationMemory
    gaps: GapStore
    stats: StatsStore
    reindex_requests: ReindexRequestStore
    has_reviewers: bool

    async def handle_outcome(self, context: EventContext, question: str, outcome: Outcome) -> None:
        event, requester = context.event, context.requester
        answer_id, masked_question = build_answer_id(event), mask_text(question)
        annotate_span(masked_question, outcome)
        if isinstance(outcome, Proposal):
            await self.submitter.submit_request(context, outcome, outcome.decision)
        elif isinstance(outcome, Escalation):
            handover = Handover(
                question_id=answer_id,
                question=question,
                reason=outcome.reason,
                summary=outcome.summary,
                urgent=outcome.urgent,
                preface=outcome.reply,
                personal=outcome.personal,
            )
            await self.submitter.submit_ticket(context, handover, outcome.decision)
        else:
            await self.results.save_result(context, _build_result(outcome))
            reply = await self._render_reply(context, masked_question, outcome)
            await self._store_and_send_answer(context, question, outcome, reply)
        if isinstance(outcome, NoAnswer):
            await record_gap(self.gaps, answer_id, requester, masked_question, "unanswered")
        # An escalation counts as declined until its ticket is opened, which takes precedence.
        if isinstance(outcome, NoAnswer | Blocked | Escalation):
            await self.stats.record_outcome(answer_id, "declined")
        if not isinstance(outcome, Blocked):
            # The titles of the closest pages would steer the search for the next question.
            is_unanswered = isinstance(outcome, NoAnswer)
            text = outcome.reply.partition("\n\n")[0] if is_unanswered else outcome.reply
            turns = [Turn(role="user", text=question), Turn(role="assistant", text=text)]
            await self.conversations.append_turns(
                context.memory_key,
                event.id,
                requester.id,
                [turn for turn in turns if turn.text],
                requester.collections,
                outcome.citations if isinstance(outcome, Answer) else (),
            )

    async def _render_reply(
        self, context: EventContext, masked_question: str, outcome: Outcome
    ) -> Reply:
        event, requester = context.event, context.requester
        answer_id = build_answer_id(event)
        reply = render_outcome(outcome, answer_id, has_reviewers=self.has_reviewers)
        if isinstance(event, CommandReceived) and event.message is None:
            # The command left no message, so the chat's other members have not seen the question.
            ellipsis = "…" if len(masked_question) > _MAX_ECHOED_CHARACTERS else ""
            title = masked_question[:_MAX_ECHOED_CHARACTERS] + ellipsis
            reply = reply.model_copy(update={"title": title})
        if isinstance(outcome, NoAnswer):
            progress = await self.reindex_requests.get_progress()
            is_indexing = progress and progress.collection in requester.collections
            notices = (is_indexing and _INDEXING_NOTICE, requester.private and _GAP_NOTICE)
            footer = " ".join(notice for notice in notices if isinstance(notice, str))
            reply = reply.model_copy(update={"footer": footer})
        if context.pending_ticket and not isinstance(outcome, Blocked):
            ticket = context.pending_ticket
            reply = add_ticket_button(reply, answer_id, ticket.id, is_draft=ticket.is_draft)
        return reply

    async def _store_and_send_answer(
        self, context: EventContext, question: str, outcome: Outcome, reply: Reply
    ) -> None:
        answer_id = build_answer_id(context.event)
        cited_answer = outcome if isinstance(outcome, Answer) and outcome.citations else None
        pipeline = self.redis.pipeline()
        if reply.buttons:
            answer = StoredAnswer(
                id=answer_id,
                key=build_reply_key(context.event),
                to=context.reply_destination,
                reply=reply,
                asker=context.requester,
                question=question,
                citations=cited_answer.citations if cited_answer else (),
                claims=cited_answer.claims if cited_answer else (),
                personal=outcome.personal,
                trace=get_current_trace_id() or "",
            )
            self.answers.add_to_pipeline(pipeline, answer)
        entry = context.build_reply_entry(reply, context.reply_destination)
        context.outbox.add_to_pipeline(pipeline, entry)
        await pipeline.execute()
        if cited_answer:
            await self.stats.record_outcome(answer_id, "no_feedback")


def _build_result(outcome: Outcome) -> RequestResult:
    if not isinstance(outcome, Answer):
        return RequestResult(decision=outcome.decision)
    citations = tuple(
        citation.model_copy(update={"url": sanitize_url(citation.url)})
        for citation in outcome.citations
    )
    return RequestResult(decision=outcome.decision, citations=citations, claims=outcome.claims)
