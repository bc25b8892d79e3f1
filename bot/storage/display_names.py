"""Names of reviewers and of their channels, which the gateway looks up for the desk."""

from collections.abc import Sequence

from redis.asyncio import Redis

_NAMES_KEY = "deskcrew:chats:described:names"


async def save_display_name(redis: Redis, qualified_id: str, name: str) -> None:
    await redis.hset(_NAMES_KEY, qualified_id, name)


async def format_names(redis: Redis, qualified_ids: Sequence[str]) -> str:
    """List each id as `Name (id)`, or as the bare id if its name is unknown."""
    names = await redis.hmget(_NAMES_KEY, list(qualified_ids))
    return ", ".join(
        f"{name!s} ({id_})" if name else id_ for id_, name in zip(qualified_ids, names, strict=True)
    )
