"""Bot API client that translates aiogram's errors to `PlatformError`.

aiogram's exceptions can quote the request URL, which contains the token, and the response, which
contains user text. They are therefore never chained as a cause.
"""

from typing import Self

import aiohttp
from aiogram import Bot, exceptions
from aiogram.client.default import DefaultBotProperties
from aiogram.client.session.aiohttp import AiohttpSession
from aiogram.client.telegram import TelegramAPIServer
from aiogram.methods import GetFile, TelegramMethod
from aiogram.utils.token import TokenValidationError

from adapters.core.errors import MisconfiguredError, RetryLaterError, UndeliverableError
from adapters.telegram.settings import TelegramSettings
from adapters.transport.cancellation import propagate_cancellation
from adapters.transport.download import download_url
from adapters.transport.proxy import get_proxy_url

_INVALID_TOKEN_MESSAGE = (
    "Telegram does not accept TELEGRAM_TOKEN. Copy the bot's token from @BotFather."  # noqa: S105
)
WEBHOOK_CONFLICT_MESSAGE = (
    "The bot has a webhook, so Telegram does not let Deskcrew poll. Remove it with the Bot API's "
    "deleteWebhook, or set TELEGRAM_TOKEN to another bot's token."
)


class ChatMigratedError(UndeliverableError):
    def __init__(self, new_chat: int) -> None:
        super().__init__(f"The group became a supergroup, telegram:{new_chat}. List that id.")
        self.new_chat = new_chat


class _ProxySession(AiohttpSession):
    """Uses aiohttp's proxy support. aiogram's `proxy` option needs aiohttp-socks even for HTTP."""

    _http_session: aiohttp.ClientSession | None = None

    async def create_session(self) -> aiohttp.ClientSession:
        if self._http_session is None or self._http_session.closed:
            self._http_session = aiohttp.ClientSession(proxy=get_proxy_url(self.api.base))
        return self._http_session

    async def close(self) -> None:
        if self._http_session:
            await self._http_session.close()


class TelegramClient:
    def __init__(self, settings: TelegramSettings) -> None:
        token = settings.token.get_secret_value().strip() if settings.token else ""
        session = _ProxySession(api=TelegramAPIServer.from_base(settings.api_url))
        defaults = DefaultBotProperties(parse_mode="HTML")
        try:
            self._bot = Bot(token, session, defaults)
        except TokenValidationError:
            raise MisconfiguredError(_INVALID_TOKEN_MESSAGE) from None

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._bot.session.close()

    async def call_method[Result](
        self, method: TelegramMethod[Result], timeout_seconds: int = 20
    ) -> Result:
        method_name = method.__api_method__
        try:
            # A poller that ignored cancellation would conflict with the next gateway's.
            with propagate_cancellation():
                return await self._bot(method, request_timeout=timeout_seconds)
        except exceptions.TelegramRetryAfter as error:
            raise RetryLaterError(
                f"Telegram rate-limited {method_name}.", error.retry_after
            ) from None
        except exceptions.TelegramMigrateToChat as error:
            raise ChatMigratedError(error.migrate_to_chat_id) from None
        except exceptions.TelegramUnauthorizedError, exceptions.TelegramNotFound:
            raise MisconfiguredError(_INVALID_TOKEN_MESSAGE) from None
        except exceptions.TelegramConflictError as error:
            if "webhook" in error.message:
                raise MisconfiguredError(WEBHOOK_CONFLICT_MESSAGE) from None
            raise RetryLaterError("Another process is polling with TELEGRAM_TOKEN.") from None
        except exceptions.TelegramEntityTooLarge:  # A subclass of `TelegramNetworkError`.
            raise UndeliverableError(
                f"Telegram rejected {method_name}: the request is too large."
            ) from None
        except (
            exceptions.TelegramNetworkError,
            exceptions.TelegramServerError,
            exceptions.ClientDecodeError,
        ) as error:
            raise RetryLaterError(
                f"{method_name} request to TELEGRAM_API_URL failed: {type(error).__name__}."
            ) from None
        except exceptions.TelegramAPIError as error:
            # Text after a quotation mark is an excerpt of the user's message.
            reason = error.message.partition('"')[0].strip()
            raise UndeliverableError(f"Telegram rejected {method_name}: {reason}") from None

    async def download_file(self, file_id: str) -> bytes:
        file = await self.call_method(GetFile(file_id=file_id))
        if not file.file_path:
            raise UndeliverableError("Telegram returned no file_path for the file.")
        return await download_url(self._bot.session.api.file_url(self._bot.token, file.file_path))
