"""Posts, edits and deletes Discord messages.

A handle is `channel_id:message_id`, or `ephemeral:message_id` for a message that is accessible only
with an interaction token.
"""

from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from http import HTTPStatus

import discord

from adapters.core.errors import UndeliverableError
from adapters.core.events import Conversation, PlatformUser
from adapters.core.protocols import Host
from adapters.core.replies import Destination, Reply
from adapters.discord.client import DiscordRequestError, guard_request
from adapters.discord.interactions import InteractionResponder, ReplyToken
from adapters.discord.parser import PLATFORM, build_thread_name
from adapters.discord.renderer import DiscordMessage, render_reply
from adapters.transport.command_replies import record_command_reply

_EPHEMERAL = "ephemeral"
_NONCE_LIFETIME = timedelta(minutes=1)
_ATTEMPT_TTL_SECONDS = 24 * 60 * 60
_NOTICE_TTL_SECONDS = 600

_UNKNOWN_MESSAGE = 10008
_DIRECT_MESSAGES_BLOCKED_CODES = (50007, 50278)
_THREAD_ARCHIVED = 50083
_THREAD_EXISTS = 160004

_DIRECT_MESSAGES_BLOCKED_NOTICE = (
    "This reply is for you alone, and I cannot message you. Allow direct messages from this "
    "server and try again, or use /deskcrew here, whose private replies only you can see."
)


