"""Enqueues a web question in the inbox, and waits for its result and reply."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress

from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.core.events import Attachment, Event, MessageReceived, PlatformUser
from adapters.core.replies import LabeledValue
from adapters.queues.inbox import Inbox
from adapters.web.ingestion import EventIngestor
from adapters.web.transcript_store import PLATFORM, TranscriptStore
from adapters.web.upload_store import PendingUploadStore
from bot.auth.permissions import Permissions
from bot.chat.results import RequestResult
from bot.telemetry.spans import start_span
from bot.web.errors import build_not_found_error
from bot.web.notifications import ChangeNotifier
from workers.cases.base import SECONDS_PER_DAY
from workers.errors import OperationRejectedError

# Added to the crew's timeout, for the inbox backlog and for parsing attachments.
_TIMEOUT_MARGIN_SECONDS = 120


class ChatProgress(BaseModel):
    step: str


class ChatResult(RequestResult, frozen=True):
    conversation: str
    reply: str = Field(description="Verified Markdown, in which `[1]` is the first citation.")
    facts: tuple[LabeledValue, ...] = Field(
        (), description="Labelled plain text that goes with it."
    )


class ChatService:
    def __init__(self, redis: Redis, inbox: Inbox, notifier: ChangeNotifier) -> None:
        self._transcripts = TranscriptStore(redis)
        self._uploads = PendingUploadStore(redis)
        self._inbox = inbox
        self._notifier = notifier
        self.ingestor = EventIngestor(self._transcripts, self._enqueue_event)

    async def require_conversation_access(self, user: PlatformUser, chat: str) -> None:
        if not await self._transcripts.can_access(user, chat):
            raise build_not_found_error("conversation")

    async def submit_question(
        self, caller: Permissions, text: str, chat: str | None, upload_ids: Sequence[str] = ()
    ) -> MessageReceived:
        """Enqueue `text` in the conversation `chat`, or in a new one if `chat` is None."""
        user, policy = caller.user, caller.policy
        if len(text) > (limit := policy.limits.question_characters):
            raise OperationRejectedError(
                "invalid", f"That is over {limit:,} characters. Attach it as a file."
            )
        if not text.strip() and not upload_ids:
            raise OperationRejectedError("invalid", "Write a question, or attach a file.")
        attachments = [await self._get_attachment(user, upload_id) for upload_id in upload_ids]
        if chat is None:
            ttl_seconds = policy.console.conversation_days * SECONDS_PER_DAY
            title = text.strip() or attachments[0].name
            chat = await self._transcripts.create_conversation(user, title, ttl_seconds)
        else:
            await self.require_conversation_access(user, chat)
        return await self.ingestor.ingest_message(user, chat, text, attachments)

    async def poll_for_reply(
        self, caller: Permissions, question: MessageReceived
    ) -> AsyncIterator[ChatProgress | ChatResult | None]:
        """Yield each progress step, None for each idle second, and finally the result.

        The iterator ends without a result on timeout or server shutdown.
        """
        deadline = time.monotonic() + caller.policy.limits.seconds + _TIMEOUT_MARGIN_SECONDS
        previous_update, is_idle = None, False
        with self._notifier.subscribe_to_changes(question.conversation.chat) as subscription:
            while not self._notifier.closed and time.monotonic() < deadline:
                # The question is stored, so a client that retried after a 503 would ask it twice.
                with suppress(RedisError):
                    update = await self._read_latest_update(question)
                    if isinstance(update, ChatResult):
                        yield update
                        return
                    if update and update != previous_update:
                        previous_update = update
                        yield update
                    elif is_idle:
                        yield None
                is_idle = not await subscription.wait_for_changes(timeout_seconds=1)

    async def _read_latest_update(
        self, question: MessageReceived
    ) -> ChatProgress | ChatResult | None:
        chat = question.conversation.chat
        transcript = await self._transcripts.read_transcript(chat, question.sender.id)
        stored = transcript.metadata.get(question.message or "")
        # Plain commands, rate limits and failures store no result.
        result = (
            RequestResult.model_validate_json(stored) if stored else RequestResult(decision=None)
        )
        replies = [
            message.body
            for message in transcript.messages
            if message.in_reply_to == question.message
        ]
        if final := next((body for body in replies if not body.is_progress), None):
            return ChatResult(
                **dict(result) | {"reply": final.text}, conversation=chat, facts=final.facts
            )
        if result.reply:
            return ChatResult(**dict(result), conversation=chat)
        return ChatProgress(step=replies[0].footer) if replies else None

    async def _enqueue_event(self, event: Event) -> None:
        with start_span("receive", {"deskcrew.platform": PLATFORM}):
            await self._inbox.enqueue_event(event)

    async def _get_attachment(self, user: PlatformUser, upload_id: str) -> Attachment:
        if attachment := await self._uploads.get_attachment(user.id, upload_id):
            return attachment
        raise build_not_found_error("upload")
