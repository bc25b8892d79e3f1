"""Sends one HTTP request and classifies each failure as "no effect" or "outcome unknown"."""

from collections.abc import Mapping
from dataclasses import dataclass

import aiohttp
from aiohttp.abc import AbstractResolver
from pydantic import JsonValue
from yarl import URL

from crew.tools.tool import OutcomeUnknownError, ToolError, ToolUnavailableError

_RETRYABLE_STATUSES = (408, 425, 429)


@dataclass(frozen=True)
class Response:
    status: int
    media_type: str
    charset: str | None
    location: str | None
    body: bytes
    complete: bool
    """False if the body exceeded `max_bytes` or the connection dropped."""

    @property
    def text(self) -> str:
        try:
            return self.body.decode(self.charset or "utf-8", errors="replace")
        except LookupError:
            return self.body.decode(errors="replace")

    def raise_for_status(self, service: str, *, read_only: bool = True) -> None:
        if 200 <= self.status < 300:
            return
        message = f"{service} answered with HTTP {self.status}."
        if self.status in _RETRYABLE_STATUSES:
            raise ToolUnavailableError(message)
        # A redirect may follow a success, and 409 may mean that an earlier attempt is in progress.
        is_ambiguous = self.status < 400 or self.status == 409
        if self.status >= 500 or (is_ambiguous and not read_only):
            raise OutcomeUnknownError(message)
        raise ToolError(message)


async def send_request(
    service: str,
    url: URL,
    *,
    method: str = "GET",
    headers: Mapping[str, str] | None = None,
    body: JsonValue = None,
    connect_timeout_seconds: float = 5,
    max_bytes: int = 2**20,
    resolver: AbstractResolver | None = None,
) -> Response:
    """Send the request without retries or redirects. Errors name `service`, never `url`."""

    async def send_without_retry(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # Raising non-aiohttp errors here keeps aiohttp from resending a GET, PUT or DELETE.
        try:
            return await send(request)
        except aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError:
            raise ToolUnavailableError(f"{service} could not be reached.") from None
        except aiohttp.ClientError:
            raise OutcomeUnknownError(f"{service} broke off without an answer.") from None

    async with (
        aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(resolver=resolver),
            timeout=aiohttp.ClientTimeout(connect=connect_timeout_seconds),
            middlewares=(send_without_retry,),
            headers={"User-Agent": "Deskcrew"},
        ) as session,
        session.request(method, url, headers=headers, json=body, allow_redirects=False) as response,
    ):
        content = bytearray()
        try:
            while len(content) <= max_bytes and (chunk := await response.content.read(2**16)):
                content += chunk
            complete = len(content) <= max_bytes
        except aiohttp.ClientError:
            complete = False
        return Response(
            status=response.status,
            media_type=response.content_type,
            charset=response.charset,
            location=response.headers.get("Location"),
            body=bytes(content[:max_bytes]),
            complete=complete,
        )
