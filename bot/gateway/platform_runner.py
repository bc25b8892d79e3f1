"""Runs one platform's connection and outbox, under a lease that one gateway owns at a time."""

import asyncio
import logging
from collections.abc import Callable, Set
from contextlib import suppress
from functools import partial
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.core.errors import MisconfiguredError, PlatformError
from adapters.core.events import Conversation
from adapters.core.protocols import Adapter
from adapters.queues.outbox import Outbox
from adapters.transport.retry import reconnect_forever
from bot.gateway.delivery import MessageDeliverer
from bot.gateway.dispatcher import OutboxDispatcher
from bot.gateway.host import GatewayHost
from bot.storage.chat_store import ChatStore
from bot.storage.display_names import save_display_name
from bot.storage.heartbeats import CONNECTING, HeartbeatPublisher
from workers.jobs.lease import run_with_lease

logger = logging.getLogger(__name__)

_MIN_RESTART_DELAY_SECONDS = 2
# Long, because Discord resets a token after 1,000 IDENTIFY calls in a day.
_MISCONFIGURED_RESTART_DELAY_SECONDS = 300
_MAX_RESTART_DELAY_SECONDS = 120
_MIN_STABLE_SECONDS = 10
_DESCRIBE_INTERVAL_SECONDS = 30
_NAME_REFRESH_SECONDS = 3600
_DRAIN_TIMEOUT_SECONDS = 5


class PlatformRunner:
    def __init__(
        self,
        adapter: Adapter[Any],
        heartbeat_publisher: HeartbeatPublisher,
        *,
        create_host: Callable[[], GatewayHost],
        redis: Redis,
        outbox: Outbox,
        chats: ChatStore,
        review_chats: Set[str],
        reviewers: Set[str],
    ) -> None:
        self.platform = adapter.platform
        self.startup_error: str | None = None
        """The configuration error of the first connection attempt, if it had one."""
        self.first_attempt_done = asyncio.Event()
        """Set after the first connection or the first configuration error."""
        self._adapter = adapter
        self._heartbeat_publisher = heartbeat_publisher
        self._create_host = create_host
        self._redis = redis
        self._outbox = outbox
        self._chats = chats
        self._review_chats = review_chats
        self._reviewers = reviewers
        self._deliverer = MessageDeliverer(adapter, redis)
        self._dispatcher: OutboxDispatcher | None = None

    async def run(self) -> None:
        """Run until cancelled. Failures restart this platform and affect no other."""
        await reconnect_forever(
            self._run_attempt,
            min_delay_seconds=_MIN_RESTART_DELAY_SECONDS,
            max_delay_seconds=_MAX_RESTART_DELAY_SECONDS,
            stable_seconds=_MIN_STABLE_SECONDS,
        )

    async def _run_attempt(self) -> None:
        # Clear the last failure: another gateway may own the lease, and the status, by now.
        self._heartbeat_publisher.remove_component(self.platform)
        set_status = partial(self._heartbeat_publisher.set_component_status, self.platform)
        try:
            await run_with_lease(self._redis, f"gateway:{self.platform}", self._run_platform)
        except* MisconfiguredError as errors:
            message = str(errors.exceptions[0])
            if self.first_attempt_done.is_set():
                logger.error("%s", message)
            else:
                self.startup_error = message
                self.first_attempt_done.set()
            set_status(message)
            await asyncio.sleep(_MISCONFIGURED_RESTART_DELAY_SECONDS)
        except* RedisError:
            set_status("waiting for Redis")
        except* Exception:
            logger.exception("The connection to %s failed", self.platform)
            set_status("failed; starting again")

    async def drain_deliveries(self) -> None:
        """Wait for in-flight sends, since not every platform can look up whether one arrived."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_DRAIN_TIMEOUT_SECONDS):
                if self._dispatcher:
                    await self._dispatcher.stop_and_drain()

    async def _run_platform(self) -> None:
        adapter, host = self._adapter, self._create_host()
        await self._chats.set_capabilities(self.platform, adapter.capabilities)
        self._heartbeat_publisher.set_component_status(self.platform, CONNECTING)
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(adapter.run(host))
                await host.first_connected.wait()
                self.first_attempt_done.set()
                self._dispatcher = OutboxDispatcher(
                    self.platform, self._outbox, self._deliverer.deliver_entry
                )
                tasks.create_task(self._dispatcher.run())
                tasks.create_task(self._refresh_review_chat_descriptions())
                tasks.create_task(self._refresh_display_names())
        finally:
            self._dispatcher = None
            self._heartbeat_publisher.remove_component(self.platform)

    async def _refresh_display_names(self) -> None:
        """Cache the reviewers' names for previews, since requesters do not recognize ids."""
        while True:
            for qualified_id in sorted(self._review_chats | self._reviewers):
                platform, _, unqualified_id = qualified_id.partition(":")
                if platform != self.platform:
                    continue
                try:
                    if name := await self._adapter.get_display_name(unqualified_id):
                        await save_display_name(self._redis, qualified_id, name)
                except (PlatformError, RedisError) as error:
                    logger.info("Cannot look up the name of %s: %s", qualified_id, error)
            await asyncio.sleep(_NAME_REFRESH_SECONDS)

    async def _refresh_review_chat_descriptions(self) -> None:
        """Cache each review chat's audience, which determines what its cards may contain."""
        review_chats = map(Conversation.from_chat_id, self._review_chats)
        chats = [chat for chat in review_chats if chat.platform == self.platform]
        while True:
            for chat in chats:
                try:
                    await self._chats.save_description(await self._adapter.describe_chat(chat.chat))
                except (PlatformError, RedisError) as error:
                    logger.warning(
                        "Cannot look up the reviewers' channel %s: %s", chat.chat_id, error
                    )
            await asyncio.sleep(_DESCRIBE_INTERVAL_SECONDS)
