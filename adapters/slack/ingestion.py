"""Resolves an event's sender and audience and enqueues it, within Slack's 3-second deadline.

If a lookup is too slow, the event is deferred: saved in the host's state, acknowledged, and
enqueued when the lookup completes, also after a restart. A slow API thus denies no member access.
"""

import asyncio
import logging
from collections.abc import Awaitable
from functools import partial
from weakref import WeakValueDictionary

from pydantic import TypeAdapter
from tenacity import AsyncRetrying, RetryCallState, retry_if_exception, wait_fixed

from adapters.core.errors import PlatformError
from adapters.core.events import Event, MessageReceived
from adapters.core.protocols import Host
from adapters.slack.membership_cache import MembershipCache
from adapters.slack.parser import ReplyToken, qualify_id, unqualify_id
from adapters.transport.background_tasks import BackgroundTasks
from adapters.transport.command_replies import get_command_id_for_reply, record_command_reply

logger = logging.getLogger(__name__)


_DEFER_AFTER_SECONDS = 1.5
_LOOKUP_TIMEOUT_SECONDS = 20
_ENQUEUE_RETRY_DELAY_SECONDS = 1
_MAX_DEFERRED_EVENTS = 1000
_DEFERRED_EVENTS_KEY = "slack:parked"
_DEFERRED_EVENTS_TTL_SECONDS = 24 * 60 * 60
_FOLLOW_UP_TTL_SECONDS = 7 * 24 * 60 * 60


