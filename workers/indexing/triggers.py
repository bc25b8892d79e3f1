"""Requests a reindex at start-up, on a schedule and when a watched directory changes."""

import asyncio
import time
from collections.abc import Mapping
from functools import partial

from redis.asyncio import Redis

from knowledge.sources.settings import CollectionSettings
from knowledge.sources.watcher import watch_collections
from workers.indexing.requests import REINDEX_JOB, ReindexRequest, ReindexRequestStore
from workers.jobs.error_handling import log_and_suppress_errors, retry_on_redis_error
from workers.jobs.queues import JobQueues

_POLL_INTERVAL_SECONDS = 5.0


class ReindexTriggers:
    def __init__(self, redis: Redis, collections: Mapping[str, CollectionSettings]) -> None:
        self._requests = ReindexRequestStore(redis)
        self._queues = JobQueues(redis)
        self._collections = collections

    async def run(self) -> None:
        """Run until cancelled."""
        for name in self._collections:
            await retry_on_redis_error(partial(self._request_reindex, name))
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._watch_directories())
            tasks.create_task(self._run_schedule_loop())

    async def _watch_directories(self) -> None:
        while True:
            with log_and_suppress_errors("Watching the directories"):
                async for name in watch_collections(self._collections):
                    await retry_on_redis_error(partial(self._request_reindex, name))
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def _run_schedule_loop(self) -> None:
        while True:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            with log_and_suppress_errors("The reindex schedule"):
                await self._enqueue_due_reindexes()

    async def _enqueue_due_reindexes(self) -> None:
        if await self._requests.get_oldest_due_request():
            # Its worker may have crashed. A job that finds no due request is a no-op.
            if not await self._queues.count_queued_jobs("indexing"):
                await self._queues.enqueue_job("indexing", REINDEX_JOB, {})
            return
        for name, record in (await self._requests.get_last_reindexes(self._collections)).items():
            minutes = self._collections[name].sync_minutes
            if minutes and time.time() - record.finished_at >= minutes * 60:
                await self._request_reindex(name)

    async def _request_reindex(self, name: str) -> None:
        await self._requests.submit_request(ReindexRequest(id=f"sync:{name}", collections=(name,)))
