"""Questions that went unanswered or were thumbed down, grouped by topic."""

import asyncio
import time
from collections.abc import Callable, Collection, Sequence
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel
from redis.asyncio import Redis

from adapters.core.replies import LabeledValue, Reply
from workers.cases.base import SECONDS_PER_DAY

if TYPE_CHECKING:
    from knowledge.embedding.embedder import Vectors

RETENTION_DAYS = 90
MAX_STORED_QUESTIONS = 2_000
_MAX_QUESTION_CHARACTERS = 300
_MIN_TOPIC_SIMILARITY = 0.6
_MAX_LISTED_TOPICS = 10
_WITHHELD_TOPIC = "(Asked in private. Admins can read it in the console.)"
_GAPS_KEY = "deskcrew:gaps"
_TIMESTAMPS_KEY = "deskcrew:gaps:times"


class Gap(BaseModel, frozen=True):
    question: str
    """With personal data masked."""
    person: str
    collections: tuple[str, ...]
    reason: Literal["unanswered", "unhelpful"]
    private: bool = True
    """Asked in a private conversation. True for records that do not store where they were asked."""


class Topic(BaseModel, frozen=True):
    questions: tuple[str, ...]
    """Distinct questions, the cluster centre first. Empty if all of them are withheld."""
    unanswered: int
    unhelpful: int

    @property
    def question_count(self) -> int:
        return self.unanswered + self.unhelpful


class GapStore:
    def __init__(self, redis: Redis, embed: Callable[[Sequence[str]], Vectors]) -> None:
        self._redis = redis
        self._embed = embed

    async def record_gap(self, question_id: str, gap: Gap) -> None:
        truncated = gap.model_copy(update={"question": gap.question[:_MAX_QUESTION_CHARACTERS]})
        pipeline = self._redis.pipeline()
        pipeline.hset(_GAPS_KEY, question_id, truncated.model_dump_json())
        pipeline.zadd(_TIMESTAMPS_KEY, {question_id: time.time()})
        await pipeline.execute()
        await self.prune_gaps()

    async def prune_gaps(self) -> None:
        pipeline = self._redis.pipeline()
        pipeline.zrange(_TIMESTAMPS_KEY, 0, -MAX_STORED_QUESTIONS - 1)
        pipeline.zrangebyscore(_TIMESTAMPS_KEY, 0, time.time() - RETENTION_DAYS * SECONDS_PER_DAY)
        excess_ids, expired_ids = await pipeline.execute()
        await self.delete([*excess_ids, *expired_ids])

    async def list_topics(
        self,
        collections: Collection[str],
        days: int = RETENTION_DAYS,
        *,
        quote_private: bool = False,
    ) -> list[Topic]:
        """Cluster the gaps of the last `days` within `collections`, largest topic first.

        Questions from private conversations are counted, but quoted only with `quote_private`.
        """
        pipeline = self._redis.pipeline()
        pipeline.zrangebyscore(_TIMESTAMPS_KEY, time.time() - days * SECONDS_PER_DAY, "inf")
        pipeline.hgetall(_GAPS_KEY)
        recent_ids, stored = await pipeline.execute()
        gaps = [Gap.model_validate_json(stored[question_id]) for question_id in recent_ids]
        readable = [gap for gap in gaps if set(gap.collections) <= set(collections)]
        return (
            await asyncio.to_thread(self._cluster_gaps, readable, quote_private) if readable else []
        )

    async def delete_user_data(self, user: str) -> int:
        stored = await self._redis.hgetall(_GAPS_KEY)
        question_ids = [
            str(k) for k, v in stored.items() if Gap.model_validate_json(v).person == user
        ]
        await self.delete(question_ids)
        return len(question_ids)

    async def delete(self, ids: Sequence[str]) -> None:
        if ids:
            pipeline = self._redis.pipeline()
            pipeline.hdel(_GAPS_KEY, *ids)
            pipeline.zrem(_TIMESTAMPS_KEY, *ids)
            await pipeline.execute()

    def _cluster_gaps(self, gaps: Sequence[Gap], quote_private: bool) -> list[Topic]:
        """Cluster greedily around the question with the most similar neighbours."""
        vectors = self._embed([gap.question for gap in gaps])
        is_similar = vectors @ vectors.T >= _MIN_TOPIC_SIMILARITY
        is_similar[range(len(gaps)), range(len(gaps))] = True
        neighbours = is_similar.sum(axis=1)
        topics = []
        while neighbours.max() > 0:
            centre = int(neighbours.argmax())
            members = is_similar[centre].nonzero()[0]
            neighbours -= is_similar[:, members].sum(axis=1)
            neighbours[members] = 0
            is_similar[:, members] = False
            reasons = [gaps[member].reason for member in members]
            quoted = (gaps[i] for i in (centre, *members) if quote_private or not gaps[i].private)
            topics.append(
                Topic(
                    questions=tuple(dict.fromkeys(gap.question for gap in quoted)),
                    unanswered=reasons.count("unanswered"),
                    unhelpful=reasons.count("unhelpful"),
                )
            )
        return topics


def render_gaps(title: str, topics: Sequence[Topic]) -> Reply:
    if not topics:
        return Reply(title=title, markdown="No unanswered or thumbed-down questions.")
    facts = tuple(
        LabeledValue(
            label=f"{topic.unanswered} unanswered, {topic.unhelpful} thumbed down",
            value="\n".join(topic.questions[:3]) or _WITHHELD_TOPIC,
        )
        for topic in topics[:_MAX_LISTED_TOPICS]
    )
    omitted_count = len(topics) - len(facts)
    return Reply(
        title=title,
        facts=facts,
        footer=f"And {omitted_count} smaller topics." if omitted_count else "",
    )
