"""Telegram's send limits, which responses do not report until they are exceeded.

Each limiter allows a burst and then a steady rate. Their sum stays within the limit.
"""

from functools import lru_cache

from aiolimiter import AsyncLimiter


def _create_chat_limiter(chat: int) -> AsyncLimiter:
    """One message per second in a private chat; 20 per minute in a group (negative id)."""
    return AsyncLimiter(3, 3) if chat > 0 else AsyncLimiter(5, 20)


class SendRateLimiter:
    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._global_limiter = AsyncLimiter(3, 0.12)  # 30 per second, less a margin for jitter.
        self._get_chat_limiter = lru_cache(maxsize=4096)(_create_chat_limiter)

    async def wait_for_capacity(self, chat: int) -> None:
        if self._enabled:
            await self._get_chat_limiter(chat).acquire()
            await self._global_limiter.acquire()

    def has_spare_capacity(self, chat: int) -> bool:
        """Return whether there is capacity for two sends: a progress update and the answer."""
        return not self._enabled or (
            self._get_chat_limiter(chat).has_capacity(2) and self._global_limiter.has_capacity(2)
        )
