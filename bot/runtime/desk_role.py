"""The desk process: answers messages and clicks."""

import asyncio
import time
from collections.abc import Mapping
from contextlib import suppress

from redis.exceptions import RedisError

from adapters.transport.background_tasks import run_background_tasks
from bot.chat.consumer import InboxConsumer
from bot.chat.factory import create_eraser, create_event_handler
from bot.chat.rpc import run_rpc_server
from bot.container import Container
from bot.runtime.tuning import freeze_loaded_objects, release_memory
from bot.storage.heartbeats import HeartbeatPublisher
from knowledge.errors import KnowledgeError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.sources.settings import CollectionSettings
from workers.indexing.monitor import IndexMonitor
from workers.indexing.requests import ReindexRequestStore
from workers.jobs.error_handling import log_and_suppress_errors

_MAX_CONCURRENT_CLICKS = 64
_FIRST_INDEX_TIMEOUT_SECONDS = 20
_STORE_CHECK_INTERVAL_SECONDS = 5
# A large index is checked less often, so that checks take at most this share of the time.
_STORE_CHECK_TIME_SHARE = 0.02
_MAX_STORE_CHECK_SECONDS = 30


async def run_desk(container: Container, stop: asyncio.Event) -> None:
    redis, policy, knowledge_base = container.redis, container.policy, container.knowledge_base
    heartbeat_publisher = HeartbeatPublisher(redis, "desk", container.settings.responder_digest)
    consumer = InboxConsumer(container.inbox, container.outbox, create_event_handler(container))
    monitor = IndexMonitor(container.reindex_requests, knowledge_base, policy.collections)

    async def answer_messages() -> None:
        await asyncio.to_thread(knowledge_base.preload_dependencies)
        await container.responder.preload_dependencies()
        release_memory()
        freeze_loaded_objects()
        await _wait_for_first_index(container.reindex_requests, policy.collections, monitor, stop)
        async with run_background_tasks(
            heartbeat_publisher.publish_heartbeats(),
            _monitor_store(knowledge_base, monitor, heartbeat_publisher),
            run_rpc_server(redis, container.responder.answer_request),
            create_eraser(container).run_erasures(),
        ):
            await consumer.run("messages", policy.limits.at_once, stop)

    await asyncio.gather(consumer.run("clicks", _MAX_CONCURRENT_CLICKS, stop), answer_messages())


async def _wait_for_first_index(
    reindex_requests: ReindexRequestStore,
    collections: Mapping[str, CollectionSettings],
    monitor: IndexMonitor,
    stop: asyncio.Event,
) -> None:
    """Wait up to `_FIRST_INDEX_TIMEOUT_SECONDS`, so that a first question finds passages."""
    with suppress(TimeoutError):
        async with asyncio.timeout(_FIRST_INDEX_TIMEOUT_SECONDS):
            while not stop.is_set():
                with suppress(RedisError, KnowledgeError):
                    last_reindexes = await reindex_requests.get_last_reindexes(collections)
                    if len(last_reindexes) == len(collections):
                        if await monitor.check_indexes() is None:
                            return
                        await asyncio.sleep(0.5)
                await asyncio.sleep(0.05)


async def _monitor_store(
    knowledge_base: KnowledgeBase, monitor: IndexMonitor, heartbeat_publisher: HeartbeatPublisher
) -> None:
    while True:
        start_time, store_error = time.monotonic(), None
        with log_and_suppress_errors("The index check"):
            try:
                await asyncio.to_thread(knowledge_base.check_store)
                store_error = await monitor.check_indexes()
            except KnowledgeError as error:
                store_error = str(error)
            heartbeat_publisher.set_component_status("store", store_error)
        interval = 0 if store_error else (time.monotonic() - start_time) / _STORE_CHECK_TIME_SHARE
        await asyncio.sleep(
            min(max(_STORE_CHECK_INTERVAL_SECONDS, interval), _MAX_STORE_CHECK_SECONDS)
        )
