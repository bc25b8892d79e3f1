"""Enqueues RQ jobs from asynchronous code, optionally inside a Redis transaction."""

from collections.abc import Awaitable, Callable
from datetime import timedelta
from typing import Literal

from pydantic import JsonValue
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from rq import Queue

from adapters.queues.outbox import get_trace_context
from workers.jobs.rq_workarounds import enqueue_in_transaction

QueueName = Literal["actions", "indexing"]
"""Separate queues, so that a reindex never delays an approved action."""

JobPayload = dict[str, JsonValue]
"""Ids and options, never user text."""

JobHandler = Callable[[JobPayload], Awaitable[None]]

# For queued and failed jobs. Finished jobs expire after RQ's default of 500 seconds.
_JOB_TTL_SECONDS = int(timedelta(days=1).total_seconds())


def build_queue_name(queue: QueueName) -> str:
    """Add a prefix, because the Redis server may hold another application's queues."""
    return f"deskcrew-{queue}"


class JobQueues:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add_to_pipeline(
        self, transaction: Pipeline, queue: QueueName, job: str, payload: JobPayload
    ) -> None:
        """Enqueue the handler named `job` when `transaction` commits."""
        enqueue_in_transaction(
            transaction,
            build_queue_name(queue),
            job,
            args=(payload, get_trace_context()),
            description=job,
            ttl=_JOB_TTL_SECONDS,
            failure_ttl=_JOB_TTL_SECONDS,
        )

    async def enqueue_job(self, queue: QueueName, job: str, payload: JobPayload) -> None:
        async with self._redis.pipeline() as transaction:
            self.add_to_pipeline(transaction, queue, job, payload)
            await transaction.execute()

    async def count_queued_jobs(self, queue: QueueName) -> int:
        """Return the number of jobs that no worker has dequeued."""
        return await self._redis.llen(Queue.redis_queue_namespace_prefix + build_queue_name(queue))
