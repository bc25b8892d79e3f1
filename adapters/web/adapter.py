"""The web chat's adapter. Events arrive over HTTP, through `adapters.web.ingestion`."""

import asyncio
from collections.abc import Sequence

from redis.asyncio import Redis

from adapters.core.errors import ConversationDeletedError
from adapters.core.events import Attachment, Conversation
from adapters.core.protocols import Capabilities, CheckResult, Host
from adapters.core.replies import Destination, Reply
from adapters.web.messages import Message, MessageBody, render_reply
from adapters.web.transcript_store import PLATFORM, TranscriptStore, build_conversation
from adapters.web.upload_store import PendingUploadStore


class WebAdapter:
    """Redis errors propagate untranslated, so that the gateway keeps the entry in the outbox."""

    platform = PLATFORM
    capabilities = Capabilities(
        command_prefix="/", own_threads=False, ephemeral=True, shows_grounds=True
    )

    def __init__(self, redis: Redis) -> None:
        self._transcripts = TranscriptStore(redis)
        self._upload_store = PendingUploadStore(redis)

    async def run(self, host: Host) -> None:
        host.report_connection_state(True)
        await asyncio.Event().wait()

    def render_reply(self, reply: Reply) -> Sequence[MessageBody]:
        return [render_reply(reply)]

    async def post_message(
        self, to: Destination, part: MessageBody, key: str, *, maybe_sent: bool
    ) -> str:
        # `key` becomes the message id, so a retry overwrites the first attempt.
        return await self.update_message(to, key, part, transient=False)

    async def update_message(
        self, to: Destination, handle: str, part: MessageBody, *, transient: bool
    ) -> str:
        message = Message(
            id=handle,
            author="bot",
            body=part,
            in_reply_to=to.in_reply_to,
            only_for=to.only_for.id if to.only_for else None,
        )
        if not await self._transcripts.write_message(to.conversation.chat, message):
            raise ConversationDeletedError(f"{to.conversation.chat_id} was deleted or has expired.")
        return handle

    async def delete_message(self, to: Destination, handle: str) -> None:
        await self._transcripts.delete_message(to.conversation.chat, handle)

    async def set_typing_indicator(self, to: Destination, is_typing: bool) -> None:
        await self._transcripts.set_typing_indicator(to.conversation.chat, is_typing)

    async def download_attachment(self, attachment: Attachment) -> bytes:
        return await self._upload_store.read_content(attachment)

    async def describe_chat(self, chat: str) -> Conversation:
        return build_conversation(chat)

    async def get_display_name(self, unqualified_id: str) -> str | None:
        """Return None: a web id is already a name."""
        return None

    async def check_configuration(self, chats: Sequence[str]) -> Sequence[CheckResult]:
        """Return no checks: there is no token, and channels are created implicitly."""
        return []
