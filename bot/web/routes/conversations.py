"""Routes for saved conversations, reviewers' channels and drafts."""

from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Annotated

from fastapi import APIRouter, Depends, HTTPException
from pydantic import BaseModel, Field
from redis.exceptions import RedisError

from adapters.core.events import ButtonPressed
from adapters.core.replies import Action
from adapters.web.messages import Message
from adapters.web.transcript_store import SavedConversation
from bot.chat.context import EventContext
from bot.chat.previews import derive_approval_id, derive_ticket_id
from bot.chat.results import RequestResult
from bot.web import sse
from bot.web.authentication import Caller, ChatCaller, ParticipantCaller
from bot.web.chat_service import ChatService
from bot.web.dependencies import (
    ChatServiceDep,
    ContextFactoryDep,
    EraserDep,
    NotifierDep,
    RedisDep,
    ReferencesDep,
    SubmitterDep,
    TranscriptsDep,
)
from bot.web.errors import StrictBody, build_not_found_error
from bot.web.notifications import ChangeNotifier
from bot.web.redaction import AnswerMetadata, redact_conversation
from bot.web.routes.parameters import Id
from workers.tickets.drafts import Drafts
from workers.tickets.models import Handover

router = APIRouter(tags=["Conversations"])

MAX_STREAMS = 20
"""Per user and gateway process."""


class ConversationView(BaseModel):
    messages: list[Message]
    grounds: dict[str, AnswerMetadata] = Field(description="By the id of the question.")
    working: bool


class ButtonPressBody(StrictBody):
    message: Id
    action: Action
    values: dict[Id, Annotated[str, Field(max_length=20_000)]] = Field({}, max_length=5)


class SentDraft(BaseModel):
    ticket: str | None = Field(None, description="The ticket that people have been given.")
    approval: str | None = Field(None, description="The request that now waits for a reviewer.")


class ChangeEvent(BaseModel):
    conversations: list[str]


async def _create_draft_context(
    caller: ChatCaller,
    redis: RedisDep,
    chat_service: ChatServiceDep,
    contexts: ContextFactoryDep,
    id: str,
) -> EventContext:
    """Return the context of a click by `caller` on the preview of the draft `id`."""
    draft = await Drafts(redis).get(id)
    if draft is None or draft.event.sender.id != caller.user.id:
        raise build_not_found_error("draft")
    conversation = draft.event.conversation
    await chat_service.require_conversation_access(caller.user, conversation.chat)
    return await contexts.create_context(
        ButtonPressed(id=id, sender=caller.user, conversation=conversation, action="")
    )


_DraftContext = Annotated[EventContext, Depends(_create_draft_context)]


@router.get("/conversations")
async def list_conversations(
    caller: ChatCaller, transcripts: TranscriptsDep
) -> list[SavedConversation]:
    """Your own, the latest first."""
    return await transcripts.list_conversations(caller.user)


@router.get("/conversations/{id}")
async def read_conversation(
    caller: ParticipantCaller,
    transcripts: TranscriptsDep,
    references: ReferencesDep,
    chat_service: ChatServiceDep,
    id: str,
) -> ConversationView:
    """One of your conversations, or a reviewers' channel that `/api/session` names."""
    await _require_chat_access(chat_service, caller, id)
    transcript = await transcripts.read_transcript(id, caller.user.id)
    results = {
        question_id: RequestResult.model_validate_json(stored)
        for question_id, stored in transcript.metadata.items()
    }
    metadata = {
        question_id: AnswerMetadata.model_validate(result, from_attributes=True)
        for question_id, result in results.items()
        if result.decision
    }
    messages, metadata = await redact_conversation(references, transcript.messages, metadata)
    return ConversationView(messages=messages, grounds=metadata, working=transcript.is_typing)


@router.delete("/conversations/{id}", status_code=204)
async def delete_conversation(
    caller: ChatCaller, eraser: EraserDep, chat_service: ChatServiceDep, id: str
) -> None:
    """With its files, and the bot's memory of it."""
    await chat_service.require_conversation_access(caller.user, id)
    await eraser.erase_web_conversation(caller.user.id, id)


@router.post("/conversations/{id}/presses", status_code=202)
async def press_button(
    caller: ParticipantCaller, chat_service: ChatServiceDep, id: str, body: ButtonPressBody
) -> None:
    """Press a button of a message. What comes of it appears in the conversation."""
    await _require_chat_access(chat_service, caller, id)
    if not await chat_service.ingestor.ingest_button_press(
        caller.user, id, body.message, body.action, body.values
    ):
        raise HTTPException(409, "That message has changed since you saw it. Look at it again.")


@router.post("/drafts/{id}/send")
async def send_draft(submitter: SubmitterDep, context: _DraftContext, id: str) -> SentDraft:
    """File the ticket or request that `/api/chat` previewed, for the readers that it named."""
    draft = await submitter.decide_draft(context, id, "send")
    if isinstance(draft.content, Handover):
        return SentDraft(ticket=derive_ticket_id(draft.event, draft.content))
    return SentDraft(approval=derive_approval_id(draft.event))


@router.delete("/drafts/{id}", status_code=204)
async def cancel_draft(submitter: SubmitterDep, context: _DraftContext, id: str) -> None:
    """Discard a previewed ticket or request."""
    await submitter.decide_draft(context, id, "cancel")


@router.get(
    "/events",
    name="watch",
    responses=sse.build_openapi_responses("`changed`, with the conversations' ids."),
)
async def stream_changes(caller: ParticipantCaller, notifier: NotifierDep) -> sse.EventStream:
    """Server-sent events that say which of your conversations and channels to read again."""
    if notifier.count_subscribers(caller.user.id) >= MAX_STREAMS:
        raise HTTPException(429, f"You have {MAX_STREAMS} event streams open. Close one first.")
    return sse.EventStream(_stream_change_events(notifier, caller))


async def _require_chat_access(chat_service: ChatService, caller: Caller, chat: str) -> None:
    if chat in caller.review_channels:
        return
    if caller.get_denial_reason("chat"):
        raise build_not_found_error("conversation")
    await chat_service.require_conversation_access(caller.user, chat)


async def _stream_change_events(notifier: ChangeNotifier, caller: Caller) -> AsyncIterator[bytes]:
    """End the stream if Redis fails. The client then reconnects and receives a 503."""
    topics = (caller.user.id, *caller.review_channels)
    with suppress(RedisError), notifier.subscribe_to_changes(*topics) as subscription:
        chats: set[str] = set()
        while not notifier.closed and not await caller.is_expired_or_revoked():
            event = ChangeEvent(conversations=sorted(chats))
            yield sse.encode_event("changed", event) if chats else sse.KEEP_ALIVE
            chats = await subscription.wait_for_changes(sse.KEEP_ALIVE_INTERVAL_SECONDS)
