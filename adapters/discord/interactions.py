"""Ephemeral replies through an interaction token, which is valid for 15 minutes."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from typing import Self

import discord

from adapters.core.errors import PlatformError
from adapters.core.protocols import Host
from adapters.discord import workarounds
from adapters.discord.client import guard_request
from adapters.discord.renderer import DiscordMessage

_TOKEN_LIFETIME = timedelta(minutes=14, seconds=45)
_PLACEHOLDER = "@original"
_PLACEHOLDER_DELETED = "withdrawn"


@dataclass(frozen=True)
class ReplyToken:
    interaction_id: int
    has_placeholder: bool
    """True for a command, whose deferred response shows "thinking…". False for a button press."""
    secret: str

    def __str__(self) -> str:
        return f"{self.interaction_id}:{int(self.has_placeholder)}:{self.secret}"

    @classmethod
    def parse_if_unexpired(cls, text: str | None) -> Self | None:
        if text is None:
            return None
        interaction_id, placeholder, secret = text.split(":", 2)
        age = discord.utils.utcnow() - discord.utils.snowflake_time(int(interaction_id))
        return (
            cls(int(interaction_id), placeholder == "1", secret) if age < _TOKEN_LIFETIME else None
        )


class InteractionResponder:
    def __init__(self, client: discord.Client, host: Host) -> None:
        self._client = client
        self._host = host
        self._unacknowledged: dict[int, asyncio.Event] = {}

    @contextmanager
    def track_acknowledgement(self, interaction_id: int) -> Iterator[None]:
        """Make replies wait until the block exits.

        The event is stored before the acknowledgement, so its reply can be ready before Discord
        accepts follow-ups.
        """
        acknowledged = self._unacknowledged[interaction_id] = asyncio.Event()
        try:
            yield
        finally:
            acknowledged.set()
            self._unacknowledged.pop(interaction_id, None)

    async def post_message(self, token: ReplyToken, part: DiscordMessage, key: str) -> str:
        """Return the message id. Editing the placeholder is idempotent; a follow-up is not."""
        if await self._claim_placeholder(token, key):
            await self.edit_message(token, _PLACEHOLDER, part)
            return _PLACEHOLDER
        async with guard_request():
            message = await self._build_webhook(token).send(
                **part.build_send_options(), ephemeral=True, wait=True
            )
        return str(message.id)

    async def edit_message(self, token: ReplyToken, message_id: str, part: DiscordMessage) -> None:
        options = part.build_edit_options()
        async with guard_request():
            if message_id == _PLACEHOLDER:
                await workarounds.edit_original_response(self._client, token.secret, **options)
            else:
                await self._build_webhook(token).edit_message(int(message_id), **options)

    async def delete_message(self, token: ReplyToken, message_id: str) -> None:
        async with guard_request():
            if message_id == _PLACEHOLDER:
                await workarounds.delete_original_response(self._client, token.secret)
            else:
                await self._build_webhook(token).delete_message(int(message_id))

    async def delete_placeholder(self, token: ReplyToken) -> None:
        """Delete the "thinking…" response after the reply was posted in the channel."""
        if await self._claim_placeholder(token, None):
            with suppress(PlatformError):
                await self.delete_message(token, _PLACEHOLDER)

    async def _claim_placeholder(self, token: ReplyToken, key: str | None) -> bool:
        if pending := self._unacknowledged.get(token.interaction_id):
            await pending.wait()
        if not token.has_placeholder:
            return False
        state_key = f"placeholder:{token.interaction_id}"
        if owner_key := await self._host.get_state(state_key):
            return owner_key == key
        await self._host.set_state(
            state_key, key or _PLACEHOLDER_DELETED, int(_TOKEN_LIFETIME.total_seconds()) + 60
        )
        return True

    def _build_webhook(self, token: ReplyToken) -> discord.Webhook:
        return workarounds.build_followup_webhook(self._client, token.secret)
