"""Erases a user's data or one web conversation, from Redis's keys and then from its disk."""

import asyncio
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from pydantic import BaseModel
from redis.asyncio import Redis

from adapters.core.events import Conversation, PlatformUser
from adapters.queues.inbox import Inbox
from adapters.queues.outbox import build_stream_key
from adapters.web.transcript_store import PLATFORM, TranscriptStore, build_conversation
from bot.chat.results import RequestResult
from bot.storage.answer_store import AnswerStore, build_answer_id
from bot.storage.append_only_file import delete_partial_rewrites, rewrite_append_only_file
from bot.telemetry.trace_store.store import TraceStore
from crew.memory.conversations import ConversationMemory
from crew.memory.uploads import UploadStore
from workers.analytics.gaps import GapStore
from workers.jobs.error_handling import log_and_suppress_errors
from workers.tickets.drafts import Drafts
from workers.tickets.service import TicketService

_PENDING_KEY = "deskcrew:erasures"
_POLL_INTERVAL_SECONDS = 1.0
# Longer than the redeliverer retains a delivered card, and than an attachment takes to download.
_FINAL_PASS_DELAY_SECONDS = 60.0
# Limits rewrites to a tenth of the time, however many erasures are requested.
_IDLE_TO_BUSY_RATIO = 9
_RETRY_DELAY_SECONDS = 10.0


class UserDataStore(Protocol):
    async def delete_user_data(self, user_id: str, /) -> object: ...


class _DeletedConversation(BaseModel, frozen=True):
    person_id: str
    conversation: Conversation
    answer_ids: tuple[str, ...]
    trace_ids: tuple[str, ...]


class _Erasure(BaseModel, frozen=True):
    """An erasure whose text may still be on Redis's disk. It holds ids only.

    The first pass runs immediately. The final pass covers text that was still in a queue.
    """

    platform: str
    requested_at: float
    deleted: _DeletedConversation | None = None
    first_pass_done: bool = False


@dataclass(frozen=True)
class Eraser:
    redis: Redis
    inbox: Inbox
    memory_stores: Sequence[UserDataStore]
    conversations: ConversationMemory
    uploads: UploadStore
    gaps: GapStore
    tickets: TicketService
    embedded_redis_directory: Path | None
    """None if Redis is external."""

    async def erase_user(self, user: PlatformUser, requested_in: Conversation) -> None:
        """Idempotent. The web conversation `requested_in` remains, empty, for the reply."""
        redis = self.redis
        stores: list[UserDataStore] = [self.gaps, AnswerStore(redis), TraceStore(redis)]
        for store in (*self.memory_stores, *stores):
            await store.delete_user_data(user.id)
        await self.tickets.delete_user_data(user)
        await TranscriptStore(redis).delete_user_data(user.id, requested_in)
        await self.schedule_disk_erasure(requested_in.platform)

    async def erase_web_conversation(self, user_id: str, chat: str) -> None:
        """Erase `chat` with its uploads, history, drafts, stored answers, gaps and traces."""
        transcripts = TranscriptStore(self.redis)
        transcript = await transcripts.read_transcript(chat, user_id)
        questions = (message for message in transcript.messages if message.author == "person")
        results = map(RequestResult.model_validate_json, transcript.metadata.values())
        deleted = _DeletedConversation(
            person_id=user_id,
            conversation=build_conversation(chat),
            answer_ids=tuple(build_answer_id(f"{PLATFORM}:{message.id}") for message in questions),
            trace_ids=tuple(result.trace for result in results if result.trace),
        )
        await self._delete_conversation_data(deleted)
        await transcripts.delete_conversations(user_id, chat)
        await self.schedule_disk_erasure(PLATFORM, deleted)

    async def schedule_disk_erasure(
        self, platform: str, deleted: _DeletedConversation | None = None
    ) -> None:
        """Call after deleting keys that held text which was sent on `platform`."""
        erasure = _Erasure(platform=platform, requested_at=time.time(), deleted=deleted)
        await self.redis.hset(_PENDING_KEY, secrets.token_hex(8), erasure.model_dump_json())

    async def run_erasures(self) -> None:
        """Call `process_erasures` until cancelled. Any number of processes may run this."""
        while True:
            delay_seconds = _RETRY_DELAY_SECONDS
            with log_and_suppress_errors("Removing erased text from Redis's append-only file"):
                delay_seconds = await self.process_erasures(time.time()) * _IDLE_TO_BUSY_RATIO
            await asyncio.sleep(max(delay_seconds, _POLL_INTERVAL_SECONDS))

    async def process_erasures(self, now: float) -> float:
        """Run all due passes with one rewrite of the append-only file. Return its seconds."""
        redis = self.redis
        due: list[tuple[str, _Erasure, bool]] = []
        for erasure_id, stored in (await redis.hgetall(_PENDING_KEY)).items():
            erasure = _Erasure.model_validate_json(stored)
            is_final = await self._is_final_pass_due(erasure, now)
            if is_final or not erasure.first_pass_done:
                due.append((str(erasure_id), erasure, is_final))
        if not due:
            return 0
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)  # Finished spans reach Redis in batches.
        for _, erasure, _ in due:
            if erasure.deleted:
                # A question that was in progress has stored its data since the deletion.
                await self._delete_conversation_data(erasure.deleted)
        started_at = time.monotonic()
        await rewrite_append_only_file(redis)
        rewrite_seconds = time.monotonic() - started_at
        if self.embedded_redis_directory:
            await asyncio.to_thread(delete_partial_rewrites, self.embedded_redis_directory)
        for erasure_id, erasure, is_final in due:
            if is_final:
                await redis.hdel(_PENDING_KEY, erasure_id)
            else:
                updated = erasure.model_copy(update={"first_pass_done": True})
                await redis.hset(_PENDING_KEY, erasure_id, updated.model_dump_json())
        return rewrite_seconds

    async def _is_final_pass_due(self, erasure: _Erasure, now: float) -> bool:
        due_at = erasure.requested_at + _FINAL_PASS_DELAY_SECONDS
        if now < due_at:
            return False
        if erasure.deleted and await self.inbox.has_pending_message(erasure.deleted.conversation):
            return False
        # A stream id starts with the entry's time in milliseconds.
        stream_key, max_id = build_stream_key(erasure.platform), str(int(due_at * 1000))
        return not await self.redis.xrange(stream_key, "-", max_id, count=1)

    async def _delete_conversation_data(self, deleted: _DeletedConversation) -> None:
        key = deleted.conversation.key
        await self.conversations.clear_history(key)
        await self.uploads.delete_uploads(key)
        await Drafts(self.redis).delete(deleted.person_id, deleted.conversation.chat_id)
        await self.gaps.delete(deleted.answer_ids)
        await AnswerStore(self.redis).delete_answers(*deleted.answer_ids)
        await TraceStore(self.redis).delete_conversation(key, deleted.trace_ids)
