"""Rejects requests over the per-user rate, the per-chat rate or the inbox backlog limit."""

from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.queues.inbox import Inbox
from adapters.queues.window_counter import increment_window_counter
from crew.request import Requester

_WINDOW_SECONDS = 60


@dataclass(frozen=True)
class RateLimiter:
    redis: Redis
    inbox: Inbox
    user_requests_per_minute: int
    chat_requests_per_minute: int
    max_pending_events: int

    async def check_rate_limit(self, requester: Requester) -> str | None:
        """Increment the counters of `requester`. Return the rejection message if over a limit."""
        # A request that the user's limit rejects does not count against the chat's.
        for key, limit, scope in (
            (f"deskcrew:rate:person:{requester.id}", self.user_requests_per_minute, "your"),
            (f"deskcrew:rate:chat:{requester.chat}", self.chat_requests_per_minute, "this chat's"),
        ):
            if (await increment_window_counter(self.redis, key, _WINDOW_SECONDS)).total > limit:
                return f"I'm busy with {scope} other messages. Please ask again in a minute."
        if await self.inbox.count_pending_events() > self.max_pending_events:
            return "I'm too busy right now. Please ask again in a few minutes."
        return None
