"""The composition roots of the `actions` and `indexing` worker processes."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import partial

from adapters.transport.background_tasks import run_background_tasks
from bot.auth.permission_audit import audit_settings
from bot.container import Container
from bot.runtime.tuning import release_memory
from bot.storage.heartbeats import HeartbeatPublisher
from bot.storage.redis_connection import get_redis_url
from workers.jobs.error_handling import log_and_suppress_errors, retry_on_redis_error
from workers.jobs.queues import JobHandler, JobPayload
from workers.jobs.worker import run_worker

_DIGEST_CHECK_INTERVAL_SECONDS = 600


async def run_action_worker(container: Container, stop: asyncio.Event) -> None:
    @asynccontextmanager
    async def open_job_handlers() -> AsyncIterator[Mapping[str, JobHandler]]:
        await retry_on_redis_error(lambda: audit_settings(container.redis, container.policy))
        heartbeat_publisher = HeartbeatPublisher(container.redis, "actions")
        async with (
            container.case_manager.run_sweeper(),
            run_background_tasks(heartbeat_publisher.publish_heartbeats()),
        ):
            yield container.case_manager.handlers

    await run_worker(
        get_redis_url(container.settings.core), "actions", open_job_handlers(), stop=stop
    )


async def run_indexing_worker(container: Container, stop: asyncio.Event) -> None:
    from bot.runtime.hold_notices import notify_admins_of_hold
    from workers.indexing.reindexer import Reindexer
    from workers.indexing.requests import REINDEX_JOB
    from workers.indexing.triggers import ReindexTriggers

    redis, collections = container.redis, container.policy.collections

    @asynccontextmanager
    async def open_job_handlers() -> AsyncIterator[Mapping[str, JobHandler]]:
        reindexer = Reindexer(
            redis,
            container.knowledge_base,
            collections,
            container.case_manager.learned_answers.load_source,
            partial(notify_admins_of_hold, container.settings, container.access, container.outbox),
        )

        async def run_reindex_job(payload: JobPayload) -> None:
            await reindexer.run(payload)
            # This process is idle most of the time, and loading the model takes 0.2 s.
            container.knowledge_base.unload_models()
            release_memory()

        async with run_background_tasks(
            HeartbeatPublisher(redis, "indexing").publish_heartbeats(),
            ReindexTriggers(redis, collections).run(),
            _send_digests(container),
        ):
            yield {REINDEX_JOB: run_reindex_job}

    # An interrupted reindex resumes from its stored request.
    url = get_redis_url(container.settings.core)
    async with run_background_tasks(
        run_worker(url, "indexing", open_job_handlers(), stop=asyncio.Event())
    ):
        await stop.wait()


async def _send_digests(container: Container) -> None:
    from workers.analytics.digest import send_digest_if_due

    channel = container.policy.tickets.copy_with_defaults(container.policy.approvals).channel
    while True:
        await asyncio.sleep(_DIGEST_CHECK_INTERVAL_SECONDS)
        with log_and_suppress_errors("The weekly digest"):
            await container.gaps.prune_gaps()
            if channel:
                readable = await container.access.get_chat_collections(channel)
                await send_digest_if_due(container.redis, container.gaps, channel, readable)
