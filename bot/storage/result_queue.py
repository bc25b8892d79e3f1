"""Passes results between processes through Redis lists that expire after 120 seconds."""

import time

from redis.asyncio import Redis

_RESULT_TTL_SECONDS = 120


async def push_result(redis: Redis, key: str, value: str) -> None:
    async with redis.pipeline() as transaction:
        transaction.rpush(key, value)
        transaction.expire(key, _RESULT_TTL_SECONDS)
        await transaction.execute()


async def wait_for_result(redis: Redis, key: str, timeout_seconds: float) -> str | None:
    """Pop the first element of the list `key`. Return None after `timeout_seconds`."""
    deadline = time.monotonic() + timeout_seconds
    while time.monotonic() < deadline:
        # The BLPOP timeout must stay below the client's 5-second `socket_timeout`.
        if response := await redis.blpop([key], timeout=1):
            return str(response[1])
    return None
