"""The version of the stored data, which keeps an older release from damaging a newer one's."""

from redis.asyncio import Redis

from bot.errors import SetupError

SCHEMA_VERSION = 1
"""Increment it for any change to the data in Redis that the previous release could misread."""
SCHEMA_VERSION_KEY = "deskcrew:format"


async def ensure_schema_version(redis: Redis) -> None:
    """Store `SCHEMA_VERSION` if no version is set. Raise `SetupError` if another one is."""
    await redis.set(SCHEMA_VERSION_KEY, SCHEMA_VERSION, nx=True)
    require_schema_version(await redis.get(SCHEMA_VERSION_KEY), "The data in Redis")


def require_schema_version(version: object, subject: str) -> None:
    if version is not None and str(version) != str(SCHEMA_VERSION):
        raise SetupError(
            f"{subject} has format {str(version)[:20]}, and this Deskcrew reads only format "
            f"{SCHEMA_VERSION}. Nothing was changed. Upgrade Deskcrew, or restore a backup that "
            "this release made."
        )
