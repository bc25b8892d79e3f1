"""Stores a user's preferences and selects them by embedding similarity."""

import asyncio
from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any

from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from crew.memory.expiring_store import ExpiringRecord, ExpiringStore
from crew.memory.preference_extraction import PreferenceTopic, extract_statements
from crew.memory.settings import MemorySettings
from crew.request import Requester

if TYPE_CHECKING:
    from numpy.typing import NDArray

MAX_LOADED_PREFERENCES = 5
"""Applies separately to reply-style preferences and to those selected by similarity."""
# Low, since a needless preference costs a few tokens and a missed one a worse answer.
_MIN_SIMILARITY = 0.15


class Preference(BaseModel, frozen=True):
    text: str
    topic: PreferenceTopic
    chat: str | None
    """The shared chat in which it was stated, or None for a private conversation."""
    expires_at: float

    def is_replaced_by(self, newer: Preference) -> bool:
        if self.text.casefold().rstrip(".!") == newer.text.casefold().rstrip(".!"):
            return self.chat == newer.chat
        return self.topic == newer.topic and self.topic in ("name", "language", "length")


class _PreferenceRecord(ExpiringRecord):
    stated: list[Preference] = Field(default_factory=list)

    def drop_expired(self, now: float) -> None:
        self.stated = [preference for preference in self.stated if preference.expires_at > now]


class PreferenceMemory:
    """`embed` returns unit vectors. They are not stored, so the embedding model may change."""

    def __init__(
        self,
        redis: Redis,
        settings: MemorySettings,
        embed: Callable[[Sequence[str]], NDArray[Any]],
    ) -> None:
        self._store = ExpiringStore(
            redis, "preferences", _PreferenceRecord, timedelta(days=settings.preference_days)
        )
        self._max_preferences = settings.max_preferences
        self._embed = embed

    async def extract_and_store_preferences(
        self, requester: Requester, text: str
    ) -> tuple[str, ...]:
        """Store the preferences stated in `text`, and return their texts."""
        chat = None if requester.private else requester.chat
        extracted = [
            Preference(
                text=statement.text,
                topic=statement.topic,
                chat=chat,
                expires_at=self._store.compute_expiry_time(),
            )
            for statement in extract_statements(text)
        ]

        def add_preferences(record: _PreferenceRecord, _: Pipeline) -> None:
            for newer in extracted:
                kept = [
                    preference
                    for preference in record.stated
                    if not preference.is_replaced_by(newer)
                ]
                record.stated = [*kept, newer][-self._max_preferences :]

        if extracted:
            await self._store.update_record(requester.id, add_preferences, user_id=requester.id)
        return tuple(preference.text for preference in extracted)

    async def list_preferences(self, requester: Requester) -> list[Preference]:
        """Return the preferences, oldest first; in a shared chat, only those stated in it."""
        preferences = (await self._store.read_record(requester.id)).stated
        visible = [
            preference
            for preference in preferences
            if requester.private or preference.chat == requester.chat
        ]
        return list({preference.text: preference for preference in visible}.values())

    async def load_relevant_preferences(
        self, requester: Requester, question: str
    ) -> tuple[str, ...]:
        """Return the reply-style preferences, and the others that are similar to `question`."""
        preferences = await self.list_preferences(requester)
        style_texts = [
            preference.text for preference in preferences if preference.topic != "other"
        ][-MAX_LOADED_PREFERENCES:]
        other_texts = [preference.text for preference in preferences if preference.topic == "other"]
        if not other_texts or not question.strip():
            return tuple(style_texts)
        vectors = await asyncio.to_thread(self._embed, [question, *other_texts])
        similarity = vectors[1:] @ vectors[0]
        nearest = sorted(similarity.argsort()[-MAX_LOADED_PREFERENCES:])
        return (
            *style_texts,
            *(other_texts[index] for index in nearest if similarity[index] >= _MIN_SIMILARITY),
        )

    async def delete_user_data(self, user_id: str) -> int:
        def clear_record(record: _PreferenceRecord, _: Pipeline) -> int:
            count, record.stated = len(record.stated), []
            return count

        return await self._store.erase_user_data(user_id, clear_record)
