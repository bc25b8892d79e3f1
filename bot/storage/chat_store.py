"""Chat state outside the policy file: overrides by admins, and descriptions from the gateway."""

from pydantic import BaseModel
from redis.asyncio import Redis

from adapters.core.events import Conversation
from adapters.core.protocols import Capabilities
from bot.config.policy import ChatMode

MULTIPLE_PARTICIPANTS = "*"
"""A thread's participant once users talk to each other in it."""

_PARTICIPANT_TTL_SECONDS = 30 * 24 * 60 * 60
# The gateway refreshes descriptions well within this TTL, so only a stale audience expires.
_DESCRIPTION_TTL_SECONDS = 180


class ChatState(BaseModel, frozen=True):
    collections: tuple[str, ...] | None = None
    """Set by the `allow` command; it replaces the chat's line in the access list."""
    mode: ChatMode | None = None
    paused: bool = False
    formerly: str | None = None
    """The chat's id before a migration. The policy may still use it."""


class ChatStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def get_state(self, chat_id: str) -> ChatState:
        stored = await self._redis.hget("deskcrew:chats", chat_id)
        return ChatState.model_validate_json(stored) if stored else ChatState()

    async def update_state(self, chat_id: str, **changes: object) -> None:
        state = ChatState.model_validate((await self.get_state(chat_id)).model_dump() | changes)
        await self._redis.hset("deskcrew:chats", chat_id, state.model_dump_json())

    async def list_overridden_chats(self) -> list[str]:
        return [str(chat_id) for chat_id in await self._redis.hkeys("deskcrew:chats")]

    async def migrate_chat(self, old_id: str, new_id: str) -> None:
        state = (await self.get_state(old_id)).model_copy(update={"formerly": old_id})
        # Both chats report the migration, and the second notice must not undo later changes.
        await self._redis.hsetnx("deskcrew:chats", new_id, state.model_dump_json())
        await self._redis.hset("deskcrew:chats:moved", old_id, new_id)

    async def save_description(self, conversation: Conversation) -> None:
        key = f"deskcrew:chats:described:{conversation.chat_id}"
        await self._redis.set(key, conversation.model_dump_json(), ex=_DESCRIPTION_TTL_SECONDS)

    async def get_description(self, chat_id: str) -> Conversation:
        """Return the stored description, or one with an unknown audience if there is none."""
        description = await self.find_description(chat_id)
        return description or Conversation.from_chat_id(await self._get_current_id(chat_id))

    async def find_description(self, chat_id: str) -> Conversation | None:
        key = f"deskcrew:chats:described:{await self._get_current_id(chat_id)}"
        stored = await self._redis.get(key)
        return Conversation.model_validate_json(stored) if stored else None

    async def _get_current_id(self, chat_id: str) -> str:
        return str(await self._redis.hget("deskcrew:chats:moved", chat_id) or chat_id)

    async def set_thread_participant(self, conversation: Conversation, user_id: str) -> None:
        """Store the user who talks to the bot in a thread, or `MULTIPLE_PARTICIPANTS`."""
        await self._redis.set(
            _build_participant_key(conversation), user_id, ex=_PARTICIPANT_TTL_SECONDS
        )

    async def get_thread_participant(self, conversation: Conversation) -> str | None:
        """Return the user who needs no mention here, or None if the bot was never addressed."""
        participant = await self._redis.get(_build_participant_key(conversation))
        return None if participant is None else str(participant)

    async def set_capabilities(self, platform: str, capabilities: Capabilities) -> None:
        """Store `capabilities`, so that desks need not import the SDK of `platform`."""
        await self._redis.hset("deskcrew:platforms", platform, capabilities.model_dump_json())

    async def get_capabilities(self, platform: str) -> Capabilities:
        stored = await self._redis.hget("deskcrew:platforms", platform)
        if stored is None:
            return Capabilities(command_prefix="/", own_threads=False)
        return Capabilities.model_validate_json(stored)


def _build_participant_key(conversation: Conversation) -> str:
    return f"deskcrew:chats:partner:{conversation.key}"
