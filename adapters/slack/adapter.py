"""The `Adapter` implementation for Slack."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass

from pydantic import TypeAdapter

from adapters.core.errors import PlatformError, UndeliverableError
from adapters.core.events import Attachment, Conversation
from adapters.core.protocols import Capabilities, CheckResult, Host
from adapters.core.replies import Destination, Reply
from adapters.slack import checks, files, renderer
from adapters.slack.client import (
    BotIdentity,
    RateLimitedError,
    SlackClient,
    SlackRequestError,
    open_client,
)
from adapters.slack.connection import SocketConnection
from adapters.slack.ingestion import EventIngestor
from adapters.slack.listeners import EventListener
from adapters.slack.membership_cache import Audience, MembershipCache
from adapters.slack.parser import PLATFORM, qualify_id, unqualify_id
from adapters.slack.private_sender import EphemeralHandle, PrivateSender, parse_reply_token
from adapters.slack.renderer import SlackMessage
from adapters.slack.sender import MessageHandle, MessageSender
from adapters.slack.settings import SlackSettings
from adapters.transport.background_tasks import run_background_tasks
from adapters.transport.retry import retry_with_backoff

logger = logging.getLogger(__name__)

_POSTING_DENIED_CODES = frozenset({
    "cannot_reply_to_message", "channel_not_found", "is_archived", "not_in_channel",
    "restricted_action", "restricted_action_non_threadable_channel",
    "restricted_action_read_only_channel", "restricted_action_thread_locked",
    "restricted_action_thread_only_channel",
})  # fmt: skip


@dataclass(frozen=True)
class _WorkspaceSession:
    """The components that are created after Slack has accepted the bot token."""

    api: SlackClient
    identity: BotIdentity
    membership_cache: MembershipCache
    sender: MessageSender
    private_sender: PrivateSender
    ingestor: EventIngestor


class SlackAdapter:
    platform = PLATFORM
    capabilities = Capabilities(command_prefix="/deskcrew ", own_threads=True, ephemeral=True)
    _workspace: _WorkspaceSession

    def __init__(self, settings: SlackSettings, *, ping_seconds: float = 10) -> None:
        self._settings = settings
        self._ping_seconds = ping_seconds
        self._reactions_blocked_until = 0.0
        self._handle_adapter: TypeAdapter[MessageHandle | EphemeralHandle] = TypeAdapter(
            MessageHandle | EphemeralHandle
        )

    async def run(self, host: Host) -> None:
        async with open_client(self._settings) as api, run_background_tasks() as background:
            identity = await retry_with_backoff(api.fetch_identity)
            membership_cache = MembershipCache(api, identity)
            sender = MessageSender(api, identity, host)
            private_sender = PrivateSender(api, host, sender)
            ingestor = EventIngestor(host, membership_cache, background)
            self._workspace = _WorkspaceSession(
                api, identity, membership_cache, sender, private_sender, ingestor
            )
            listeners = EventListener(api, identity, host, membership_cache, ingestor, background)

            def handle_connection_change(connected: bool) -> None:
                if connected:
                    membership_cache.clear_cache()
                host.report_connection_state(connected)

            with closing(membership_cache):
                await ingestor.resume_deferred_events()
                await SocketConnection(
                    api, listeners.app, self._ping_seconds, handle_connection_change
                ).maintain_connection()

    def render_reply(self, reply: Reply) -> Sequence[SlackMessage]:
        return renderer.render_reply(reply)

    async def post_message(
        self, to: Destination, part: SlackMessage, key: str, *, maybe_sent: bool
    ) -> str:
        if to.only_for:
            if not to.only_for.id.startswith(qualify_id("")):
                raise UndeliverableError(f"{to.only_for.id} is not on Slack")
            user = unqualify_id(to.only_for.id)
        elif requester := await self._get_private_recipient(to):
            user = requester
        else:
            chat, thread = to.conversation.chat, to.conversation.thread or to.in_reply_to
            try:
                sender = self._workspace.sender
                posted = await sender.post_message(chat, thread, part, key, maybe_sent=maybe_sent)
                await self._register_follow_up(to, posted)
                return posted.model_dump_json()
            except SlackRequestError as error:
                # Users can address the bot in channels where it is not a member or may not post.
                token = parse_reply_token(to)
                user = token.user if token else unqualify_id(to.asked_by or "")
                if error.code not in _POSTING_DENIED_CODES or not user:
                    raise
        message_handle = await self._workspace.private_sender.post_message(
            to, user, part, key, maybe_sent=maybe_sent
        )
        return message_handle.model_dump_json()

    async def update_message(
        self, to: Destination, handle: str, part: SlackMessage, *, transient: bool
    ) -> str:
        message_handle = self._handle_adapter.validate_json(handle)
        is_public = (
            isinstance(message_handle, MessageHandle)
            and message_handle.channel == to.conversation.chat
        )
        if is_public and not transient and await self._get_private_recipient(to):
            private_handle = await self.post_message(
                to, part, f"{message_handle.key}:{part.digest}", maybe_sent=True
            )
            with suppress(UndeliverableError):
                await self.delete_message(to, handle)
            return private_handle
        if isinstance(message_handle, MessageHandle):
            previous_handle = message_handle
            message_handle = await self._workspace.sender.update_message(
                previous_handle, part, transient=transient
            )
            if is_public and message_handle.ts != previous_handle.ts:
                await self._register_follow_up(to, message_handle)
        else:
            message_handle = await self._workspace.private_sender.update_message(
                to, message_handle, part, transient=transient
            )
        return message_handle.model_dump_json()

    async def delete_message(self, to: Destination, handle: str) -> None:
        message_handle = self._handle_adapter.validate_json(handle)
        if isinstance(message_handle, MessageHandle):
            await self._workspace.sender.delete_message(message_handle)
        else:
            await self._workspace.private_sender.delete_message(to, message_handle.key)

    async def set_typing_indicator(self, to: Destination, is_typing: bool) -> None:
        """Never raise `PlatformError`: retrying an indicator would delay the answer."""
        try:
            if to.in_reply_to:
                await self._set_reaction(to.conversation.chat, to.in_reply_to, is_typing)
            elif is_typing:
                await self._workspace.private_sender.post_placeholder(to)
            else:
                await self._workspace.private_sender.delete_message(to)
        except PlatformError as error:
            logger.info("Skipped a typing indicator: %s", error)

    async def download_attachment(self, attachment: Attachment) -> bytes:
        return await files.download_file(self._workspace.api, attachment)

    async def describe_chat(self, chat: str) -> Conversation:
        chat, team = unqualify_id(chat), self._workspace.identity.team
        audience: Audience = "mixed"
        with suppress(SlackRequestError):
            audience = await self._workspace.membership_cache.get_audience(chat)
        return Conversation(platform=PLATFORM, chat=chat, server=team, audience=audience)

    async def get_display_name(self, unqualified_id: str) -> str | None:
        return await self._workspace.membership_cache.get_display_name(unqualified_id)

    async def check_configuration(self, chats: Sequence[str]) -> Sequence[CheckResult]:
        async with open_client(self._settings) as api:
            return await checks.check_slack(api, chats)

    async def _register_follow_up(self, to: Destination, posted: MessageHandle) -> None:
        if posted.thread is None and (token := parse_reply_token(to)):
            await self._workspace.ingestor.register_follow_up(posted.channel, posted.ts, token)

    async def _set_reaction(self, chat: str, message: str, is_typing: bool) -> None:
        """Skip while rate-limited: `reactions.remove` has the lower limit, so 👀 would remain."""
        if time.monotonic() < self._reactions_blocked_until:
            return
        method = "reactions.add" if is_typing else "reactions.remove"
        try:
            await self._workspace.api.call_method(
                method, channel=chat, timestamp=message, name="eyes"
            )
        except RateLimitedError as error:
            self._reactions_blocked_until = time.monotonic() + (error.delay or 1)
            raise

    async def _get_private_recipient(self, to: Destination) -> str | None:
        """Return the requester if the chat's audience widened since the request, otherwise None."""
        if to.asked_by and (await self.describe_chat(to.conversation.chat)).audience != "members":
            return unqualify_id(to.asked_by)
        return None
