"""Creates the adapter of a chat platform or of the web chat."""

from typing import Any

from redis.asyncio import Redis

from adapters.core.protocols import Adapter
from adapters.registry import create_chat_adapter
from adapters.web.adapter import WebAdapter
from bot.config.settings import Settings


def create_adapter(platform: str, settings: Settings, redis: Redis) -> Adapter[Any]:
    if platform == "web":
        return WebAdapter(redis)
    return create_chat_adapter(platform, settings.by_platform[platform])
