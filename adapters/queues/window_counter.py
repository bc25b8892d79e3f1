"""A fixed-window counter in Redis, for rate limits and quotas."""

from typing import NamedTuple

from redis.asyncio import Redis


class WindowUsage(NamedTuple):
    total: int
    remaining_seconds: int


async def increment_window_counter(
    redis: Redis, key: str, window_seconds: int, amount: int = 1
) -> WindowUsage:
    """Add `amount` to the counter `key`, which expires `window_seconds` after it is created."""
    async with redis.pipeline() as transaction:
        transaction.set(key, 0, nx=True, ex=window_seconds)
        transaction.incrby(key, amount)
        transaction.ttl(key)
        _, total, remaining_seconds = await transaction.execute()
    return WindowUsage(total, remaining_seconds)
