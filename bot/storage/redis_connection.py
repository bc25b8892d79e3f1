"""Resolves the deployment's Redis URL and creates clients."""

from redis.asyncio import BlockingConnectionPool, Redis
from redis.exceptions import AuthenticationError, BusyLoadingError, RedisError

from bot.config.core_settings import CoreSettings
from bot.errors import SetupError
from bot.storage import embedded_redis
from workers.jobs.error_handling import retry_on_redis_error

_MAX_CONNECTIONS = 128


def get_redis_url(core: CoreSettings) -> str:
    if core.redis_url:
        return core.redis_url.get_secret_value()
    return embedded_redis.get_embedded_redis_url(core.data_dir / "redis")


def create_redis_client(core: CoreSettings) -> Redis:
    return create_redis_client_from_url(get_redis_url(core))


def create_redis_client_from_url(url: str) -> Redis:
    """Return a client that connects lazily. Callers wait when all `_MAX_CONNECTIONS` are in use."""
    try:
        pool = BlockingConnectionPool.from_url(
            url, max_connections=_MAX_CONNECTIONS, decode_responses=True
        )
    except ValueError as error:
        raise SetupError("REDIS_URL is malformed. Write it as redis://host:6379/0.") from error
    return Redis.from_pool(pool)


async def require_redis(redis: Redis, core: CoreSettings) -> None:
    try:
        await redis.ping()
    except AuthenticationError as error:
        raise SetupError("Redis refused the password in REDIS_URL. Correct it.") from error
    except BusyLoadingError:
        await retry_on_redis_error(redis.ping)
    except RedisError as error:
        raise SetupError(
            "Redis does not answer at REDIS_URL. Start it or correct the URL; without "
            "REDIS_URL, `deskcrew serve` runs a Redis of its own."
            if core.redis_url
            else "Deskcrew is not running with this data directory. Start `deskcrew serve`, or "
            "set DESKCREW_DATA_DIR or REDIS_URL as the running service has them."
        ) from error


async def is_redis_reachable(redis: Redis) -> bool:
    try:
        return bool(await redis.ping())
    except RedisError:
        return False
