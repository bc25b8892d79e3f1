"""Reads the messages sent while no gateway was connected. A new session gets no replay.

Reading a message twice is harmless, because events are deduplicated by id.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import discord
from redis.exceptions import RedisError
from tenacity import retry, retry_if_exception_type, wait_exponential

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.protocols import Host
from adapters.discord.client import translate_errors

_CHECKPOINT_KEY, _DIRECT_CHATS_KEY = "heard-until", "direct-chats"
_STATE_TTL_SECONDS = 30 * 24 * 60 * 60
_CHECKPOINT_INTERVAL_SECONDS = 15
# Exceeds the idle timeout, during which a dead connection still counts as connected.
_OVERLAP = timedelta(seconds=90)
_MAX_BACKFILL_AGE = timedelta(hours=12)
_MAX_MESSAGES = 500
_MAX_DIRECT_CHATS = 100


class HistoryBackfill:
    def __init__(self, client: discord.Client, host: Host) -> None:
        self._client = client
        self._host = host
        self._connected = False
        self._latest_session = self._loaded_session = self._backfilled_session = 0
        """Session counters: the latest, the last with guilds loaded, and the last backfilled."""
        self._wakeup_event = asyncio.Event()
        self._direct_chats_lock = asyncio.Lock()

    def report_connection_state(self, connected: bool, *, new_session: bool = False) -> None:
        self._connected = connected
        self._latest_session += new_session
        self._host.report_connection_state(connected)

    def mark_guilds_loaded(self) -> None:
        self._loaded_session = self._latest_session
        self._wakeup_event.set()

    async def record_direct_chat(self, channel: int) -> None:
        """Store the most recent direct channel ids, because a bot cannot list them."""
        async with self._direct_chats_lock:
            known_ids = await self._load_direct_chats()
            if channel not in known_ids[: _MAX_DIRECT_CHATS // 2]:
                recent_ids = list(dict.fromkeys([channel, *known_ids]))[:_MAX_DIRECT_CHATS]
                await self._host.set_state(
                    _DIRECT_CHATS_KEY, " ".join(map(str, recent_ids)), _STATE_TTL_SECONDS
                )

    @retry(
        retry=retry_if_exception_type((OSError, RedisError, RetryLaterError)),
        wait=wait_exponential(max=30),
    )
    async def run(self, handle_message: Callable[[discord.Message], Awaitable[None]]) -> None:
        """Backfill after each new session, and advance the checkpoint while connected."""
        while True:
            self._wakeup_event.clear()
            if (session := self._loaded_session) != self._backfilled_session:
                await self._backfill_missed_messages(handle_message)
                self._backfilled_session = session
            if self._connected and self._backfilled_session == self._latest_session:
                now = discord.utils.utcnow().timestamp()
                await self._host.set_state(_CHECKPOINT_KEY, str(now), _STATE_TTL_SECONDS)
            with suppress(TimeoutError):
                async with asyncio.timeout(_CHECKPOINT_INTERVAL_SECONDS):
                    await self._wakeup_event.wait()

    async def _backfill_missed_messages(
        self, handle_message: Callable[[discord.Message], Awaitable[None]]
    ) -> None:
        checkpoint = await self._host.get_state(_CHECKPOINT_KEY)
        if checkpoint is None:  # First start: earlier messages predate the deployment.
            return
        checkpoint_time = datetime.fromtimestamp(float(checkpoint), UTC)
        since = max(checkpoint_time - _OVERLAP, discord.utils.utcnow() - _MAX_BACKFILL_AGE)
        for channel in self._list_active_channels(since):
            await self._backfill_channel(channel, since, handle_message)
        for channel_id in await self._load_direct_chats():
            direct_channel = self._client.get_partial_messageable(channel_id)
            await self._backfill_channel(direct_channel, since, handle_message)

    def _list_active_channels(self, since: datetime) -> list[discord.TextChannel | discord.Thread]:
        channels: list[discord.TextChannel | discord.Thread] = []
        for guild in self._client.guilds:
            channels += guild.text_channels
            channels += (thread for thread in guild.threads if thread.parent)
        return [
            channel
            for channel in channels
            if (channel.last_message_id or 0) > discord.utils.time_snowflake(since)
            and channel.permissions_for(channel.guild.me).read_message_history
        ]

    async def _backfill_channel(
        self,
        channel: discord.abc.Messageable,
        since: datetime,
        handle_message: Callable[[discord.Message], Awaitable[None]],
    ) -> None:
        with suppress(UndeliverableError), translate_errors():
            async for message in channel.history(after=since, limit=_MAX_MESSAGES):
                await handle_message(message)

    async def _load_direct_chats(self) -> list[int]:
        return [
            int(channel_id)
            for channel_id in (await self._host.get_state(_DIRECT_CHATS_KEY) or "").split()
        ]
