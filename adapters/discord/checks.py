"""Discord checks for `deskcrew doctor`. They use only the HTTP API, so they cost no identify."""

from collections.abc import Sequence
from contextlib import suppress

import discord

from adapters.core.errors import PlatformError, UndeliverableError
from adapters.core.protocols import CheckResult
from adapters.discord.client import (
    guard_request,
    has_message_content_intent,
    open_rest_client,
    translate_errors,
)
from adapters.discord.connection import is_identify_budget_low
from adapters.discord.parser import can_open_threads
from adapters.discord.settings import DiscordSettings

REQUIRED_PERMISSIONS = discord.Permissions(
    view_channel=True,
    send_messages=True,
    send_messages_in_threads=True,
    create_public_threads=True,
    read_message_history=True,
    attach_files=True,
)

_NO_CONTENT_INTENT_MESSAGE = (
    "Not granted: the bot reads direct messages, mentions and commands. For follow-ups without a "
    "mention, or to answer every question, switch it on under Bot in the Developer Portal."
)
_ENDPOINT_SET_MESSAGE = (
    "Commands and buttons go to another URL, not to Deskcrew. In the Developer Portal, clear "
    "Interactions Endpoint URL under General Information."
)


async def check_discord(settings: DiscordSettings, chats: Sequence[str]) -> list[CheckResult]:
    try:
        async with open_rest_client(settings) as client:
            return [*await _check_bot(client), *[await _check_id(client, chat) for chat in chats]]
    except PlatformError as error:
        return [CheckResult(subject="Discord token", ok=False, detail=str(error))]


async def _check_bot(client: discord.AutoShardedClient) -> list[CheckResult]:
    endpoint = client.application and client.application.interactions_endpoint_url
    async with guard_request():
        limits = await client.fetch_session_start_limits()
        guilds = [guild async for guild in client.fetch_guilds(with_counts=False)]
    invite_url = discord.utils.oauth_url(
        client.application_id or 0, permissions=REQUIRED_PERMISSIONS
    )
    has_budget = not is_identify_budget_low(limits)
    return [
        CheckResult(subject="Discord token", ok=True, detail=f"Signed in as {client.user}."),
        CheckResult(
            subject="Discord Message Content intent",
            ok=True,
            detail="Granted." if has_message_content_intent(client) else _NO_CONTENT_INTENT_MESSAGE,
        ),
        CheckResult(
            subject="Discord interactions",
            ok=not endpoint,
            detail=_ENDPOINT_SET_MESSAGE if endpoint else "They arrive over the gateway.",
        ),
        CheckResult(
            subject="Discord identifies",
            ok=has_budget,
            detail=f"{limits.remaining} of {limits.total} remain today."
            + (
                ""
                if has_budget
                else " Stop the process that keeps reconnecting with DISCORD_TOKEN."
            ),
        ),
        CheckResult(
            subject="Discord servers",
            ok=bool(guilds),
            detail=f"The bot is in {len(guilds)}." if guilds else f"None. Invite it: {invite_url}",
        ),
    ]


async def _check_id(client: discord.Client, chat: str) -> CheckResult:
    """Resolve `chat` as a channel, server, role or user id. The format does not show which."""
    subject = f"discord:{chat}"
    if chat.isdecimal():
        for check in (_check_channel, _check_server_or_role, _check_user):
            with suppress(UndeliverableError), translate_errors():
                if result := await check(client, int(chat)):
                    return CheckResult(subject=subject, ok=result[0], detail=result[1])
    detail = "The bot sees nothing with this id. Check it, and give the bot View Channel there."
    return CheckResult(subject=subject, ok=False, detail=detail)


async def _check_channel(client: discord.Client, snowflake: int) -> tuple[bool, str] | None:
    channel = await client.fetch_channel(snowflake)
    if isinstance(channel, discord.Thread):
        return False, f"This is a thread. Name its channel, discord:{channel.parent_id}."
    if not isinstance(channel, discord.abc.GuildChannel) or client.user is None:
        return True, "A direct chat."
    # Computing permissions needs the guild's roles, which only `fetch_guild` returns.
    guild = await client.fetch_guild(channel.guild.id)
    granted = (await guild.fetch_channel(snowflake)).permissions_for(
        await guild.fetch_member(client.user.id)
    )
    is_forum = isinstance(channel, discord.ForumChannel)
    required = discord.Permissions(
        view_channel=True, send_messages=not is_forum, send_messages_in_threads=is_forum
    )
    missing = [name for name, is_required in REQUIRED_PERMISSIONS & ~granted if is_required]
    hint = f" Grant it: {', '.join(missing).replace('_', ' ')}." if missing else ""
    if not required <= granted:
        return False, f"The bot may not write in #{channel.name}.{hint}"
    location = "in threads" if is_forum or can_open_threads(granted) else "in the channel itself"
    return True, f"#{channel.name}: the bot answers {location}.{hint}"


async def _check_server_or_role(client: discord.Client, snowflake: int) -> tuple[bool, str] | None:
    async for partial_guild in client.fetch_guilds(with_counts=False):
        if partial_guild.id == snowflake:
            return True, f"The server {partial_guild.name}."
        if role := (await client.fetch_guild(partial_guild.id)).get_role(snowflake):
            return True, f"The role {role.name} in {partial_guild.name}."
    return None


async def _check_user(client: discord.Client, snowflake: int) -> tuple[bool, str] | None:
    return True, f"The person {await client.fetch_user(snowflake)}."
