"""Converts Discord messages and interactions to events, and stores them."""

import asyncio
from collections.abc import Awaitable
from contextlib import suppress
from typing import Any
from weakref import WeakValueDictionary

import discord
from redis.exceptions import RedisError
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_exponential

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.events import ButtonPressed, CommandReceived, PlatformUser
from adapters.core.protocols import Host
from adapters.core.replies import Destination
from adapters.discord.client import guard_request, translate_errors
from adapters.discord.interactions import InteractionResponder, ReplyToken
from adapters.discord.parser import (
    PLATFORM,
    is_from_user,
    parse_conversation,
    parse_message,
    parse_submitted_values,
    parse_user,
)
from adapters.discord.renderer import DiscordMessage, build_modal, parse_action
from adapters.discord.sender import MessageSender
from adapters.transport.command_replies import get_command_id_for_reply

_MENTION_REQUIRED_MESSAGE = DiscordMessage(
    "Discord shows me only messages that mention me by name. Please send that again with a mention."
)


class EventListener:
    def __init__(
        self,
        client: discord.Client,
        host: Host,
        sender: MessageSender,
        interactions: InteractionResponder,
    ) -> None:
        self._client = client
        self._host = host
        self._sender = sender
        self._interactions = interactions
        # discord.py starts one task per event. A lock per channel preserves message order.
        self._channel_locks: WeakValueDictionary[int, asyncio.Lock] = WeakValueDictionary()

    async def handle_message(self, message: discord.Message) -> None:
        if is_from_user(message):
            async with self._channel_locks.setdefault(message.channel.id, asyncio.Lock()):
                await self._ingest_message(message)

    async def handle_command(self, interaction: discord.Interaction, text: str) -> None:
        """Store the slash command `text`, then acknowledge it.

        If storing fails there is no acknowledgement, and Discord shows the user an error.
        """
        with self._interactions.track_acknowledgement(interaction.id):
            if fields := await self._parse_event_fields(interaction, has_placeholder=True):
                await self._host.enqueue_event(CommandReceived(text=text, **fields))
                # The reply's visibility is not known yet, and a public response cannot be hidden.
                await _send_response(interaction.response.defer(ephemeral=True))

    async def handle_component(self, interaction: discord.Interaction) -> None:
        """Open a button's modal, or store and then acknowledge a button press or modal submit."""
        data: dict[str, Any] = dict(interaction.data or {})
        if not (action := parse_action(data.get("custom_id", ""))):
            return
        with self._interactions.track_acknowledgement(interaction.id):
            is_button = interaction.type is discord.InteractionType.component
            if is_button and (form := await self._host.get_form(action)):
                modal = build_modal(form, data["custom_id"])
                await _send_response(interaction.response.send_modal(modal))
            elif fields := await self._parse_event_fields(interaction, has_placeholder=False):
                values = parse_submitted_values(data) if "components" in data else {}
                await self._host.enqueue_event(
                    ButtonPressed(action=action, values=values, **fields)
                )
                await _send_response(interaction.response.defer())

    @retry(  # Discord does not redeliver, so retry while Redis is unavailable.
        retry=retry_if_exception_type((OSError, RedisError, RetryLaterError)),
        wait=wait_exponential(0.1, max=5),
        stop=stop_after_delay(3600),
    )
    async def _ingest_message(self, message: discord.Message) -> None:
        channel: discord.abc.Snowflake = message.channel
        # A forum post can arrive before its thread.
        if isinstance(channel, discord.PartialMessageable):
            with translate_errors():
                channel = await self._client.fetch_channel(channel.id)
        bot_id = self._client.user.id if self._client.user else 0
        event = parse_message(message, channel, bot_id)
        if event.conversation.is_private or message.content or event.text or event.attachments:
            if event.addressed or await self._host.is_following(event.conversation):
                resolved_fields = {
                    "sender": await self._resolve_user(message.author),
                    "under_command": await self._get_parent_command_id(message, channel),
                }
                await self._host.enqueue_event(event.model_copy(update=resolved_fields))
        elif event.addressed and not self._client.intents.message_content:
            destination = Destination(
                conversation=parse_conversation(channel), in_reply_to=event.message
            )
            await self._sender.post_message(
                destination, _MENTION_REQUIRED_MESSAGE, f"unreadable:{message.id}", maybe_sent=False
            )

    async def _get_parent_command_id(
        self, message: discord.Message, channel: discord.abc.Snowflake
    ) -> str | None:
        referenced_id = message.reference and message.reference.message_id
        # A thread has the id of its starter message.
        parent_id = channel.id if isinstance(channel, discord.Thread) else referenced_id
        return await get_command_id_for_reply(self._host, str(parent_id)) if parent_id else None

    async def _parse_event_fields(
        self, interaction: discord.Interaction, *, has_placeholder: bool
    ) -> dict[str, Any] | None:
        """Return the fields shared by command and button events, or None without a channel."""
        if interaction.channel is None:
            return None
        return {
            "id": f"{PLATFORM}:{interaction.id}",
            "sender": await self._resolve_user(interaction.user),
            "conversation": parse_conversation(interaction.channel),
            "message": str(interaction.message.id) if interaction.message else None,
            "reply_token": str(ReplyToken(interaction.id, has_placeholder, interaction.token)),
        }

    async def _resolve_user(self, user: discord.User | discord.Member) -> PlatformUser:
        """Return `user` with roles. Direct messages and history omit them, so fetch the member."""
        if isinstance(user, discord.Member):
            return parse_user(user, user.roles)
        roles = []
        for guild in self._client.guilds:
            if any(f"{PLATFORM}:{role.id}" in self._host.groups for role in guild.roles):
                with suppress(UndeliverableError), translate_errors():
                    roles += (await guild.fetch_member(user.id)).roles
        return parse_user(user, roles)


async def _send_response(response: Awaitable[object]) -> None:
    # Discord rejects a late or repeated response. The reply then falls back to a regular message.
    with suppress(UndeliverableError):
        async with guard_request():
            await response
