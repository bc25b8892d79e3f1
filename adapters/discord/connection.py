"""The gateway client: `discord.Client.connect`, plus the identify budget and state reports.

discord.py sends heartbeats, detects a silent socket and resumes sessions. It does not count
identifies, and Discord resets the token of a bot that sends more than 1,000 in a day.
"""

import asyncio
import logging
from typing import Protocol

import discord
from aiolimiter import AsyncLimiter

from adapters.core.errors import MisconfiguredError, RetryLaterError
from adapters.discord.client import (
    INVALID_TOKEN_MESSAGE,
    build_client_options,
    guard_request,
    has_message_content_intent,
)
from adapters.discord.settings import DiscordSettings

logger = logging.getLogger(__name__)

_RESERVED_IDENTIFY_COUNT = 20
_IDENTIFY_INTERVAL_SECONDS = 5
# discord.py's backoff grows to 17 minutes, and it retries the same resume URL indefinitely.
_RECONNECT_TIMEOUT_SECONDS = 90
_AUTHENTICATION_FAILED = 4004
_SHARDING_REQUIRED = 4011


class ConnectionStateCallback(Protocol):
    def __call__(self, connected: bool, *, new_session: bool = False) -> None: ...


def create_identify_limiter() -> AsyncLimiter:
    """Discord rejects an identify that follows another too soon, and still counts it."""
    return AsyncLimiter(1, _IDENTIFY_INTERVAL_SECONDS)


class GatewayClient(discord.Client):
    _report_state: ConnectionStateCallback

    def __init__(
        self,
        settings: DiscordSettings,
        rest_client: discord.AutoShardedClient,
        identify_limiter: AsyncLimiter,
        idle_timeout_seconds: float,
    ) -> None:
        intents = discord.Intents(guilds=True, guild_messages=True, dm_messages=True)
        # Requesting an intent that is not granted closes the gateway with code 4014.
        intents.message_content = has_message_content_intent(rest_client)
        super().__init__(
            intents=intents,
            heartbeat_timeout=idle_timeout_seconds,
            guild_ready_timeout=1,
            **build_client_options(settings),
        )
        self._rest_client = rest_client
        self._identify_limiter = identify_limiter
        self._has_identified = False
        self._reconnect_timeout: asyncio.Timeout | None = None

    async def run_gateway(self, report_state: ConnectionStateCallback) -> None:
        """Receive events until cancelled. Raise `RetryLaterError` if a new login is needed."""
        self._report_state = report_state
        await self._wait_for_identify_budget()
        try:
            async with asyncio.timeout(_RECONNECT_TIMEOUT_SECONDS) as self._reconnect_timeout:
                await self.connect()
        except discord.PrivilegedIntentsRequired:
            raise RetryLaterError("The Message Content intent was revoked.") from None
        except discord.ConnectionClosed as error:
            raise _translate_close_code(error.code) from None
        except TimeoutError:
            raise RetryLaterError(
                f"No connection to Discord's gateway for {_RECONNECT_TIMEOUT_SECONDS} s."
            ) from None
        except AttributeError:
            # If the first connection fails, `connect` reads the session of a socket that is None.
            if self._has_identified:
                raise
            raise RetryLaterError("Cannot connect to DISCORD_GATEWAY_URL.") from None
        finally:
            self._reconnect_timeout = None

    async def before_identify_hook(self, shard_id: int | None, *, initial: bool = False) -> None:
        if not initial:  # `run_gateway` has checked the budget for the first identify.
            limits = await self._fetch_identify_limits()
            if is_identify_budget_low(limits):
                # The socket is already open, so the long wait happens after the next login.
                raise RetryLaterError(f"{limits.remaining} Discord identifies remain today.")
        await self._identify_limiter.acquire()

    async def on_connect(self) -> None:
        self._has_identified = True
        self._set_reconnect_deadline(None)
        self._report_state(True, new_session=True)

    async def on_resumed(self) -> None:
        self._set_reconnect_deadline(None)
        self._report_state(True)

    async def on_disconnect(self) -> None:
        if self._reconnect_timeout and self._reconnect_timeout.when() is None:
            now = asyncio.get_running_loop().time()
            self._set_reconnect_deadline(now + _RECONNECT_TIMEOUT_SECONDS)
        self._report_state(False)

    def _set_reconnect_deadline(self, deadline: float | None) -> None:
        if self._reconnect_timeout and not self._reconnect_timeout.expired():
            self._reconnect_timeout.reschedule(deadline)

    async def _fetch_identify_limits(self) -> discord.SessionStartLimits:
        async with guard_request():
            return await self._rest_client.fetch_session_start_limits()

    async def _wait_for_identify_budget(self) -> None:
        """Spread the second half of the daily identifies over the time until the count resets.

        The count is Discord's, so it includes every process that uses the token.
        """
        while is_identify_budget_low(limits := await self._fetch_identify_limits()):
            usable_count = limits.remaining - _RESERVED_IDENTIFY_COUNT
            reset_seconds = limits.reset_after / 1000
            delay_seconds = (
                reset_seconds / usable_count if usable_count > 0 else max(reset_seconds, 1)
            )
            logger.warning(
                "%d Discord identifies remain today. Waiting %d s.", limits.remaining, delay_seconds
            )
            self._report_state(False)
            await asyncio.sleep(delay_seconds)
            if usable_count > 0:
                return


def is_identify_budget_low(limits: discord.SessionStartLimits) -> bool:
    return limits.remaining <= limits.total / 2


def _translate_close_code(code: int) -> MisconfiguredError | RetryLaterError:
    if code == _AUTHENTICATION_FAILED:
        return MisconfiguredError(INVALID_TOKEN_MESSAGE)
    if code == _SHARDING_REQUIRED:
        return MisconfiguredError(
            "The bot of DISCORD_TOKEN is in too many servers for one shard. Use a dedicated bot."
        )
    return RetryLaterError(f"Discord's gateway closed with code {code}.")
