"""The `Adapter` implementation for Discord."""

import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import discord

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.events import Attachment, Conversation
from adapters.core.protocols import Capabilities, CheckResult, Host
from adapters.core.replies import Destination, Reply
from adapters.discord.backfill import HistoryBackfill
from adapters.discord.checks import check_discord
from adapters.discord.client import log_in, open_rest_client, translate_errors
from adapters.discord.commands import COMMAND_NAME, SlashCommandTree
from adapters.discord.connection import GatewayClient, create_identify_limiter
from adapters.discord.interactions import InteractionResponder, ReplyToken
from adapters.discord.listeners import EventListener
from adapters.discord.parser import PLATFORM, parse_conversation
from adapters.discord.renderer import DiscordMessage, render_reply
from adapters.discord.sender import MessageSender
from adapters.discord.settings import DiscordSettings
from adapters.transport.background_tasks import run_background_tasks
from adapters.transport.download import download_url, validate_attachment_size
from adapters.transport.retry import reconnect_forever
from adapters.transport.typing_indicator import TypingIndicators

logger = logging.getLogger(__name__)

_TYPING_INDICATOR_TTL_SECONDS = 10
_CLIENT_CLOSED_MESSAGE = "The Discord client is logging in again."


class DiscordAdapter:
    platform = PLATFORM
    capabilities = Capabilities(
        command_prefix=f"/{COMMAND_NAME} ", own_threads=True, ephemeral=True
    )

    _client: discord.Client
    _sender: MessageSender
    _typing_indicators: TypingIndicators

    def __init__(self, settings: DiscordSettings, *, idle_timeout_seconds: float = 55) -> None:
        self._settings = settings
        self._idle_timeout_seconds = idle_timeout_seconds
        self._identify_limiter = create_identify_limiter()

    async def run(self, host: Host) -> None:
        async def run_until_disconnected() -> None:
            try:
                await self._run_session(host)
            except RetryLaterError as error:
                host.report_connection_state(False)
                logger.warning("%s Logging in again.", error)

        await reconnect_forever(
            run_until_disconnected, min_delay_seconds=0.25, max_delay_seconds=30, stable_seconds=60
        )

    def render_reply(self, reply: Reply) -> Sequence[DiscordMessage]:
        return render_reply(reply)

    async def post_message(
        self, to: Destination, part: DiscordMessage, key: str, *, maybe_sent: bool
    ) -> str:
        with self._require_session():
            self._typing_indicators.stop_indicator(to.conversation)
            return await self._sender.post_message(to, part, key, maybe_sent=maybe_sent)

    async def update_message(
        self, to: Destination, handle: str, part: DiscordMessage, *, transient: bool
    ) -> str:
        with self._require_session():
            return await self._sender.update_message(to, handle, part, transient=transient)

    async def delete_message(self, to: Destination, handle: str) -> None:
        with self._require_session():
            await self._sender.delete_message(to, handle)

    async def set_typing_indicator(self, to: Destination, is_typing: bool) -> None:
        with self._require_session():
            token = ReplyToken.parse_if_unexpired(to.reply_token)
            if not is_typing:
                self._typing_indicators.stop_indicator(to.conversation)
            elif not to.only_for and not (token and token.has_placeholder):
                await self._typing_indicators.start_indicator(to.conversation)

    async def download_attachment(self, attachment: Attachment) -> bytes:
        validate_attachment_size(attachment.size)
        return await download_url(attachment.handle)

    async def describe_chat(self, chat: str) -> Conversation:
        with self._require_session():
            if not chat.isdecimal():
                raise UndeliverableError(f"{PLATFORM}:{chat} is not a Discord channel id.")
            channel = self._client.get_channel(int(chat))
            with translate_errors():
                return parse_conversation(channel or await self._client.fetch_channel(int(chat)))

    async def get_display_name(self, unqualified_id: str) -> str | None:
        with self._require_session():
            if not unqualified_id.isdecimal():
                return None
            snowflake = int(unqualified_id)
            channel = self._client.get_channel(snowflake)
            if isinstance(channel, discord.abc.GuildChannel | discord.Thread):
                return f"#{channel.name}"
            for guild in self._client.guilds:
                if role := guild.get_role(snowflake):
                    return role.name
            with translate_errors():
                return (await self._client.fetch_user(snowflake)).display_name

    async def check_configuration(self, chats: Sequence[str]) -> Sequence[CheckResult]:
        return await check_discord(self._settings, chats)

    async def _run_session(self, host: Host) -> None:
        async with (
            open_rest_client(self._settings) as rest_client,
            GatewayClient(
                self._settings, rest_client, self._identify_limiter, self._idle_timeout_seconds
            ) as client,
            run_background_tasks() as tasks,
        ):
            await log_in(client, self._settings)
            interactions = InteractionResponder(client, host)
            self._client = client
            self._sender = MessageSender(client, host, interactions)
            self._typing_indicators = TypingIndicators(
                self._sender.send_typing_indicator, _TYPING_INDICATOR_TTL_SECONDS - 2, tasks
            )
            listener = EventListener(client, host, self._sender, interactions)
            backfill = HistoryBackfill(client, host)
            tasks.start_task(backfill.run(listener.handle_message))

            @client.event
            async def on_message(message: discord.Message) -> None:
                tasks.start_task(listener.handle_message(message))
                if isinstance(message.channel, discord.DMChannel) and not message.author.bot:
                    tasks.start_task(backfill.record_direct_chat(message.channel.id))

            @client.event
            async def on_interaction(interaction: discord.Interaction) -> None:
                tasks.start_task(listener.handle_component(interaction))

            @client.event
            async def on_ready() -> None:
                backfill.mark_guilds_loaded()

            def dispatch_command(interaction: discord.Interaction, text: str) -> None:
                tasks.start_task(listener.handle_command(interaction, text))

            command_tree = SlashCommandTree(client, host.commands, dispatch_command)
            try:
                await command_tree.register_if_changed()
            except (RetryLaterError, UndeliverableError) as error:
                logger.warning("/%s was not updated; mentions still work. %s", COMMAND_NAME, error)
            await client.run_gateway(backfill.report_connection_state)

    @contextmanager
    def _require_session(self) -> Iterator[None]:
        """Raise `RetryLaterError` if the client is closed before or during the block."""
        client = self._client
        if client.is_closed():
            raise RetryLaterError(_CLIENT_CLOSED_MESSAGE)
        try:
            yield
        except RuntimeError:  # aiohttp raises it for a request on a closed session.
            if client.is_closed():
                raise RetryLaterError(_CLIENT_CLOSED_MESSAGE) from None
            raise
