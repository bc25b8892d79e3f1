"""Counts each question once, by outcome. An answer without feedback is not counted as helpful."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from typing import Literal

from pydantic import BaseModel
from redis.asyncio import Redis

from workers.cases.base import SECONDS_PER_DAY

QuestionOutcome = Literal["helpful", "unhelpful", "no_feedback", "declined", "handed_over"]

MAX_RETENTION_DAYS = 400
_OUTCOME_TTL_SECONDS = 7 * SECONDS_PER_DAY

# A later outcome, such as feedback or a ticket, replaces the earlier one on the original day.
_RECORD_OUTCOME_SCRIPT = """
local today, outcome, replaces = ARGV[1], ARGV[2], ARGV[3] == '1'
local day, previous = string.match(redis.call('GET', KEYS[1]) or '', '^(.*) (.*)$')
if day and not replaces then return end
if day then redis.call('HINCRBY', day, previous, -1) else day = today end
redis.call('HINCRBY', day, outcome, 1)
redis.call('EXPIRE', day, ARGV[4])
redis.call('SET', KEYS[1], day .. ' ' .. outcome, 'EX', ARGV[5])
"""


class OutcomeCounts(BaseModel, frozen=True):
    helpful: int = 0
    unhelpful: int = 0
    no_feedback: int = 0
    declined: int = 0
    handed_over: int = 0


class StatsStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._record_outcome_script = redis.register_script(_RECORD_OUTCOME_SCRIPT)

    async def record_outcome(
        self, question_id: str, outcome: QuestionOutcome, *, replaces: bool = False
    ) -> None:
        await self._record_outcome_script(
            keys=[_build_question_key(question_id)],
            args=[
                _build_day_key(0),
                outcome,
                int(replaces),
                MAX_RETENTION_DAYS * SECONDS_PER_DAY,
                _OUTCOME_TTL_SECONDS,
            ],
        )

    async def get_outcome(self, question_id: str) -> str | None:
        stored = await self._redis.get(_build_question_key(question_id))
        return str(stored).rpartition(" ")[2] if stored else None

    async def get_outcome_counts(self, days: int) -> OutcomeCounts:
        """Sum the counts of the last `days` UTC days, including today."""
        pipeline = self._redis.pipeline(transaction=False)
        for days_ago in range(min(days, MAX_RETENTION_DAYS)):
            pipeline.hgetall(_build_day_key(days_ago))
        total: Counter[str] = Counter()
        for day in await pipeline.execute():
            total.update({outcome: int(count) for outcome, count in day.items()})
        return OutcomeCounts(**total)


def _build_day_key(days_ago: int) -> str:
    return f"deskcrew:stats:day:{datetime.now(UTC).date() - timedelta(days=days_ago)}"


def _build_question_key(question_id: str) -> str:
    return f"deskcrew:stats:question:{question_id}"
