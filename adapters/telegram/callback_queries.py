"""Answers callback queries. Each accepts one answer, which stops the spinner and may show text."""

import asyncio
from contextlib import suppress

from aiogram.methods import AnswerCallbackQuery

from adapters.core.errors import PlatformError
from adapters.telegram.client import TelegramClient
from adapters.transport.background_tasks import BackgroundTasks

_ANSWER_DELAY_SECONDS = 1.5


class CallbackQueryResponder:
    def __init__(self, client: TelegramClient, tasks: BackgroundTasks) -> None:
        self._client = client
        self._pending_query_ids: set[str] = set()
        self._tasks = tasks

    def schedule_answer(self, query_id: str, *, delayed: bool) -> None:
        """Answer in a background task. With `delayed`, a private reply can become the answer."""
        self._pending_query_ids.add(query_id)
        self._tasks.start_task(
            self._answer_after_delay(query_id, _ANSWER_DELAY_SECONDS if delayed else 0)
        )

    async def answer_query(self, query_id: str | None, alert: str | None = None) -> bool:
        """Answer `query_id` with `alert`. Return False if it is no longer pending."""
        if query_id is None or query_id not in self._pending_query_ids:
            return False
        self._pending_query_ids.remove(query_id)
        with suppress(PlatformError):
            return await self._client.call_method(
                AnswerCallbackQuery(callback_query_id=query_id, text=alert, show_alert=bool(alert))
            )
        return False

    async def _answer_after_delay(self, query_id: str, delay_seconds: float) -> None:
        await asyncio.sleep(delay_seconds)
        await self.answer_query(query_id)
