"""Tickets and requests from a private conversation that their author has not sent yet."""

from typing import Literal

from pydantic import BaseModel
from redis.asyncio import Redis

from adapters.core.events import Event
from crew.outcomes import Proposal
from workers.cases.base import SECONDS_PER_DAY
from workers.tickets.models import Handover

DRAFT_TTL_SECONDS = SECONDS_PER_DAY

DraftDecision = Literal["send", "cancel"]


class Readers(BaseModel, frozen=True):
    """Qualified ids of the chats and reviewers that a draft is sent to."""

    channels: tuple[str, ...]
    reviewers: tuple[str, ...]


class Draft(BaseModel, frozen=True):
    id: str
    event: Event
    """The event that created it. The preview is the reply to this event."""
    content: Handover | Proposal
    collections: tuple[str, ...]
    """The requester's collections, from which `content` may derive."""
    readers: Readers
    """As shown in the preview."""


class Drafts:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def save(self, draft: Draft) -> None:
        index_key = _build_index_key(draft.event.sender.id)
        async with self._redis.pipeline() as transaction:
            transaction.set(_build_key(draft.id), draft.model_dump_json(), ex=DRAFT_TTL_SECONDS)
            transaction.hset(index_key, draft.id, draft.event.conversation.chat_id)
            transaction.expire(index_key, DRAFT_TTL_SECONDS)
            await transaction.execute()

    async def get(self, draft_id: str) -> Draft | None:
        stored = await self._redis.get(_build_key(draft_id))
        return Draft.model_validate_json(stored) if stored else None

    async def list_undecided(self, user_id: str, chat_id: str) -> list[Draft]:
        """Return the drafts of `user_id` in `chat_id` that were neither sent nor cancelled."""
        index = await self._redis.hgetall(_build_index_key(user_id))
        drafts = [
            await self.get(str(draft_id))
            for draft_id, chat in index.items()
            if chat == chat_id and not await self._redis.exists(_build_decision_key(str(draft_id)))
        ]
        return [draft for draft in drafts if draft]

    async def record_decision(self, draft_id: str, decision: DraftDecision) -> bool:
        """Store the first decision on a draft. Return False if it differs from `decision`."""
        previous = await self._redis.set(
            _build_decision_key(draft_id), decision, ex=DRAFT_TTL_SECONDS, nx=True, get=True
        )
        return previous in (None, decision)

    async def clear_decision(self, draft_id: str) -> None:
        await self._redis.delete(_build_decision_key(draft_id))

    async def delete(self, user_id: str, chat_id: str | None = None) -> None:
        """Delete the drafts of `user_id` in `chat_id`, or in all chats if it is None."""
        index_key = _build_index_key(user_id)
        index = await self._redis.hgetall(index_key)
        if ids := [str(id_) for id_, chat in index.items() if chat_id in (None, chat)]:
            async with self._redis.pipeline() as transaction:
                transaction.delete(*map(_build_key, ids))
                transaction.hdel(index_key, *ids)
                await transaction.execute()


def _build_key(draft_id: str) -> str:
    return f"deskcrew:draft:record:{draft_id}"


def _build_decision_key(draft_id: str) -> str:
    return f"deskcrew:draft:decision:{draft_id}"


def _build_index_key(user_id: str) -> str:
    return f"deskcrew:draft:person:{user_id}"
