"""Reindex requests, which stay in Redis until they are completed."""

import hashlib
import time
from collections.abc import Mapping

from pydantic import BaseModel, Field
from redis.asyncio import Redis

from adapters.core.replies import Destination
from knowledge.results import IndexProgress, IndexReport
from knowledge.sources.settings import CollectionSettings
from workers.jobs.queues import JobQueues

REINDEX_JOB = "reindex"

_REQUESTS_KEY = "deskcrew:reindex:orders"
_LAST_REINDEX_KEY = "deskcrew:reindex:records"
_PROGRESS_KEY = "deskcrew:reindex:progress"
_INITIAL_BACKOFF_SECONDS = 2
_MAX_BACKOFF_SECONDS = 600

# A request that was resubmitted while it ran must run again.
_DELETE_IF_UNCHANGED_SCRIPT = """
if redis.call('HGET', KEYS[1], ARGV[1]) == ARGV[2] then redis.call('HDEL', KEYS[1], ARGV[1]) end
"""


class ReindexRequest(BaseModel, frozen=True):
    id: str
    """Pending requests are deduplicated by id. With `to`, also the outbox key of the reply."""
    collections: tuple[str, ...]
    learned_only: bool = False
    confirmed: bool = False
    to: Destination | None = None
    readable: frozenset[str] = frozenset()
    """Collections whose file names may be shown at `to`."""
    placed_at: float = Field(default_factory=time.time)
    failures: int = 0
    """The number of attempts that failed because the store was unavailable."""
    not_before: float = 0.0

    def copy_with_backoff(self) -> ReindexRequest:
        delay_seconds = min(
            _INITIAL_BACKOFF_SECONDS * 2 ** min(self.failures, 10), _MAX_BACKOFF_SECONDS
        )
        update = {"failures": self.failures + 1, "not_before": time.time() + delay_seconds}
        return self.model_copy(update=update)


class LastReindex(BaseModel, frozen=True):
    """A collection's latest full reindex."""

    report: IndexReport
    finished_at: float
    sources: str
    """A digest of the settings that it ran with."""


def hash_settings(settings: CollectionSettings) -> str:
    return hashlib.sha256(settings.model_dump_json().encode()).hexdigest()


class ReindexRequestStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._queues = JobQueues(redis)
        self._delete_if_unchanged = redis.register_script(_DELETE_IF_UNCHANGED_SCRIPT)

    async def submit_request(self, request: ReindexRequest) -> None:
        async with self._redis.pipeline() as transaction:
            transaction.multi()  # type: ignore[no-untyped-call]
            transaction.hset(_REQUESTS_KEY, request.id, request.model_dump_json())
            self._queues.add_to_pipeline(transaction, "indexing", REINDEX_JOB, {})
            await transaction.execute()

    async def submit_if_absent(self, request: ReindexRequest) -> None:
        """Do nothing if a request with the same id is pending or running."""
        if not await self._redis.hexists(_REQUESTS_KEY, request.id):
            await self.submit_request(request)

    async def request_learned_reindex(self, collection: str) -> None:
        id_ = f"learned:{collection}"
        await self.submit_request(
            ReindexRequest(id=id_, collections=(collection,), learned_only=True, confirmed=True)
        )

    async def get_oldest_due_request(self) -> tuple[ReindexRequest, str] | None:
        """Return the oldest due request and its JSON, which `complete_request` needs."""
        stored = [str(text) for text in await self._redis.hvals(_REQUESTS_KEY)]
        requests = [(ReindexRequest.model_validate_json(text), text) for text in stored]
        due = [entry for entry in requests if entry[0].not_before <= time.time()]
        return min(due, key=lambda entry: entry[0].placed_at, default=None)

    async def complete_request(self, request: ReindexRequest, stored: str) -> None:
        await self._delete_if_unchanged(keys=[_REQUESTS_KEY], args=[request.id, stored])

    async def set_progress(self, progress: IndexProgress | None) -> None:
        if progress:
            await self._redis.set(_PROGRESS_KEY, progress.model_dump_json(), ex=30)
        else:
            await self._redis.delete(_PROGRESS_KEY)

    async def get_progress(self) -> IndexProgress | None:
        stored = await self._redis.get(_PROGRESS_KEY)
        return IndexProgress.model_validate_json(stored) if stored else None

    async def save_last_reindex(self, report: IndexReport, settings: CollectionSettings) -> None:
        record = LastReindex(
            report=report, finished_at=time.time(), sources=hash_settings(settings)
        )
        await self._redis.hset(_LAST_REINDEX_KEY, report.collection, record.model_dump_json())

    async def get_last_reindexes(
        self, collections: Mapping[str, CollectionSettings]
    ) -> dict[str, LastReindex]:
        """Return the records of the `collections` last indexed with their current settings."""
        stored = await self._redis.hgetall(_LAST_REINDEX_KEY)
        entry = {str(name): LastReindex.model_validate_json(text) for name, text in stored.items()}
        return {
            name: entry[name]
            for name, settings in collections.items()
            if name in entry and entry[name].sources == hash_settings(settings)
        }
