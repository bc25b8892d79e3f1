"""Renews the typing indicator on platforms where it expires after a few seconds."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress

from adapters.core.errors import PlatformError
from adapters.core.events import Conversation
from adapters.transport.background_tasks import BackgroundTasks

# Exceeds a request's deadline; applies if `stop_indicator` is never called.
_MAX_DURATION_SECONDS = 60


class TypingIndicators:
    def __init__(
        self,
        send_indicator: Callable[[Conversation], Awaitable[None]],
        interval_seconds: float,
        background: BackgroundTasks,
    ) -> None:
        self._send_indicator = send_indicator
        self._interval_seconds = interval_seconds
        self._stop_events: dict[Conversation, asyncio.Event] = {}
        self._background = background

    async def start_indicator(self, conversation: Conversation) -> None:
        """Send the indicator now, and every `interval_seconds` until `stop_indicator`."""
        self.stop_indicator(conversation)
        stop_event = self._stop_events[conversation] = asyncio.Event()
        self._background.start_task(self._renew_indicator(conversation, stop_event))
        await self._send_indicator(conversation)

    def stop_indicator(self, conversation: Conversation) -> None:
        if stop_event := self._stop_events.pop(conversation, None):
            stop_event.set()

    async def _renew_indicator(self, conversation: Conversation, stop_event: asyncio.Event) -> None:
        with suppress(PlatformError):
            for _ in range(int(_MAX_DURATION_SECONDS / self._interval_seconds)):
                with suppress(TimeoutError):
                    async with asyncio.timeout(self._interval_seconds):
                        await stop_event.wait()
                if stop_event.is_set():
                    return
                await self._send_indicator(conversation)
        if not stop_event.is_set():
            self.stop_indicator(conversation)
