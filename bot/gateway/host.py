"""The gateway's implementation of `Host`, for one adapter."""

import asyncio
from collections.abc import Sequence

from redis.asyncio import Redis

from adapters.core.events import Conversation, Event
from adapters.core.protocols import CommandHelp
from adapters.core.replies import Form
from adapters.queues.inbox import Inbox
from bot.auth.access import AccessControl
from bot.gateway.delivery import build_form_key
from bot.storage.chat_store import ChatStore
from bot.storage.heartbeats import HeartbeatPublisher
from bot.telemetry.spans import start_span


class GatewayHost:
    def __init__(
        self,
        platform: str,
        heartbeat_publisher: HeartbeatPublisher,
        *,
        commands: Sequence[CommandHelp],
        groups: frozenset[str],
        redis: Redis,
        inbox: Inbox,
        chats: ChatStore,
        access: AccessControl,
    ) -> None:
        self.commands = commands
        self.groups = groups
        self.first_connected = asyncio.Event()
        self._platform = platform
        self._redis = redis
        self._inbox = inbox
        self._chats = chats
        self._access = access
        self._heartbeat_publisher = heartbeat_publisher

    async def enqueue_event(self, event: Event) -> None:
        with start_span("receive", {"deskcrew.platform": self._platform}):
            await self._inbox.enqueue_event(event)

    async def is_following(self, conversation: Conversation) -> bool:
        state = await self._chats.get_state(conversation.chat_id)
        if self._access.get_chat_mode(conversation, state) == "all":
            return True
        # A follow-up can arrive before the mention that started its thread has been handled.
        is_pending = await self._inbox.has_pending_message(conversation)
        return is_pending or await self._chats.get_thread_participant(conversation) is not None

    async def get_form(self, action: str) -> Form | None:
        form_json = await self._redis.get(build_form_key(action))
        return Form.model_validate_json(form_json) if form_json else None

    async def set_state(self, key: str, value: str, ttl_seconds: int) -> None:
        await self._redis.set(f"deskcrew:notes:{self._platform}:{key}", value, ex=ttl_seconds)

    async def get_state(self, key: str) -> str | None:
        value = await self._redis.get(f"deskcrew:notes:{self._platform}:{key}")
        return None if value is None else str(value)

    async def migrate_chat(self, old_chat: str, new_chat: str) -> None:
        await self._chats.migrate_chat(
            f"{self._platform}:{old_chat}", f"{self._platform}:{new_chat}"
        )

    def report_connection_state(self, connected: bool) -> None:
        self._heartbeat_publisher.set_component_status(
            self._platform, None if connected else "connection lost; reconnecting"
        )
        if connected:
            self.first_connected.set()
