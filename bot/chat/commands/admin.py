"""Commands that change the index or a chat's settings."""

from dataclasses import dataclass
from functools import partial

from redis.asyncio import Redis

from adapters.core.replies import Reply
from adapters.queues.outbox import build_reply_key
from bot.auth.access import AccessControl
from bot.auth.permission_audit import audit_chat_access
from bot.chat.commands.command import Command, CommandHandler, KnownNames
from bot.chat.context import EventContext
from bot.config.policy import Policy
from bot.storage.chat_store import ChatStore
from workers.indexing.requests import ReindexRequest, ReindexRequestStore

_CONFIRM_KEYWORD = "confirm"
_NONE_KEYWORD = "none"


@dataclass(frozen=True)
class AdminCommands:
    redis: Redis
    policy: Policy
    chats: ChatStore
    access: AccessControl
    reindex_requests: ReindexRequestStore

    @property
    def handlers(self) -> dict[str, CommandHandler]:
        return {
            "reindex": self._handle_reindex,
            "allow": self._handle_allow,
            "mode": self._handle_mode,
            "pause": self._handle_pause,
            "resume": self._handle_resume,
        }

    async def _handle_reindex(self, context: EventContext, text: str) -> None:
        words, destination = text.split(), context.ephemeral_destination
        names = (
            tuple(word for word in words if word != _CONFIRM_KEYWORD)
            or context.administered_collections
        )
        is_private = destination.only_for or destination.conversation.is_private
        await context.send_reply(Reply(title=f"Reindexing {', '.join(names)}…"), destination)
        await self.reindex_requests.submit_request(
            ReindexRequest(
                id=build_reply_key(context.event),
                collections=names,
                confirmed=_CONFIRM_KEYWORD in words,
                to=destination,
                readable=frozenset(names if is_private else context.requester.collections),
            )
        )

    async def _handle_allow(self, context: EventContext, text: str) -> None:
        words = text.split() or sorted(self.policy.member_collections)
        if not words:
            await context.send_reply("Name the collections after `allow`.")
            return
        names = tuple(word for word in words if word != _NONE_KEYWORD)
        await audit_chat_access(self.redis, context.event.sender, context.requester.chat, names)
        await self.chats.update_state(context.requester.chat, collections=names)
        allowed = await self.access.get_allowed_collections(
            context.event.sender, context.event.conversation
        )
        name_list = ", ".join(f"`{name}`" for name in allowed) or "no collection"
        await context.send_reply(
            f"Replies in this chat now draw on {name_list}.", context.reply_destination
        )

    async def _handle_pause(self, context: EventContext, _: str) -> None:
        await self.chats.update_state(context.requester.chat, paused=True)
        await context.send_reply(
            "I'm paused in this chat until an admin says `resume`.", context.reply_destination
        )

    async def _handle_resume(self, context: EventContext, _: str) -> None:
        await self.chats.update_state(context.requester.chat, paused=False)
        await context.send_reply("I'm answering in this chat again.", context.reply_destination)

    async def _handle_mode(self, context: EventContext, mode: str) -> None:
        await self.chats.update_state(context.requester.chat, mode=mode)
        description = (
            "every question that I'm sure about" if mode == "all" else "when I'm mentioned"
        )
        await context.send_reply(
            f"In this chat I now answer {description}.", context.reply_destination
        )


def _has_only_collections_or_keyword(keyword: str, names: KnownNames, text: str) -> bool:
    return set(text.split()) <= {*names.administered_collections, keyword}


COMMANDS = (
    Command(
        "reindex",
        "Read the documents again",
        "[COLLECTION …] [confirm]",
        admin_only=True,
        accepts_arguments=partial(_has_only_collections_or_keyword, _CONFIRM_KEYWORD),
    ),
    Command(
        "allow",
        "Set the collections that this chat may read",
        "[COLLECTION … | none]",
        admin_only=True,
        accepts_arguments=partial(_has_only_collections_or_keyword, _NONE_KEYWORD),
    ),
    Command(
        "mode",
        "Answer here when mentioned, or every question",
        "mention | all",
        admin_only=True,
        accepts_arguments=lambda _, text: text in ("mention", "all"),
    ),
    Command("pause", "Stop answering in this chat", admin_only=True),
    Command("resume", "Answer in this chat again", admin_only=True),
)
