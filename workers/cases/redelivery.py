"""Sends messages through the outbox, and retries them until delivery is confirmed."""

import logging
from collections.abc import Awaitable, Callable

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.queues.outbox import Outbox, SendReply
from workers.cases.store import Record, RecordStore
from workers.jobs.error_handling import log_and_suppress_errors

logger = logging.getLogger(__name__)

_FIRST_CHECK_SECONDS = 10.0
_MAX_BACKOFF_SECONDS = 3600.0
# About three days. A count, not a deadline, so that a long shutdown uses up no retries.
_MAX_RESENDS = 80

FailureHandler = Callable[[SendReply, bool], Awaitable[bool]]
"""Called at least once per undelivered message, with whether the failure is final. Returns True to
stop the retries."""


class _UnconfirmedMessage(Record, frozen=True):
    """The latest version of one message. `revision` is its retry count."""

    send: SendReply


class Redeliverer:
    def __init__(self, redis: Redis, clock: Callable[[], float]) -> None:
        self._outbox = Outbox(redis)
        self._unconfirmed = RecordStore(redis, "unconfirmed", _UnconfirmedMessage)
        self._clock = clock
        self._failure_handlers: list[FailureHandler] = []

    def add_failure_handler(self, handler: FailureHandler) -> None:
        self._failure_handlers.append(handler)

    def add_to_pipeline(self, transaction: Pipeline, send: SendReply) -> None:
        now = self._clock()
        self._outbox.add_to_pipeline(transaction, send)
        entry = _UnconfirmedMessage(
            id=send.key, created_at=now, wake_at=now + _FIRST_CHECK_SECONDS, send=send
        )
        self._unconfirmed.add_to_pipeline(transaction, None, entry)

    async def redeliver_due_messages(self) -> None:
        for key, permanent in (await self._outbox.get_refusals()).items():
            with log_and_suppress_errors(f"Reporting the refusal of {key}"):
                entry = await self._unconfirmed.get_record(key)
                if entry and (
                    await self._report_failure(entry.send, is_final=permanent) or permanent
                ):
                    await self._unconfirmed.compare_and_swap(key, entry, None)
                await self._outbox.clear_refusal(key)
        await self._unconfirmed.process_due_records(self._clock(), self._redeliver_if_unconfirmed)

    async def _report_failure(self, send: SendReply, *, is_final: bool) -> bool:
        results = [await handler(send, is_final) for handler in self._failure_handlers]
        return any(results)

    async def _redeliver_if_unconfirmed(self, key: str) -> None:
        now = self._clock()
        entry = await self._unconfirmed.get_record(key)
        if entry is None or not entry.is_due(now):
            return
        delivered_version = await self._outbox.get_delivered_version(key)
        is_delivered = delivered_version is not None and delivered_version >= entry.send.version
        if is_delivered or entry.revision >= _MAX_RESENDS:
            if not is_delivered:
                await self._report_failure(entry.send, is_final=True)
            if await self._unconfirmed.compare_and_swap(key, entry, None) and not is_delivered:
                logger.error(
                    "Dropped message %s to %s after the last retry",
                    key,
                    entry.send.to.conversation.chat_id,
                )
            return
        delay_seconds = min(_FIRST_CHECK_SECONDS * 2 ** (entry.revision + 1), _MAX_BACKOFF_SECONDS)
        rescheduled = entry.copy_with(revision=entry.revision + 1, wake_at=now + delay_seconds)
        resend = [lambda transaction: self._outbox.add_to_pipeline(transaction, entry.send)]
        if await self._unconfirmed.compare_and_swap(key, entry, rescheduled, resend):
            logger.warning("Sending %s to %s again", key, entry.send.to.conversation.chat_id)
