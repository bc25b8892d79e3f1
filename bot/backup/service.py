"""Backs up and restores the deployment's Redis, whether or not the service is running."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path

from redis.asyncio import Redis
from redis.exceptions import RedisError

from bot.backup.archive import Backup, write_backup
from bot.backup.restore import restore_backup
from bot.backup.snapshot import take_snapshot
from bot.config.settings import Settings
from bot.errors import SetupError
from bot.runtime.launcher import run_embedded_redis
from bot.runtime.preflight import ensure_data_directory
from bot.storage.redis_connection import (
    create_redis_client,
    get_redis_url,
    is_redis_reachable,
    require_redis,
)
from knowledge.atomic_file import open_atomic
from workers.approvals.models import Approval

# One command reads or writes everything, which may take longer than the client's usual 5 s.
_SOCKET_TIMEOUT_SECONDS = 600


async def create_backup(settings: Settings) -> Backup:
    if settings.core.redis_url is None and not (settings.core.data_dir / "redis").is_dir():
        raise SetupError(
            f"There is no data in {settings.core.data_dir}. Set DESKCREW_DATA_DIR or REDIS_URL as "
            "the service has them."
        )
    async with _open_connection(settings) as redis:
        return await take_snapshot(redis)


async def restore_deployment(settings: Settings, backup: Backup) -> list[Approval]:
    if settings.core.redis_url is None:
        ensure_data_directory(settings)
    async with _open_connection(settings) as redis:
        return await restore_backup(redis, backup)


def save_backup(backup: Backup, path: Path) -> None:
    """Write `backup` to `path` atomically, with mode 0600."""
    try:
        with open_atomic(path) as file:
            write_backup(backup, file)
    except OSError as error:
        raise SetupError(f"Cannot write {path} ({error.strerror}).") from error


@asynccontextmanager
async def _open_connection(settings: Settings) -> AsyncIterator[Redis]:
    """Yield a client. If the embedded Redis is not running, run it for the block."""
    core = settings.core
    async with AsyncExitStack() as stack:
        probe_client = await stack.enter_async_context(create_redis_client(core))
        if core.redis_url is None and not await is_redis_reachable(probe_client):
            await stack.enter_async_context(run_embedded_redis(settings, probe_client))
        await require_redis(probe_client, core)
        async with Redis.from_url(
            get_redis_url(core), decode_responses=True, socket_timeout=_SOCKET_TIMEOUT_SECONDS
        ) as redis:
            try:
                yield redis
            except RedisError as error:
                # Before that colon, redis-py quotes the command, which may contain users' text.
                cause = str(error).rpartition("caused error: ")[2]
                raise SetupError(f"Redis failed: {cause}") from error
