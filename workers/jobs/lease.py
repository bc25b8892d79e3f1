"""Runs a coroutine in at most one process at a time, under a Redis lock that is renewed."""

import asyncio
import logging
import secrets
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import LockNotOwnedError, RedisError
from tenacity import AsyncRetrying, retry_if_not_result, wait_fixed

logger = logging.getLogger(__name__)

_ACQUIRE_RETRY_SECONDS = 0.25


async def run_with_lease(
    redis: Redis,
    name: str,
    work: Callable[[], Coroutine[Any, Any, None]],
    *,
    ttl_seconds: float = 6.0,
) -> None:
    """Acquire the lease `name`, whose TTL is `ttl_seconds`, and run `work` to completion.

    If the lease is lost, cancel `work` and start again.
    """
    lease = _Lease(redis, name, ttl_seconds)
    try:
        while True:
            await AsyncRetrying(
                retry=retry_if_not_result(bool), wait=wait_fixed(_ACQUIRE_RETRY_SECONDS)
            )(lease.acquire_or_renew)
            task = asyncio.create_task(work())
            try:
                if await lease.renew_until_done(task):
                    return task.result()
                logger.warning("Lost the lease on %s", name)
            finally:
                task.cancel()
                await asyncio.gather(task, return_exceptions=True)
    finally:
        await lease.release_lock()


class _Lease:
    def __init__(self, redis: Redis, name: str, ttl_seconds: float) -> None:
        self._lock = redis.lock(
            f"deskcrew:lease:{name}", timeout=ttl_seconds, blocking=False, thread_local=False
        )
        # Set before the first `acquire`, so that the lock can be renewed if that reply is lost.
        self._token = self._lock.local.token = secrets.token_hex(8).encode()
        self._ttl_seconds = ttl_seconds
        self._renewal_interval_seconds = ttl_seconds / 6
        self._valid_until = 0.0

    async def acquire_or_renew(self) -> bool | None:
        """Return False if another process owns the lock, and None if Redis did not reply."""
        started_at, margin_seconds = time.monotonic(), 2 * self._renewal_interval_seconds
        try:
            async with asyncio.timeout(max(self._valid_until - started_at, margin_seconds)):
                try:
                    await self._lock.reacquire()
                except LockNotOwnedError:
                    if not await self._lock.acquire(token=self._token):
                        return False
        except RedisError, TimeoutError:
            return None
        # The margin stops the work before the lock expires, so that two owners never overlap.
        self._valid_until = started_at + self._ttl_seconds - margin_seconds
        return True

    async def renew_until_done(self, task: asyncio.Task[None]) -> bool:
        """Renew until `task` ends, through short Redis outages. Return False on lock loss."""
        while not (await asyncio.wait([task], timeout=self._renewal_interval_seconds))[0]:
            is_owner = await self.acquire_or_renew()
            if is_owner is False or time.monotonic() >= self._valid_until:
                return False
        return True

    async def release_lock(self) -> None:
        with suppress(RedisError):
            await self._lock.release()
