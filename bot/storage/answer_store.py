"""Stores answers for as long as their buttons work."""

import hashlib

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.core.events import Event
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import REPLY_TTL_SECONDS
from crew.memory.references import PassageReference, build_references
from crew.outcomes import Claim, Evidence
from crew.request import Requester


class StoredAnswer(BaseModel, frozen=True):
    id: str
    key: str
    """The outbox key of the message that shows the answer."""
    to: Destination
    reply: Reply
    asker: Requester
    question: str
    citations: tuple[Evidence, ...] = ()
    claims: tuple[Claim, ...] = ()
    personal: bool = False
    trace: str = ""


def build_answer_id(event: Event | str) -> str:
    """Hash an event or its id to an id that fits every platform's button payload."""
    event_id = event if isinstance(event, str) else event.id
    return hashlib.sha256(event_id.encode()).hexdigest()[:24]


class AnswerStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add_to_pipeline(self, pipeline: Pipeline, answer: StoredAnswer) -> None:
        """Store `answer` unless its id exists, because an event's first reply stays visible."""
        index_key = _build_user_index_key(answer.asker.id)
        stored = answer.model_dump_json(exclude_defaults=True)
        pipeline.set(_build_answer_key(answer.id), stored, ex=REPLY_TTL_SECONDS, nx=True)
        pipeline.sadd(index_key, answer.id)
        pipeline.expire(index_key, REPLY_TTL_SECONDS)

    async def get_answer(self, answer_id: str) -> StoredAnswer | None:
        stored = await self._redis.get(_build_answer_key(answer_id))
        return StoredAnswer.model_validate_json(stored) if stored else None

    async def get_references(self, event_id: str) -> frozenset[PassageReference] | None:
        """Return the passages that the answer to `event_id` cites, or None if it is not stored."""
        answer = await self.get_answer(build_answer_id(event_id))
        return build_references(answer.citations) if answer else None

    async def delete_answers(self, *answer_ids: str) -> None:
        if answer_ids:
            await self._redis.delete(*map(_build_answer_key, answer_ids))

    async def delete_user_data(self, user_id: str) -> None:
        ids = await self._redis.smembers(_build_user_index_key(user_id))
        await self._redis.delete(
            _build_user_index_key(user_id),
            *(_build_answer_key(str(answer_id)) for answer_id in ids),
        )


def _build_answer_key(answer_id: str) -> str:
    return f"deskcrew:answer:{answer_id}"


def _build_user_index_key(user_id: str) -> str:
    return f"deskcrew:answers:{user_id}"
