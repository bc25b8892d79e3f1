"""Claims events from the inbox, handles each under a lease, and acknowledges it."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from redis.exceptions import RedisError

from adapters.core.events import Event
from adapters.core.replies import Destination, Reply
from adapters.queues.inbox import ClaimedEvent, Inbox, InboxQueue
from adapters.queues.outbox import FINAL_VERSION, Outbox, SendReply, build_reply_key
from bot.telemetry.spans import mark_span_failed, start_span
from workers.jobs.error_handling import log_failure, retry_on_redis_error

logger = logging.getLogger(__name__)

# An event with more attempts than this may be what crashes the desk processes.
_MAX_ATTEMPTS = 8
_MAX_OUTAGES_PER_ATTEMPT = 2
_ROUND_SECONDS = 0.02
_FAILURE_MESSAGE = "Something went wrong on my side, and I could not finish that. Reference: `{}`"


class _SenderThrottle:
    """With fair queuing alone, a flood would use all idle capacity and slow other requests."""

    def __init__(self) -> None:
        self._served_senders: set[str] = set()
        self._round_deadline = 0.0

    async def throttle_sender(self, sender: str) -> None:
        """Sleep until the round ends if `sender` was served in it, which implies a short queue."""
        remaining_seconds = self._round_deadline - time.monotonic()
        if sender in self._served_senders or remaining_seconds <= 0:
            await asyncio.sleep(max(remaining_seconds, 0))
            self._served_senders, self._round_deadline = set(), time.monotonic() + _ROUND_SECONDS
        self._served_senders.add(sender)


class InboxConsumer:
    def __init__(
        self, inbox: Inbox, outbox: Outbox, handle_event: Callable[[Event], Awaitable[None]]
    ) -> None:
        self._inbox = inbox
        self._outbox = outbox
        self._handle_event = handle_event

    async def run(self, queue: InboxQueue, concurrency: int, stop: asyncio.Event) -> None:
        """Consume `queue` until `stop` is set and all in-flight events are finished."""
        semaphore = asyncio.Semaphore(concurrency)
        throttle = _SenderThrottle()
        async with asyncio.TaskGroup() as tasks:
            while not stop.is_set():
                await semaphore.acquire()
                try:
                    claim = await self._inbox.claim_event(queue)
                except RedisError:
                    claim = None
                    await asyncio.sleep(0.5)
                if claim is None:
                    semaphore.release()
                else:
                    task = tasks.create_task(self._process_with_lease(claim))
                    task.add_done_callback(lambda _: semaphore.release())
                    await throttle.throttle_sender(claim.event.sender.id)

    async def _process_with_lease(self, claim: ClaimedEvent) -> None:
        """Renew the lease during processing, and cancel the processing if the lease is lost."""
        task = asyncio.create_task(self._process_with_retry(claim))
        try:
            while not (await asyncio.wait([task], timeout=self._inbox.lease_seconds / 4))[0]:
                with suppress(RedisError):
                    if not await self._inbox.renew_lease(claim):
                        return
            task.result()
        except RedisError as error:
            log_failure("Handling an event (it will be retried)", error)
        finally:
            task.cancel()

    async def _process_with_retry(self, claim: ClaimedEvent) -> None:
        """Retry as soon as Redis recovers, instead of when the lease expires."""
        for _ in range(_MAX_OUTAGES_PER_ATTEMPT):
            with suppress(RedisError):
                return await self._process_event(claim)
            if not await retry_on_redis_error(lambda: self._inbox.renew_lease(claim)):
                return None
        return await self._process_event(claim)

    async def _process_event(self, claim: ClaimedEvent) -> None:
        event = claim.event
        attributes = {
            "deskcrew.person": event.sender.id,
            "deskcrew.platform": event.conversation.platform,
            "deskcrew.event": event.kind,
        }
        with start_span("request", attributes, claim.trace) as trace_id:
            try:
                if claim.attempt > _MAX_ATTEMPTS:
                    raise RuntimeError(f"The event exceeded {_MAX_ATTEMPTS} attempts")
                await self._handle_event(event)
            except RedisError:
                raise
            except Exception as error:
                mark_span_failed(error)
                logger.exception("Handling a %s event failed", event.kind)
                await self._send_failure_reply(event, trace_id)
        await self._inbox.acknowledge_event(claim)

    async def _send_failure_reply(self, event: Event, trace_id: str) -> None:
        reply = Reply(markdown=_FAILURE_MESSAGE.format(trace_id))
        destination = Destination.from_event(event)
        await self._outbox.enqueue_entries(
            SendReply(
                to=destination, key=build_reply_key(event), reply=reply, version=FINAL_VERSION
            )
        )
