"""Notifies HTTP requests of transcript changes, through one shared Redis subscription."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.web.transcript_store import CHANGES_CHANNEL


class ChangeSubscription:
    def __init__(self) -> None:
        self._chats: set[str] = set()
        self._changed_event = asyncio.Event()

    def notify_change(self, *chats: str) -> None:
        self._chats.update(chats)
        self._changed_event.set()

    async def wait_for_changes(self, timeout_seconds: float) -> set[str]:
        """Return the chats that changed since the last call, or an empty set on timeout."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout_seconds):
                await self._changed_event.wait()
        self._changed_event.clear()
        chats, self._chats = self._chats, set()
        return chats


class ChangeNotifier:
    def __init__(self, redis: Redis) -> None:
        self.closed = False
        """The server is stopping, so subscribers must return."""
        self._redis = redis
        self._subscriptions: dict[str, set[ChangeSubscription]] = {}

    @contextmanager
    def subscribe_to_changes(self, *topics: str) -> Iterator[ChangeSubscription]:
        """Each of `topics` is a chat, or a user id for all of that user's conversations."""
        subscription = ChangeSubscription()
        for topic in topics:
            self._subscriptions.setdefault(topic, set()).add(subscription)
        try:
            yield subscription
        finally:
            for topic in topics:
                self._subscriptions[topic].discard(subscription)
                if not self._subscriptions[topic]:
                    del self._subscriptions[topic]

    def count_subscribers(self, topic: str) -> int:
        return len(self._subscriptions.get(topic, ()))

    async def relay_changes(self) -> None:
        """Run until cancelled. Changes during a Redis outage are lost, so subscribers poll too."""
        while True:
            with suppress(RedisError):
                async with self._redis.pubsub(ignore_subscribe_messages=True) as pubsub:
                    await pubsub.subscribe(CHANGES_CHANNEL)
                    while True:
                        if change := await pubsub.get_message(timeout=1):
                            self._notify_subscribers(*change["data"].split())
            await asyncio.sleep(0.5)

    def close(self) -> None:
        self.closed = True
        for subscriptions in self._subscriptions.values():
            for subscription in subscriptions:
                subscription.notify_change()

    def _notify_subscribers(self, chat: str, owner: str = "") -> None:
        for subscription in (
            *self._subscriptions.get(chat, ()),
            *self._subscriptions.get(owner, ()),
        ):
            subscription.notify_change(chat)
