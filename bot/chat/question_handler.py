"""Builds the crew's request from a message, its history and its uploads, and runs it."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from itertools import count
from typing import TYPE_CHECKING

from adapters.core.events import ActionFinished, Attachment, MessageReceived
from adapters.core.replies import Reply
from adapters.queues.outbox import FINAL_VERSION, SendReply, SetTypingIndicator, build_reply_key
from bot.chat.attachments import AttachmentReader
from bot.chat.context import EventContext
from bot.chat.expired_uploads import add_expiry_notice
from bot.chat.outcome_handler import OutcomeHandler
from bot.chat.rendering import render_upload_receipt
from bot.storage.answer_store import AnswerStore, build_answer_id
from crew.memory.conversations import ConversationMemory
from crew.memory.preference_extraction import has_only_preferences
from crew.memory.preferences import PreferenceMemory
from crew.memory.uploads import UploadStore
from crew.outcomes import Answer, Blocked, Escalation
from crew.request import ActionResult, Request, Upload
from knowledge.results import Turn
from workers.jobs.error_handling import log_failure

if TYPE_CHECKING:
    from crew.responder import Responder


@dataclass(frozen=True)
class QuestionHandler:
    get_responder: Callable[[], Responder]
    attachments: AttachmentReader
    outcomes: OutcomeHandler
    answers: AnswerStore
    conversations: ConversationMemory
    preferences: PreferenceMemory
    uploads: UploadStore

    async def answer_question(
        self, context: EventContext, question: str, attachments: tuple[Attachment, ...] = ()
    ) -> None:
        async with _show_typing_indicator(context):
            await self._seed_history_from_command(context)
            new_uploads = await self.attachments.ingest_attachments(context, attachments)
            if not question:
                await self._handle_uploads_without_question(context, new_uploads)
                return
            request = await self._build_request(context, question, new_uploads)
            outcome = await self.get_responder().answer_request(
                request, _create_progress_callback(context)
            )
            # Only after moderation: "remember that I took 40 pills" is not a preference.
            if not isinstance(outcome, Escalation | Blocked):
                extracted = await self.preferences.extract_and_store_preferences(
                    context.requester, question
                )
                if extracted and has_only_preferences(question):
                    outcome = Answer(
                        reply="Noted. `memory` shows what I remember about you.",
                        retrieved_passages=outcome.retrieved_passages,
                    )
            outcome = await add_expiry_notice(self.uploads, context.memory_key, question, outcome)
            await self.outcomes.handle_outcome(context, question, outcome)

    async def answer_if_confident(self, context: EventContext, question: str) -> bool:
        """Reply to an unaddressed `question` only with a confident answer or emergency advice.

        Return whether a reply was sent.
        """
        request = await self._build_request(context, question)
        try:
            outcome = await self.get_responder().answer_request(request)
        except Exception as error:  # An error reply to every question would flood the channel.
            log_failure("Answering an unaddressed question", error)
            return False
        is_confident = isinstance(outcome, Answer) and outcome.citations and not outcome.unsure
        if not (is_confident or (isinstance(outcome, Escalation) and outcome.urgent)):
            return False
        await self.outcomes.handle_outcome(context, question, outcome)
        return True

    async def preview_plan(self, context: EventContext, question: str) -> None:
        request = await self._build_request(context, question)
        outcome = await self.get_responder().preview_plan(request)
        if isinstance(outcome, Escalation):
            await self.outcomes.handle_outcome(context, question, outcome)
        else:
            footer = "That was the plan command, so nothing was looked up or done."
            await context.send_reply(Reply(markdown=outcome.reply, footer=footer))

    async def resume_after_action(self, context: EventContext, event: ActionFinished) -> None:
        """Run the remaining steps of a request whose approved action has finished."""
        after = ActionResult(resume=event.resume, tool=event.tool, result=event.result)
        request = (await self._build_request(context, "")).model_copy(update={"after": after})
        async with _show_typing_indicator(context):
            outcome = await self.get_responder().answer_request(
                request, _create_progress_callback(context)
            )
            question = after.resume_state.question
            await self.outcomes.handle_outcome(context, question, outcome)

    async def _build_request(
        self, context: EventContext, question: str, new_uploads: Sequence[Upload] = ()
    ) -> Request:
        requester = context.requester
        history = await self.conversations.load_history(context.memory_key, requester.collections)
        stored_uploads = await self.uploads.load_uploads(context.memory_key)
        stored_names = frozenset(upload.name for upload in stored_uploads)
        return Request(
            id=build_answer_id(context.event),
            asker=requester,
            question=question,
            history=history.turns,
            summary=history.summary,
            history_collections=history.cited_collections,
            preferences=await self.preferences.load_relevant_preferences(requester, question),
            uploads=(*stored_uploads, *(upload for upload in new_uploads if upload.error)),
            earlier_uploads=stored_names - {upload.name for upload in new_uploads},
        )

    async def _handle_uploads_without_question(
        self, context: EventContext, uploads: Sequence[Upload]
    ) -> None:
        """Reply with a receipt, unless moderation escalates the content of `uploads`."""
        request = Request(
            id=build_answer_id(context.event),
            asker=context.requester,
            question="",
            uploads=tuple(uploads),
        )
        responder = self.get_responder()
        if request.new_uploads and (outcome := await responder.moderate_uploads(request)):
            await self.outcomes.handle_outcome(context, "", outcome)
        else:
            await context.send_reply(render_upload_receipt(uploads), context.reply_destination)

    async def _seed_history_from_command(self, context: EventContext) -> None:
        """Start the history of a thread under a command's answer with that question and answer."""
        event = context.event
        if not (isinstance(event, MessageReceived) and (command_id := event.under_command)):
            return
        if answer := await self.answers.get_answer(build_answer_id(command_id)):
            turns = [
                # Other members may reply here, and they saw only the masked, truncated title.
                Turn(role="user", text=answer.reply.title or answer.question),
                Turn(role="assistant", text=answer.reply.markdown),
            ]
            await self.conversations.append_turns(
                context.memory_key,
                command_id,
                answer.asker.id,
                turns,
                answer.asker.collections,
                answer.citations,
            )


@asynccontextmanager
async def _show_typing_indicator(context: EventContext) -> AsyncIterator[None]:
    outbox, destination = context.outbox, context.reply_destination
    # A task, so that the block does not wait for Redis to persist the entry.
    enqueue_task = asyncio.create_task(outbox.enqueue_entries(SetTypingIndicator(to=destination)))
    try:
        yield
    finally:
        await enqueue_task
        await outbox.enqueue_entries(SetTypingIndicator(to=destination, working=False))


def _create_progress_callback(context: EventContext) -> Callable[[str], Awaitable[None]]:
    versions = count(1)

    async def send_progress(step: str) -> None:
        entry = SendReply(
            to=context.reply_destination,
            key=build_reply_key(context.event),
            reply=Reply(footer=step),
            version=min(next(versions), FINAL_VERSION - 1),
            transient=True,
        )
        await context.outbox.enqueue_entries(entry)

    return send_progress
