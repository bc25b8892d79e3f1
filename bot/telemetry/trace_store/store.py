"""Reads and deletes traces. `collections` limits the reader's access; None means no limit."""

import time
from collections.abc import Collection

from pydantic import BaseModel
from redis.asyncio import Redis

from bot.telemetry.trace_store import records
from bot.telemetry.trace_store.records import SpanRecord, TraceSummary

# Exceeds any request's duration, so a trace that ends after `delete_user_data` is dropped.
_DELETION_MARKER_TTL_SECONDS = 60 * 60


class Trace(BaseModel, frozen=True):
    summary: TraceSummary
    spans: tuple[SpanRecord, ...]
    """Sorted by start time."""


class TraceStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def search_traces(
        self, collections: Collection[str] | None, query: str = ""
    ) -> list[TraceSummary]:
        """Return the summaries that contain every word of `query`, newest first."""
        query_words = query.casefold().split()

        def has_all_words(summary: TraceSummary) -> bool:
            text = f"{summary.id} {summary.person} {summary.decision or ''} {summary.question}"
            return all(word in text.casefold() for word in query_words)

        return [
            summary
            for summary in await self._load_summaries()
            if _is_within_collections(summary, collections) and has_all_words(summary)
        ]

    async def get_trace(self, trace_id: str, collections: Collection[str] | None) -> Trace | None:
        stored = await self._redis.hgetall(records.build_trace_key(trace_id))
        if records.SUMMARY_FIELD not in stored:
            return None
        summary = TraceSummary.model_validate_json(stored.pop(records.SUMMARY_FIELD))
        spans = sorted(map(SpanRecord.model_validate_json, stored.values()), key=_get_start_time)
        return (
            Trace(summary=summary, spans=tuple(spans))
            if _is_within_collections(summary, collections)
            else None
        )

    async def delete_user_data(self, user_id: str) -> int:
        await self._redis.set(
            records.build_deletion_marker_key(user_id), time.time(), ex=_DELETION_MARKER_TTL_SECONDS
        )
        return await self._delete_traces(
            {summary.id for summary in await self._load_summaries() if summary.person == user_id}
        )

    async def delete_conversation(self, conversation_key: str, trace_ids: Collection[str]) -> None:
        """`trace_ids` covers traces whose summary names no conversation."""
        matching = {
            summary.id
            for summary in await self._load_summaries()
            if summary.conversation == conversation_key
        }
        await self._delete_traces(matching.union(trace_ids))

    async def _delete_traces(self, trace_ids: Collection[str]) -> int:
        keys = [records.build_trace_key(trace_id) for trace_id in trace_ids]
        if keys:
            await self._redis.delete(*keys)
            await self._redis.zrem(records.FINISHED_INDEX_KEY, *keys)
        return len(keys)

    async def _load_summaries(self) -> list[TraceSummary]:
        pipeline = self._redis.pipeline(transaction=False)
        for key in await self._redis.zrange(records.FINISHED_INDEX_KEY, 0, -1, desc=True):
            pipeline.hget(str(key), records.SUMMARY_FIELD)
        return [
            TraceSummary.model_validate_json(stored)
            for stored in await pipeline.execute()
            if stored
        ]


def _is_within_collections(summary: TraceSummary, collections: Collection[str] | None) -> bool:
    if collections is None:
        return True
    return bool(summary.collections) and set(summary.collections or ()) <= set(collections)


def _get_start_time(span: SpanRecord) -> float:
    return span.started_at
