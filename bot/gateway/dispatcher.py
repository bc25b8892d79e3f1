"""Drains one platform's outbox: in order within a chat, concurrently across chats."""

import asyncio
import logging
from collections import deque
from collections.abc import Awaitable, Callable
from functools import partial

from redis.exceptions import RedisError
from tenacity import (
    AsyncRetrying,
    RetryCallState,
    retry_if_exception_type,
    stop_after_delay,
    stop_never,
    wait_exponential_jitter,
)

from adapters.core.errors import (
    ConversationDeletedError,
    MisconfiguredError,
    PlatformError,
    RetryLaterError,
)
from adapters.core.replies import Reply
from adapters.queues.outbox import (
    DOWNLOAD_TIMEOUT_SECONDS,
    DownloadAttachment,
    Outbox,
    OutboxEntry,
    SendReply,
    SetTypingIndicator,
)
from adapters.transport.cancellation import propagate_cancellation
from bot.telemetry.spans import mark_span_failed, start_span
from workers.jobs.error_handling import retry_on_redis_error

logger = logging.getLogger(__name__)

_UNDELIVERED_MESSAGE = "I had a reply for you, but could not post it here. Reference: {reference}"


class OutboxDispatcher:
    def __init__(
        self, platform: str, outbox: Outbox, deliver_entry: Callable[[OutboxEntry], Awaitable[None]]
    ) -> None:
        self._platform = platform
        self._outbox = outbox
        self._deliver_entry = deliver_entry
        self._partitions: dict[str, deque[tuple[str, OutboxEntry]]] = {}
        self._closing = False

    async def run(self) -> None:
        """Run until cancelled or drained. Undelivered entries remain for the next lease owner.

        A Redis outage pauses delivery but cancels no send, whose result would then be unknown.
        """
        entry_id = "0"
        async with asyncio.TaskGroup() as tasks:
            while not self._closing:
                read_entries = partial(
                    self._outbox.read_entries, self._platform, entry_id, wait_ms=1000
                )
                for queued_entry in await retry_on_redis_error(read_entries):
                    entry_id, entry = queued_entry
                    partition_key = _get_partition_key(entry)
                    if partition_key not in self._partitions:
                        self._partitions[partition_key] = deque()
                        tasks.create_task(self._drain_partition(partition_key))
                    self._partitions[partition_key].append(queued_entry)

    async def stop_and_drain(self) -> None:
        """Start no further deliveries, and wait for those in flight."""
        self._closing = True
        while self._partitions:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    async def _drain_partition(self, partition_key: str) -> None:
        partition = self._partitions[partition_key]
        while partition and not self._closing:
            entry_id, entry = _pop_next_entry(partition)
            await retry_on_redis_error(partial(self._deliver_with_retry, entry, partition))
            await retry_on_redis_error(
                partial(self._outbox.acknowledge_entry, self._platform, entry_id)
            )
        del self._partitions[partition_key]

    async def _deliver_with_retry(
        self, entry: OutboxEntry, pending_entries: deque[tuple[str, OutboxEntry]]
    ) -> None:
        with start_span(
            entry.kind, {"deskcrew.platform": self._platform}, entry.trace
        ) as reference:
            try:
                async for attempt in AsyncRetrying(
                    # A late typing indicator is useless, so it is not retried.
                    retry=retry_if_exception_type(
                        ()
                        if isinstance(entry, SetTypingIndicator)
                        else (RetryLaterError, MisconfiguredError)
                    ),
                    wait=_compute_retry_delay,
                    stop=stop_after_delay(DOWNLOAD_TIMEOUT_SECONDS)
                    if isinstance(entry, DownloadAttachment)
                    else stop_never,
                    reraise=True,
                ):
                    with attempt, propagate_cancellation():
                        if not _is_superseded(entry, pending_entries):
                            await self._deliver_entry(_get_newest_version(entry, pending_entries))
            except RedisError:
                raise
            except Exception as error:
                if isinstance(entry, SetTypingIndicator):
                    logger.debug(
                        "Typing indicator failed on %s: %s", self._platform, type(error).__name__
                    )
                    return
                is_deleted = isinstance(error, ConversationDeletedError)
                if isinstance(entry, SendReply):
                    await self._outbox.record_refusal(entry.key, permanent=is_deleted)
                if is_deleted:
                    return
                mark_span_failed(error)
                chat = entry.to.conversation.chat_id
                if isinstance(error, PlatformError):
                    logger.error("Could not deliver to %s: %s", chat, error)
                else:
                    logger.exception("Could not deliver to %s", chat)
                await self._send_failure_reply(entry, reference)

    async def _send_failure_reply(self, entry: OutboxEntry, reference: str) -> None:
        """The platform may reject a reply's content and still accept a plain error message."""
        if isinstance(entry, SendReply) and entry.is_reply and not entry.transient:
            reply = Reply(markdown=_UNDELIVERED_MESSAGE.format(reference=reference))
            await self._outbox.enqueue_entries(
                SendReply(to=entry.to, key=f"undelivered:{entry.key}", reply=reply)
            )


def _get_partition_key(entry: OutboxEntry) -> str:
    """Typing indicators and downloads do not queue behind a chat's rate-limited replies."""
    if isinstance(entry, DownloadAttachment):
        return entry.result_key
    conversation = entry.to.conversation
    if isinstance(entry, SetTypingIndicator):
        return f"working:{conversation.chat}:{conversation.thread}"
    return f"send:{conversation.chat}"


def _pop_next_entry(partition: deque[tuple[str, OutboxEntry]]) -> tuple[str, OutboxEntry]:
    """Pop the oldest entry without `gives_way`, or an earlier entry of the same thread."""
    normal_priority = (
        entry for _, entry in partition if not (isinstance(entry, SendReply) and entry.gives_way)
    )
    next_entry = next(normal_priority, partition[0][1])
    thread = next_entry.to.conversation.thread
    index = next(
        index
        for index, (_, entry) in enumerate(partition)
        if entry is next_entry or (thread and entry.to.conversation.thread == thread)
    )
    queued_entry = partition[index]
    del partition[index]
    return queued_entry


def _is_superseded(entry: OutboxEntry, pending_entries: deque[tuple[str, OutboxEntry]]) -> bool:
    """Return whether `entry` is a progress update whose successor is already queued."""
    if not (isinstance(entry, SendReply) and entry.transient):
        return False
    return any(
        isinstance(other, SendReply) and other.key == entry.key for _, other in pending_entries
    )


def _get_newest_version(
    entry: OutboxEntry, pending_entries: deque[tuple[str, OutboxEntry]]
) -> OutboxEntry:
    """Return the newest queued version of `entry`, which shortens a backlog of card edits."""
    if not isinstance(entry, SendReply):
        return entry
    successors = (
        other
        for _, other in pending_entries
        if isinstance(other, SendReply) and other.key == entry.key and other.to == entry.to
    )
    return max((entry, *successors), key=lambda send: send.version)


def _compute_retry_delay(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, MisconfiguredError):
        logger.error("Delivery is paused until the configuration is fixed: %s", error)
        return 60
    if isinstance(error, RetryLaterError) and error.delay is not None:
        return error.delay
    return wait_exponential_jitter(multiplier=0.25, max=15, jitter=0.25)(state)
