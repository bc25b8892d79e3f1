"""The `Adapter` implementation for Telegram."""

import asyncio
import logging
from collections.abc import Sequence

from aiogram.methods import GetMe, SetMyCommands
from aiogram.types import BotCommand
from redis.exceptions import RedisError

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.events import Attachment, Conversation
from adapters.core.protocols import Capabilities, CheckResult, Host
from adapters.core.replies import Destination, Reply
from adapters.telegram.callback_queries import CallbackQueryResponder
from adapters.telegram.checks import check_telegram
from adapters.telegram.client import ChatMigratedError, TelegramClient
from adapters.telegram.listeners import EventListener
from adapters.telegram.methods import GetChat
from adapters.telegram.parser import PLATFORM, normalize_command_name, parse_chat
from adapters.telegram.polling import UpdatePoller
from adapters.telegram.rate_limiter import SendRateLimiter
from adapters.telegram.renderer import TelegramPart, render_reply
from adapters.telegram.sender import MessageSender
from adapters.telegram.settings import TelegramSettings
from adapters.transport.background_tasks import BackgroundTasks, run_background_tasks
from adapters.transport.download import validate_attachment_size
from adapters.transport.retry import reconnect_forever
from adapters.transport.typing_indicator import TypingIndicators

logger = logging.getLogger(__name__)

_TYPING_INDICATOR_TTL_SECONDS = 5


class TelegramAdapter:
    platform = PLATFORM
    capabilities = Capabilities(command_prefix="/", own_threads=False)

    _client: TelegramClient
    _sender: MessageSender
    _typing_indicators: TypingIndicators

    def __init__(self, settings: TelegramSettings, *, idle_timeout_seconds: int = 30) -> None:
        self._settings = settings
        self._idle_timeout_seconds = idle_timeout_seconds
        self._rate_limiter = SendRateLimiter(settings.pace_sends)

    async def run(self, host: Host) -> None:
        listener: EventListener | None = None

        async def poll_until_failure() -> None:
            nonlocal listener
            try:
                listener = listener or await self._initialize_session(host, tasks)
                await self._poll_updates(host, listener)
            except RetryLaterError as error:
                host.report_connection_state(False)
                logger.warning("%s Polling again.", error)
                await asyncio.sleep(error.delay or 0)
            except (OSError, RedisError) as error:
                logger.warning("An update was not stored: %s. Polling again.", type(error).__name__)

        async with TelegramClient(self._settings) as self._client, run_background_tasks() as tasks:
            await reconnect_forever(
                poll_until_failure,
                min_delay_seconds=0.25,
                max_delay_seconds=15,
                # Longer than one long poll, whose completion shows that no other process polls.
                stable_seconds=self._idle_timeout_seconds,
            )

    def render_reply(self, reply: Reply) -> Sequence[TelegramPart]:
        return render_reply(reply)

    async def post_message(
        self, to: Destination, part: TelegramPart, key: str, *, maybe_sent: bool
    ) -> str:
        """Telegram has no idempotency key or history API, so `maybe_sent` cannot be checked."""
        self._typing_indicators.stop_indicator(to.conversation)
        return await self._sender.post_message(to, part)

    async def update_message(
        self, to: Destination, handle: str, part: TelegramPart, *, transient: bool
    ) -> str:
        return await self._sender.update_message(to, handle, part, transient=transient)

    async def delete_message(self, to: Destination, handle: str) -> None:
        await self._sender.delete_message(handle)

    async def set_typing_indicator(self, to: Destination, is_typing: bool) -> None:
        if not is_typing:
            self._typing_indicators.stop_indicator(to.conversation)
        elif not to.only_for:
            await self._typing_indicators.start_indicator(to.conversation)

    async def download_attachment(self, attachment: Attachment) -> bytes:
        validate_attachment_size(attachment.size)
        return await self._client.download_file(attachment.handle)

    async def describe_chat(self, chat: str) -> Conversation:
        try:
            return parse_chat(await self._client.call_method(GetChat(chat_id=chat)))
        except ChatMigratedError as migration:
            await self._sender.migrate_chat(int(chat), migration.new_chat)
            return await self.describe_chat(str(migration.new_chat))

    async def get_display_name(self, unqualified_id: str) -> str | None:
        """Telegram returns a user's name only after the user has messaged the bot."""
        chat = await self._client.call_method(GetChat(chat_id=unqualified_id))
        return chat.title or f"{chat.first_name} {chat.last_name}".strip()

    async def check_configuration(self, chats: Sequence[str]) -> Sequence[CheckResult]:
        return await check_telegram(self._settings, chats)

    async def _initialize_session(self, host: Host, tasks: BackgroundTasks) -> EventListener:
        bot_user = await self._client.call_method(GetMe())
        callback_responder = CallbackQueryResponder(self._client, tasks)
        self._sender = MessageSender(
            self._client, host, self._rate_limiter, callback_responder, bot_user.username or ""
        )
        self._typing_indicators = TypingIndicators(
            self._sender.send_typing_indicator, _TYPING_INDICATOR_TTL_SECONDS - 1, tasks
        )
        menu = [
            BotCommand(
                command=normalize_command_name(command.name), description=command.summary[:256]
            )
            for command in host.commands
        ]
        try:
            await self._client.call_method(SetMyCommands(commands=menu))
        except (RetryLaterError, UndeliverableError) as error:
            logger.warning("setMyCommands failed; commands still work. %s", error)
        return EventListener(host, bot_user, self._sender, callback_responder, tasks)

    async def _poll_updates(self, host: Host, listener: EventListener) -> None:
        poller = UpdatePoller(self._client, listener.handle_updates, self._idle_timeout_seconds)
        await poller.poll_updates(wait=False)
        host.report_connection_state(True)
        while True:
            await poller.poll_updates(wait=True)
