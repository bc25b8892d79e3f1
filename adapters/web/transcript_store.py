"""Stores the messages of each web chat: a user's saved conversation or a reviewers' channel."""

import re
import secrets
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel
from redis.asyncio import Redis

from adapters.core.events import Conversation, PlatformUser
from adapters.web.messages import Message

PLATFORM = "web"
CHANGES_CHANNEL = "deskcrew:web:changes"
"""The Pub/Sub channel that carries `CHAT OWNER` for each change. A channel has no owner."""
MAX_MESSAGES = 400
MAX_CONVERSATIONS = 1_000

_CHANNEL_TTL_SECONDS = 90 * 24 * 60 * 60
_TYPING_INDICATOR_TTL_SECONDS = 600
_MAX_TITLE_CHARACTERS = 80
_CONVERSATION_ID_PATTERN = re.compile(r"c-[0-9a-f]{24}")

# A late reply must not recreate a conversation that its owner has deleted.
_SCRIPT_PRELUDE = """
local attributes_key, entries_key, order_key, typing_key = unpack(KEYS)
local chat, is_channel = ARGV[1], ARGV[2] == '1'
local owner, ttl_seconds = unpack(redis.call('HMGET', attributes_key, 'owner', 'seconds'))
if is_channel then owner, ttl_seconds = '', ARGV[3] elseif not owner then return end
local function publish_change() redis.call('PUBLISH', ARGV[4], chat .. ' ' .. owner) end
"""

_WRITE_MESSAGE_SCRIPT = """
local id, message, max_messages, index_key = ARGV[5], ARGV[6], ARGV[7], ARGV[8] .. owner
local time = redis.call('TIME')
local now = time[1] .. '.' .. string.format('%06d', time[2])
redis.call('ZADD', order_key, 'NX', now, id)
redis.call('HSET', entries_key, 'message:' .. id, message)
for _, old_id in ipairs(redis.call('ZRANGE', order_key, 0, -max_messages - 1)) do
  redis.call('HDEL', entries_key, 'message:' .. old_id, 'note:' .. old_id)
  redis.call('ZREM', order_key, old_id)
end
for _, key in ipairs({attributes_key, entries_key, order_key}) do
  redis.call('EXPIRE', key, ttl_seconds)
end
if not is_channel then
  redis.call('ZADD', index_key, now, chat)
  redis.call('EXPIRE', index_key, ttl_seconds)
end
publish_change()
return 1
"""

_DELETE_MESSAGE_SCRIPT = """
redis.call('HDEL', entries_key, 'message:' .. ARGV[5])
redis.call('ZREM', order_key, ARGV[5])
publish_change()
"""

_SET_METADATA_SCRIPT = """
if redis.call('ZSCORE', order_key, ARGV[5]) then
  redis.call('HSET', entries_key, 'note:' .. ARGV[5], ARGV[6])
end
"""

_RECORD_PERMISSIONS_SCRIPT = """
for index = 5, #ARGV do redis.call('HSET', attributes_key, ARGV[index], 1) end
"""

_SET_TYPING_SCRIPT = """
redis.call('SET', typing_key, 1)
redis.call('EXPIRE', typing_key, ARGV[5])
publish_change()
"""


class SavedConversation(BaseModel, frozen=True):
    """One user's conversation."""

    id: str
    title: str
    updated_at: float


@dataclass(frozen=True)
class Transcript:
    messages: Sequence[Message]
    """Oldest first."""
    metadata: dict[str, str]
    """Keyed by the id of a user's message."""
    is_typing: bool


def is_channel(chat: str) -> bool:
    return _CONVERSATION_ID_PATTERN.fullmatch(chat) is None


def build_conversation(chat: str) -> Conversation:
    audience = "members" if is_channel(chat) else "private"
    return Conversation.model_validate({"platform": PLATFORM, "chat": chat, "audience": audience})


class TranscriptStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def create_conversation(self, user: PlatformUser, title: str, ttl_seconds: int) -> str:
        """Return the id of a new conversation that expires `ttl_seconds` after its last message."""
        chat = f"c-{secrets.token_hex(12)}"
        attributes_key, index_key = _build_chat_keys(chat)[0], _build_user_index_key(user.id)
        title = " ".join(title.split())[:_MAX_TITLE_CHARACTERS]
        transaction = self._redis.pipeline()
        transaction.hset(
            attributes_key, mapping={"owner": user.id, "title": title, "seconds": ttl_seconds}
        )
        transaction.expire(attributes_key, ttl_seconds)
        transaction.zadd(index_key, {chat: time.time()})
        transaction.expire(index_key, ttl_seconds)
        transaction.zrange(index_key, 0, -MAX_CONVERSATIONS - 1)
        await self.delete_conversations(user.id, *(await transaction.execute())[-1])
        return chat

    async def record_permissions(self, chat: str, user: PlatformUser) -> None:
        """Record the collections and groups of `user`, which replies in `chat` may now use."""
        await self._run_script(_RECORD_PERMISSIONS_SCRIPT, chat, *_build_permission_markers(user))

    async def can_access(self, user: PlatformUser, chat: str) -> bool:
        updated_at = await self._redis.zscore(_build_user_index_key(user.id), chat)
        return updated_at is not None and bool(
            await self._load_accessible_conversations(user, [(chat, updated_at)])
        )

    async def list_conversations(self, user: PlatformUser) -> list[SavedConversation]:
        """Return the conversations that `user` can access, newest first."""
        key = _build_user_index_key(user.id)
        chats: Any = await self._redis.zrange(key, 0, -1, desc=True, withscores=True)
        return await self._load_accessible_conversations(user, chats)

    async def has_conversations(self, user_id: str) -> bool:
        """Return whether `user_id` has any conversation, regardless of permissions."""
        return bool(await self._redis.exists(_build_user_index_key(user_id)))

    async def read_transcript(self, chat: str, reader_id: str) -> Transcript:
        """Omit the private messages of users other than `reader_id`."""
        _, entries_key, order_key, typing_key = _build_chat_keys(chat)
        pipeline = self._redis.pipeline()
        pipeline.zrange(order_key, 0, -1)
        pipeline.hgetall(entries_key)
        pipeline.exists(typing_key)
        ids, serialized, is_typing = await pipeline.execute()
        messages = (Message.model_validate_json(serialized[f"message:{id_}"]) for id_ in ids)
        return Transcript(
            messages=[message for message in messages if message.only_for in (None, reader_id)],
            metadata={id_: serialized[f"note:{id_}"] for id_ in ids if f"note:{id_}" in serialized},
            is_typing=bool(is_typing),
        )

    async def write_message(self, chat: str, message: Message) -> bool:
        """Add the message, or replace the one with its id. Return False if `chat` is deleted."""
        serialized = message.model_dump_json(exclude_defaults=True)
        return bool(
            await self._run_script(
                _WRITE_MESSAGE_SCRIPT,
                chat,
                message.id,
                serialized,
                MAX_MESSAGES,
                _build_user_index_key(""),
            )
        )

    async def delete_message(self, chat: str, message_id: str) -> None:
        await self._run_script(_DELETE_MESSAGE_SCRIPT, chat, message_id)

    async def set_message_metadata(self, chat: str, message_id: str, metadata: str) -> None:
        """Store `metadata` until the message `message_id` is trimmed or expires."""
        await self._run_script(_SET_METADATA_SCRIPT, chat, message_id, metadata)

    async def set_typing_indicator(self, chat: str, is_typing: bool) -> None:
        await self._run_script(
            _SET_TYPING_SCRIPT, chat, _TYPING_INDICATOR_TTL_SECONDS if is_typing else 0
        )

    async def delete_conversations(self, user_id: str, *chats: str) -> None:
        if chats:
            transaction = self._redis.pipeline()
            transaction.zrem(_build_user_index_key(user_id), *chats)
            transaction.delete(*(key for chat in chats for key in _build_chat_keys(chat)))
            transaction.publish(CHANGES_CHANNEL, f"{chats[0]} {user_id}")
            await transaction.execute()

    async def delete_user_data(self, user_id: str, current_conversation: Conversation) -> None:
        """Delete the user's conversations, but only empty `current_conversation`, for the reply."""
        chats = {
            str(chat) for chat in await self._redis.zrange(_build_user_index_key(user_id), 0, -1)
        }
        if current_conversation.platform == PLATFORM and current_conversation.chat in chats:
            chats.remove(current_conversation.chat)
            attributes_key, *content_keys = _build_chat_keys(current_conversation.chat)
            await self._redis.hset(attributes_key, "title", "")
            await self._redis.delete(*content_keys)
        await self.delete_conversations(user_id, *chats)

    async def _load_accessible_conversations(
        self, user: PlatformUser, chats: Sequence[tuple[str, float]]
    ) -> list[SavedConversation]:
        """Exclude conversations that were used with permissions that `user` now lacks."""
        pipeline = self._redis.pipeline(transaction=False)
        for chat, _ in chats:
            pipeline.hgetall(_build_chat_keys(chat)[0])
        allowed = {"owner", "title", "seconds", *_build_permission_markers(user)}
        return [
            SavedConversation(id=chat, title=attributes["title"], updated_at=updated_at)
            for (chat, updated_at), attributes in zip(chats, await pipeline.execute(), strict=True)
            if "owner" in attributes and attributes.keys() <= allowed
        ]

    async def _run_script(self, script: str, chat: str, *arguments: str | int) -> object:
        return await self._redis.register_script(_SCRIPT_PRELUDE + script)(
            keys=_build_chat_keys(chat),
            args=[chat, int(is_channel(chat)), _CHANNEL_TTL_SECONDS, CHANGES_CHANNEL, *arguments],
        )


def _build_permission_markers(user: PlatformUser) -> set[str]:
    collections = (f"collection {name}" for name in user.collections or ())
    return {*collections, *(f"group {group}" for group in user.groups)}


def _build_chat_keys(chat: str) -> list[str]:
    return [f"deskcrew:web:{part}:{chat}" for part in ("about", "entries", "order", "working")]


def _build_user_index_key(user_id: str) -> str:
    return f"deskcrew:web:saved:{user_id}"