class EventIngestor:
    def __init__(
        self, host: Host, membership_cache: MembershipCache, background: BackgroundTasks
    ) -> None:
        self._host = host
        self._membership_cache = membership_cache
        self._deferred_events: dict[str, Event] = {}
        self._events_adapter: TypeAdapter[list[Event]] = TypeAdapter(list[Event])
        self._save_lock = asyncio.Lock()
        self._change_count = self._saved_change_count = 0
        self._enqueue_tasks: dict[str, tuple[Event, asyncio.Task[None]]] = {}
        self._partition_locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._background = background

    async def resume_deferred_events(self) -> None:
        """Enqueue the events that were still deferred when the previous process stopped."""
        for event in self._events_adapter.validate_json(
            await self._host.get_state(_DEFERRED_EVENTS_KEY) or "[]"
        ):
            self._deferred_events[event.id] = event
            self._background.start_task(self._enqueue_in_order(event))

    async def ingest_event(self, event: Event) -> None:
        """Return when `event` is durably stored or has been filtered out."""
        task = self._get_or_start_enqueue_task(event)
        await asyncio.wait([task], timeout=_DEFER_AFTER_SECONDS)
        if task.done() or len(self._deferred_events) >= _MAX_DEFERRED_EVENTS:
            await task
        else:
            self._deferred_events[event.id] = event
            await self._save_deferred_events()

    async def register_follow_up(self, chat: str, message: str, token: ReplyToken) -> None:
        """Treat the user's first reply to `message` as addressed; a command has no thread."""
        await self._host.set_state(
            _build_follow_up_key(chat, message), token.user, _FOLLOW_UP_TTL_SECONDS
        )
        if token.command:
            await record_command_reply(self._host, f"{chat}:{message}", token.command)

    def _get_or_start_enqueue_task(self, event: Event) -> asyncio.Task[None]:
        """Share one task between the `message` and `app_mention` events of a mention."""
        duplicate, task = self._enqueue_tasks.get(event.id, (None, None))
        if task is None or task.done() or duplicate != event:
            task = self._background.start_task(self._enqueue_in_order(event))
            self._enqueue_tasks[event.id] = event, task
            task.add_done_callback(lambda _: self._enqueue_tasks.pop(event.id, None))
        return task

    async def _enqueue_in_order(self, event: Event) -> None:
        """Serialize per partition, so that no event overtakes one that waits for a lookup."""
        deadline = asyncio.get_running_loop().time() + _LOOKUP_TIMEOUT_SECONDS
        partition = (
            event.conversation.key if isinstance(event, MessageReceived) else event.sender.id
        )
        async with self._partition_locks.setdefault(partition, asyncio.Lock()):
            async for attempt in AsyncRetrying(
                # Slack redelivers an unacknowledged event, but a deferred one is acknowledged.
                retry=retry_if_exception(
                    lambda error: isinstance(error, Exception) and event.id in self._deferred_events
                ),
                wait=wait_fixed(_ENQUEUE_RETRY_DELAY_SECONDS),
                before_sleep=partial(_log_enqueue_failure, event.id),
            ):
                with attempt:
                    await self._resolve_and_enqueue(event, deadline)
                    if self._deferred_events.pop(event.id, None):
                        await self._save_deferred_events()

    async def _resolve_and_enqueue(self, event: Event, deadline: float) -> None:
        conversation, user = event.conversation, unqualify_id(event.sender.id)
        is_message = isinstance(event, MessageReceived)
        unaddressed = isinstance(event, MessageReceived) and not event.addressed
        follow_up_key = _build_follow_up_key(conversation.chat, conversation.thread)
        is_follow_up = (
            isinstance(event, MessageReceived)
            and not (event.addressed or event.to_others or conversation.thread == event.message)
            and await self._host.get_state(follow_up_key) == user
        )
        if unaddressed and not is_follow_up and not await self._host.is_following(conversation):
            return
        membership_cache = self._membership_cache
        groups = sorted(group for group in self._host.groups if group.startswith(qualify_id("S")))
        sender, audience, memberships = await asyncio.gather(
            _await_or_default(membership_cache.get_user(user), event.sender, deadline),
            _await_or_default(
                membership_cache.get_audience(conversation.chat, user if is_message else None),
                conversation.audience,
                deadline,
            ),
            _await_or_default(
                membership_cache.get_user_groups(user, groups, refresh=not is_message), (), deadline
            ),
        )
        resolved_fields: dict[str, object] = {
            "sender": sender.model_copy(update={"groups": memberships}),
            "conversation": conversation.model_copy(update={"audience": audience}),
        }
        if is_message and conversation.thread != event.message:
            parent = f"{conversation.chat}:{conversation.thread}"
            resolved_fields["under_command"] = await get_command_id_for_reply(self._host, parent)
        addressed = {"addressed": True} if is_follow_up else {}
        await self._host.enqueue_event(event.model_copy(update={**resolved_fields, **addressed}))
        if is_follow_up:  # The chat router now tracks this thread.
            await self._host.set_state(follow_up_key, "", 1)

    async def _save_deferred_events(self) -> None:
        """Coalesce writes: one write covers all changes made during the previous write."""
        self._change_count += 1
        required_count = self._change_count
        async with self._save_lock:
            if self._saved_change_count < required_count:
                included_count = self._change_count
                serialized_events = self._events_adapter.dump_json(
                    list(self._deferred_events.values())
                ).decode()
                await self._host.set_state(
                    _DEFERRED_EVENTS_KEY, serialized_events, _DEFERRED_EVENTS_TTL_SECONDS
                )
                self._saved_change_count = included_count


def _log_enqueue_failure(event_id: str, state: RetryCallState) -> None:
    error = state.outcome.exception() if state.outcome else None
    logger.warning("Could not enqueue %s: %s; retrying", event_id, type(error).__name__)


def _build_follow_up_key(chat: str, message: str | None) -> str:
    return f"slack:invited:{chat}:{message}"


async def _await_or_default[Result](
    lookup: Awaitable[Result], default: Result, deadline: float
) -> Result:
    try:
        async with asyncio.timeout_at(deadline):
            return await lookup
    except (PlatformError, TimeoutError) as error:
        logger.warning("A lookup failed; using the least privileged value: %r", error)
        return default
