"""Maintains one Socket Mode connection, reports its state and passes its envelopes to Bolt."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from slack_bolt.async_app import AsyncApp, AsyncBoltRequest
from slack_sdk.socket_mode.aiohttp import SocketModeClient
from slack_sdk.socket_mode.async_client import AsyncBaseSocketModeClient
from slack_sdk.socket_mode.request import SocketModeRequest
from slack_sdk.socket_mode.response import SocketModeResponse

from adapters.core.errors import RetryLaterError
from adapters.slack.client import Json, SlackClient, configure_sdk_logger
from adapters.transport.retry import reconnect_forever, retry_with_backoff

_CONNECT_TIMEOUT_SECONDS = 15
_CLOSE_TIMEOUT_SECONDS = 1
_POLL_INTERVAL_SECONDS = 0.1
_MIN_RECONNECT_DELAY_SECONDS = 0.1
_MAX_RECONNECT_DELAY_SECONDS = 10
_MIN_STABLE_SECONDS = 10


class _SocketClient(SocketModeClient):
    """Auto-reconnect is off: it retries a used URL forever and only logs a revoked token."""

    def __init__(self, api: SlackClient, ping_seconds: float) -> None:
        super().__init__(
            api.app_token,
            logger=configure_sdk_logger(),
            web_client=api.client,
            auto_reconnect_enabled=False,
            ping_interval=ping_seconds,
        )
        self._api = api
        self._reconnect_lock = asyncio.Lock()

    async def issue_new_wss_url(self) -> str:
        return await self._api.request_socket_url()

    async def connect_to_new_endpoint(self, force: bool = False) -> None:
        """The SDK also calls this when Slack requests a new socket, every few hours."""
        async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS), self._reconnect_lock:
            await super().connect_to_new_endpoint(force)

    async def wait_until_disconnected(self) -> None:
        """Poll, since the SDK has no event for this. A requested reconnection does not count."""
        while True:
            async with self._reconnect_lock:
                if not await self.is_connected():
                    return
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)

    async def close(self) -> None:
        # An unresponsive peer never completes the closing handshake.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_TIMEOUT_SECONDS):
                await self.disconnect()  # type: ignore[no-untyped-call]
        await super().close()  # type: ignore[no-untyped-call]


class SocketConnection:
    def __init__(
        self,
        api: SlackClient,
        app: AsyncApp,
        ping_seconds: float,
        report_connection_state: Callable[[bool], None],
    ) -> None:
        self._api = api
        self._app = app
        self._ping_seconds = ping_seconds
        self._report_connection_state = report_connection_state

    async def maintain_connection(self) -> None:
        """Run until cancelled. Raise `MisconfiguredError` if Slack rejects the app token."""
        # Each new socket costs a rate-limited call, so repeated disconnections back off too.
        await reconnect_forever(
            partial(retry_with_backoff, self._run_session),
            min_delay_seconds=_MIN_RECONNECT_DELAY_SECONDS,
            max_delay_seconds=_MAX_RECONNECT_DELAY_SECONDS,
            stable_seconds=_MIN_STABLE_SECONDS,
        )

    async def _run_session(self) -> None:
        """Connect, and return when the socket closes or stops answering pings."""
        client = _SocketClient(self._api, self._ping_seconds)
        client.message_listeners.append(self._handle_frame)
        client.socket_mode_request_listeners.append(self._dispatch_envelope)
        try:
            await client.connect_to_new_endpoint()
            await client.wait_until_disconnected()
        except TimeoutError as error:
            raise RetryLaterError(
                f"Slack's socket did not open within {_CONNECT_TIMEOUT_SECONDS} s"
            ) from error
        finally:
            self._report_connection_state(False)
            await client.close()

    async def _handle_frame(self, _client: object, frame: Json, _raw: str | None) -> None:
        if frame.get("type") == "hello":
            self._report_connection_state(True)

    async def _dispatch_envelope(
        self, client: AsyncBaseSocketModeClient, envelope: SocketModeRequest
    ) -> None:
        """Acknowledge `envelope` only if its listener succeeded; Slack redelivers events."""
        request = AsyncBoltRequest(mode="socket_mode", body=envelope.payload)
        if (await self._app.async_dispatch(request)).status == 200:
            await client.send_socket_mode_response(SocketModeResponse(envelope.envelope_id))
