"""Runs a command's coroutine with the Redis client of a running deployment."""

import asyncio
from collections.abc import Awaitable, Callable

from redis.asyncio import Redis

from bot.config.settings import Settings, load_settings
from bot.storage.redis_connection import create_redis_client, require_redis


def run_with_redis(command: Callable[[Settings, Redis], Awaitable[None]]) -> None:

    async def connect_and_run(settings: Settings) -> None:
        async with create_redis_client(settings.core) as redis:
            await require_redis(redis, settings.core)
            await command(settings, redis)

    asyncio.run(connect_and_run(load_settings()))