class MessageSender:
    def __init__(
        self, client: discord.Client, host: Host, interactions: InteractionResponder
    ) -> None:
        self._client = client
        self._host = host
        self._interactions = interactions

    async def post_message(
        self, to: Destination, part: DiscordMessage, key: str, *, maybe_sent: bool
    ) -> str:
        token = ReplyToken.parse_if_unexpired(to.reply_token)
        if to.only_for:
            if token:
                with suppress(DiscordRequestError):
                    return f"{_EPHEMERAL}:{await self._interactions.post_message(token, part, key)}"
            return await self._post_direct_message(to, to.only_for, part, key, maybe_sent)
        try:
            handle = await self._post_public_message(to, part, key, maybe_sent)
        except DiscordRequestError as error:
            # Slash commands also work in channels where the bot cannot send messages.
            if not token or error.status != HTTPStatus.FORBIDDEN:
                raise
            return f"{_EPHEMERAL}:{await self._interactions.post_message(token, part, key)}"
        if token:
            await self._interactions.delete_placeholder(token)
            message_id = handle.partition(":")[2]
            await record_command_reply(self._host, message_id, f"{PLATFORM}:{token.interaction_id}")
        return handle

    async def update_message(
        self, to: Destination, handle: str, part: DiscordMessage, *, transient: bool
    ) -> str:
        channel_id, message_id = handle.split(":")
        if channel_id != _EPHEMERAL:
            if await self._edit_message(channel_id, message_id, part) or transient:
                return handle
        elif token := ReplyToken.parse_if_unexpired(to.reply_token):
            with suppress(DiscordRequestError):
                await self._interactions.edit_message(token, message_id, part)
                return handle
        # The message was deleted or the token expired. A private reply becomes a direct message.
        key = f"{handle}:{to.reply_token}:{part.content}"
        return await self.post_message(to, part, key, maybe_sent=False)

    async def delete_message(self, to: Destination, handle: str) -> None:
        channel_id, message_id = handle.split(":")
        try:
            if channel_id != _EPHEMERAL:
                async with guard_request():
                    await (
                        self._get_messageable(channel_id)
                        .get_partial_message(int(message_id))
                        .delete()
                    )
            elif token := ReplyToken.parse_if_unexpired(to.reply_token):
                await self._interactions.delete_message(token, message_id)
        except DiscordRequestError as error:
            if error.status not in (HTTPStatus.NOT_FOUND, HTTPStatus.UNAUTHORIZED):
                raise

    async def send_typing_indicator(self, conversation: Conversation) -> None:
        channel_id = conversation.chat
        if conversation.thread and not await self._find_uncached_thread_parent(conversation):
            channel_id = conversation.thread
        async with guard_request():
            await self._get_messageable(channel_id).typing()

    async def _post_public_message(
        self, to: Destination, part: DiscordMessage, key: str, maybe_sent: bool
    ) -> str:
        channel_id = to.conversation.thread or to.conversation.chat
        if not channel_id.isdecimal():
            raise UndeliverableError(f"{to.conversation.chat_id} is not a Discord channel id.")
        parent = await self._find_uncached_thread_parent(to.conversation)
        if parent and not await self._open_thread(parent, to):
            channel_id = to.conversation.chat
        # A thread already shows its starter. A reply needs the Read Message History permission.
        referenced_id = (
            to.in_reply_to
            if to.in_reply_to != channel_id and self._can_read_history(channel_id)
            else None
        )
        return await self._send_message(channel_id, part, key, maybe_sent, referenced_id)

    async def _post_direct_message(
        self,
        to: Destination,
        user: PlatformUser,
        part: DiscordMessage,
        key: str,
        maybe_sent: bool,
    ) -> str:
        try:
            async with guard_request():
                recipient = discord.Object(_parse_snowflake(user.id.partition(":")[2]))
                direct_channel = await self._client.create_dm(recipient)
            return await self._send_message(str(direct_channel.id), part, key, maybe_sent)
        except DiscordRequestError as error:
            if error.code in _DIRECT_MESSAGES_BLOCKED_CODES and not to.conversation.is_private:
                await self._send_unreachable_notice(to, user)
            raise

    async def _send_unreachable_notice(self, to: Destination, user: PlatformUser) -> None:
        """Tell `user` how to allow direct messages, once per request."""
        state_key = f"unreachable:{user.id}:{to.conversation.chat}:{to.in_reply_to}"
        if not await self._host.get_state(state_key):
            [notice] = render_reply(
                Reply(title=user.name, markdown=_DIRECT_MESSAGES_BLOCKED_NOTICE)
            )
            await self._post_public_message(to, notice, state_key, maybe_sent=False)
            await self._host.set_state(state_key, "told", _NOTICE_TTL_SECONDS)

    async def _send_message(
        self,
        channel_id: str,
        part: DiscordMessage,
        key: str,
        maybe_sent: bool,
        referenced_id: str | None = None,
    ) -> str:
        """Send once per `key`: by nonce within `_NONCE_LIFETIME`, then by history search."""
        nonce = sha256(key.encode()).hexdigest()[:25]
        first_attempt_snowflake = (
            await self._host.get_state(f"tried:{nonce}") if maybe_sent else None
        )
        if first_attempt_snowflake is None:
            now = discord.utils.time_snowflake(discord.utils.utcnow())
            await self._host.set_state(f"tried:{nonce}", str(now), _ATTEMPT_TTL_SECONDS)
        elif message_id := await self._find_sent_message(
            channel_id, part, int(first_attempt_snowflake)
        ):
            return f"{channel_id}:{message_id}"
        options = part.build_send_options()
        if referenced_id:
            options["reference"] = discord.MessageReference(
                message_id=int(referenced_id), channel_id=int(channel_id), fail_if_not_exists=False
            )
        async with guard_request():  # discord.py sets `enforce_nonce`.
            sent_message = await self._get_messageable(channel_id).send(nonce=nonce, **options)
        return f"{channel_id}:{sent_message.id}"

    async def _find_sent_message(
        self, channel_id: str, part: DiscordMessage, first_attempt_snowflake: int
    ) -> str | None:
        if (
            discord.utils.utcnow() - discord.utils.snowflake_time(first_attempt_snowflake)
            < _NONCE_LIFETIME
        ):
            return None
        history = self._get_messageable(channel_id).history(
            after=discord.Object(first_attempt_snowflake)
        )
        with suppress(UndeliverableError):
            async with guard_request():
                async for candidate in history:
                    is_own = candidate.author == self._client.user
                    if is_own and candidate.content == part.content.strip():
                        return str(candidate.id)
        return None

    async def _edit_message(self, channel_id: str, message_id: str, part: DiscordMessage) -> bool:
        """Return False if the message was deleted. Unarchive its thread if necessary."""
        partial_message = self._get_messageable(channel_id).get_partial_message(int(message_id))
        try:
            async with guard_request():
                try:
                    await partial_message.edit(**part.build_edit_options())
                except discord.HTTPException as error:
                    if error.code != _THREAD_ARCHIVED:
                        raise
                    thread = await self._client.fetch_channel(int(channel_id))
                    if isinstance(thread, discord.Thread):
                        await thread.edit(archived=False)
                    await partial_message.edit(**part.build_edit_options())
        except DiscordRequestError as error:
            if error.code != _UNKNOWN_MESSAGE:
                raise
            return False
        return True

    def _get_messageable(self, channel_id: str) -> discord.PartialMessageable:
        return self._client.get_partial_messageable(_parse_snowflake(channel_id))

    async def _find_uncached_thread_parent(
        self, conversation: Conversation
    ) -> discord.TextChannel | None:
        """Return the text channel of a thread that may not exist yet, otherwise None.

        The cache holds only active threads, and is empty between a login and its first session.
        """
        if conversation.thread is None or self._client.get_channel(int(conversation.thread)):
            return None
        parent_id = _parse_snowflake(conversation.chat)
        if (parent := self._client.get_channel(parent_id)) is None:
            with suppress(DiscordRequestError):
                async with guard_request():
                    parent = await self._client.fetch_channel(parent_id)
        return parent if isinstance(parent, discord.TextChannel) else None

    async def _open_thread(self, parent: discord.TextChannel, to: Destination) -> bool:
        """Create the thread. Return False if the reply must go to `parent` instead."""
        thread_id = to.conversation.thread or ""
        question = discord.utils.get(reversed(self._client.cached_messages), id=int(thread_id))
        try:
            async with guard_request():
                starter = parent.get_partial_message(int(thread_id))
                await starter.create_thread(name=build_thread_name(question))
        except DiscordRequestError as error:
            # An existing thread may be private, so its replies never fall back to the channel.
            return error.code == _THREAD_EXISTS or to.in_reply_to != thread_id
        return True

    def _can_read_history(self, channel_id: str) -> bool:
        channel = self._client.get_channel(int(channel_id))
        if not isinstance(channel, discord.abc.GuildChannel | discord.Thread):
            return False
        return channel.permissions_for(channel.guild.me).read_message_history


def _parse_snowflake(text: str) -> int:
    if not text.isdecimal():
        raise UndeliverableError(f"{PLATFORM}:{text} is not a Discord id.")
    return int(text)
