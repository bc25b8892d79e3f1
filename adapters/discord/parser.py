"""Converts discord.py messages, users and channels to platform-neutral models."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import discord

from adapters.core.events import Attachment, Conversation, MessageReceived, PlatformUser

PLATFORM = "discord"

_USER_MESSAGE_TYPES = (discord.MessageType.default, discord.MessageType.reply)
_MAX_THREAD_NAME_CHARACTERS = 50  # Half of Discord's limit, as an emoji may count as 2.
_MENTION_PATTERN = re.compile(r"<(@[!&]?|#)(\d+)>")


def parse_user(user: discord.User | discord.Member, roles: Iterable[discord.Role]) -> PlatformUser:
    # @everyone has the guild's id and includes every member, so it is not a group.
    groups = tuple(f"{PLATFORM}:{role.id}" for role in roles if not role.is_default())
    return PlatformUser(id=f"{PLATFORM}:{user.id}", name=user.display_name, groups=groups)


def parse_conversation(channel: discord.abc.Snowflake) -> Conversation:
    if isinstance(channel, discord.DMChannel):
        return Conversation(platform=PLATFORM, chat=str(channel.id), audience="private")
    guild = getattr(channel, "guild", None)
    guild_id = str(guild.id) if guild else None
    if isinstance(channel, discord.Thread):
        chat, thread = str(channel.parent_id), str(channel.id)
        return Conversation(platform=PLATFORM, chat=chat, thread=thread, server=guild_id)
    return Conversation(platform=PLATFORM, chat=str(channel.id), server=guild_id)


def can_open_threads(permissions: discord.Permissions) -> bool:
    return permissions.create_public_threads and permissions.send_messages_in_threads


def is_from_user(message: discord.Message) -> bool:
    return (
        message.type in _USER_MESSAGE_TYPES
        and not message.author.bot
        and message.webhook_id is None
    )


def parse_message(
    message: discord.Message, channel: discord.abc.Snowflake, bot_id: int
) -> MessageReceived:
    conversation = parse_conversation(channel)
    if isinstance(channel, discord.TextChannel) and can_open_threads(
        channel.permissions_for(channel.guild.me)
    ):
        # A thread has the id of its starter message. It is created with the first reply.
        conversation = conversation.model_copy(update={"thread": str(message.id)})
    # Autocomplete offers both the bot and its managed role, so either counts as a mention.
    own_ids = {bot_id, *(r.id for r in message.role_mentions if r.tags and r.tags.bot_id == bot_id)}
    mentioned_ids = {mentioned.id for mentioned in (*message.mentions, *message.role_mentions)}
    if message.reference and isinstance(message.reference.resolved, discord.Message):
        mentioned_ids.add(message.reference.resolved.author.id)
    text = _extract_text(message, own_ids)
    if isinstance(channel, discord.Thread) and channel.id == message.id and message.content:
        text = f"{channel.name}\n{text}".strip()  # A forum post's title is often the question.
    snapshots = message.message_snapshots
    files = message.attachments + [file for snapshot in snapshots for file in snapshot.attachments]
    return MessageReceived(
        id=f"{PLATFORM}:{message.id}",
        sender=parse_user(message.author, roles=()),
        conversation=conversation,
        message=str(message.id),
        text=text,
        addressed=conversation.is_private or bool(mentioned_ids & own_ids),
        to_others=bool(mentioned_ids - own_ids - {message.author.id}) or message.mention_everyone,
        forwarded=any(snapshot.content for snapshot in snapshots),
        attachments=tuple(
            Attachment(name=a.filename, media_type=a.content_type or "", size=a.size, handle=a.url)
            for a in files
        ),
    )


def build_thread_name(question: discord.Message | None) -> str:
    """Return the start of `question`, or a default if the message is not cached."""
    words = " ".join(_MENTION_PATTERN.sub("", question.content).split()) if question else ""
    words = words.lstrip(",: ")
    return (
        words
        if len(words) <= _MAX_THREAD_NAME_CHARACTERS
        else words[: _MAX_THREAD_NAME_CHARACTERS - 1] + "…"
    ) or "Question"


def parse_submitted_values(data: Mapping[str, Any]) -> dict[str, str]:
    inputs = (label["component"] for label in data["components"])
    return {field["custom_id"]: field.get("value") or "" for field in inputs}


def _extract_text(message: discord.Message, own_ids: set[int]) -> str:
    """Replace mentions with names, remove those in `own_ids`, and append forwarded text."""
    names = {user.id: f"@{user.display_name}" for user in message.mentions}
    names |= {role.id: f"@{role.name}" for role in message.role_mentions}
    names |= {channel.id: f"#{channel.name}" for channel in message.channel_mentions}
    own_ids_pattern = "|".join(map(str, own_ids))
    text = re.sub(
        rf"^<@[!&]?(?:{own_ids_pattern})>[,:]?|<@[!&]?(?:{own_ids_pattern})> ?", "", message.content
    )
    text = _MENTION_PATTERN.sub(lambda match: names.get(int(match[2]), match[0]), text)
    return "\n".join([text, *(snapshot.content for snapshot in message.message_snapshots)]).strip()
