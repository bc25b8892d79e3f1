"""discord.py client options, login, and translation of its errors to `PlatformError`."""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from http import HTTPStatus
from typing import Any

import aiohttp
import discord

from adapters.core.errors import MisconfiguredError, RetryLaterError, UndeliverableError
from adapters.discord.rate_limiter import RequestRateLimiter
from adapters.discord.settings import DiscordSettings
from adapters.discord.workarounds import set_base_urls
from adapters.transport.proxy import get_proxy_url

INVALID_TOKEN_MESSAGE = (
    "Discord does not accept DISCORD_TOKEN. In the Developer Portal, open Bot and reset the token."  # noqa: S105
)
_REQUEST_TIMEOUT_SECONDS = 45


class DiscordRequestError(UndeliverableError):
    def __init__(self, error: discord.HTTPException) -> None:
        # Later lines can quote the request body.
        reason = error.text.partition("\n")[0][:100]
        super().__init__(f"Discord returned HTTP {error.status}, code {error.code}: {reason}")
        self.status = error.status
        self.code = error.code


@contextmanager
def translate_errors() -> Iterator[None]:
    """Raise a `PlatformError` without a cause, whose URL could contain an interaction token."""
    try:
        yield
    except discord.LoginFailure:
        raise MisconfiguredError(INVALID_TOKEN_MESSAGE) from None
    except discord.RateLimited as error:
        raise RetryLaterError("Discord's rate limit is exceeded.", error.retry_after) from None
    except discord.HTTPException as error:
        # A 401 with an error code refers to an interaction token, not the bot token.
        if error.status == HTTPStatus.UNAUTHORIZED and not error.code:
            raise MisconfiguredError(INVALID_TOKEN_MESSAGE) from None
        raise DiscordRequestError(error) from None
    except (aiohttp.ClientError, OSError, discord.GatewayNotFound) as error:
        raise RetryLaterError(f"Request to Discord failed: {type(error).__name__}.") from None


@asynccontextmanager
async def guard_request() -> AsyncIterator[None]:
    """Apply the request timeout and `translate_errors` to the block."""
    with translate_errors():
        async with asyncio.timeout(_REQUEST_TIMEOUT_SECONDS):
            yield


def build_client_options(settings: DiscordSettings) -> dict[str, Any]:
    return {
        "allowed_mentions": discord.AllowedMentions.none(),
        "proxy": get_proxy_url(settings.api_url),
        "http_trace": RequestRateLimiter(settings.requests_per_second).trace_config,
        "max_ratelimit_timeout": 30,
    }


async def log_in(client: discord.Client, settings: DiscordSettings) -> None:
    async with guard_request():
        await client.login(settings.token.get_secret_value() if settings.token else "")


@asynccontextmanager
async def open_rest_client(settings: DiscordSettings) -> AsyncIterator[discord.AutoShardedClient]:
    """Yield a logged-in client that never connects to the gateway.

    It is an `AutoShardedClient` because only that class has `fetch_session_start_limits`.
    """
    set_base_urls(settings.api_url, settings.gateway_url)
    # discord.py's DEBUG records contain tokens and message text.
    logging.getLogger("discord").setLevel(max(logging.INFO, logging.root.level))
    logging.getLogger("discord.client").addFilter(_is_unrelated_to_voice)
    async with discord.AutoShardedClient(
        intents=discord.Intents(guilds=True), **build_client_options(settings)
    ) as client:
        await log_in(client, settings)
        yield client


def has_message_content_intent(client: discord.Client) -> bool:
    flags = client.application_flags
    return flags.gateway_message_content or flags.gateway_message_content_limited


def _is_unrelated_to_voice(record: logging.LogRecord) -> bool:
    """Filter out the warnings about missing voice libraries, which Deskcrew does not use."""
    return "voice will NOT be supported" not in str(record.msg)
