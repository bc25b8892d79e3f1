"""The rate limits that discord.py does not apply, added through its `http_trace` option."""

import time
from http import HTTPStatus

import aiohttp
from aiolimiter import AsyncLimiter

from adapters.core.errors import RetryLaterError


class RequestRateLimiter:
    """Applies the global limit, which has no response header. discord.py applies per-route limits.

    It also raises `RetryLaterError` on HTTP 429 and 5xx, before discord.py would repeat the
    request: an interaction follow-up has no nonce, so a repeat could post it twice.
    """

    def __init__(self, requests_per_second: int) -> None:
        # A burst of 20% plus a rate of 80% stays within the limit in every one-second window.
        self._global_limiter = (
            AsyncLimiter(max(requests_per_second / 5, 1), 0.25) if requests_per_second else None
        )
        # discord.py reopens a closed gateway socket without delay. Allow 5, then one every 5 s.
        self._gateway_limiter = AsyncLimiter(5, 25)
        self._blocked_until = 0.0
        self.trace_config = aiohttp.TraceConfig()
        self.trace_config.on_request_start.append(self._handle_request_start)
        self.trace_config.on_request_end.append(self._handle_request_end)

    async def _handle_request_start(
        self, _: object, __: object, request: aiohttp.TraceRequestStartParams
    ) -> None:
        if aiohttp.hdrs.UPGRADE in request.headers:
            await self._gateway_limiter.acquire()
            return
        if {"interactions", "webhooks"} & set(request.url.parts):  # Exempt from the global limit.
            return
        if (delay_seconds := self._blocked_until - time.monotonic()) > 0:
            raise RetryLaterError("Discord's global rate limit is exceeded.", delay_seconds)
        if self._global_limiter:
            await self._global_limiter.acquire()

    async def _handle_request_end(
        self, _: object, __: object, request: aiohttp.TraceRequestEndParams
    ) -> None:
        status, headers = request.response.status, request.response.headers
        if status != HTTPStatus.TOO_MANY_REQUESTS and status < HTTPStatus.INTERNAL_SERVER_ERROR:
            return
        if aiohttp.hdrs.UPGRADE in request.headers:  # discord.py retries, and resumes the session.
            return
        request.response.release()
        if status != HTTPStatus.TOO_MANY_REQUESTS:
            raise RetryLaterError(f"Discord returned HTTP {status}.")
        delay_seconds = float(headers.get("Retry-After", 5))
        # A 429 without `Via` comes from Discord's firewall, which blocks the whole IP address.
        if "X-RateLimit-Global" in headers or "Via" not in headers:
            self._blocked_until = time.monotonic() + delay_seconds
        raise RetryLaterError("Discord returned HTTP 429 (rate limited).", delay_seconds)
