"""Liveness and readiness probes for the processes on this host that have no port."""

import asyncio
import socket
import time
from contextlib import suppress
from pathlib import Path

from redis.exceptions import RedisError

from bot.config.core_settings import CoreSettings
from bot.storage import heartbeats
from bot.storage.redis_connection import create_redis_client

_TOUCH_INTERVAL_SECONDS = 2
_LIVENESS_TIMEOUT_SECONDS = 30


async def maintain_liveness_file(core: CoreSettings, role: heartbeats.Role) -> None:
    """Touch the role's file until cancelled.

    Liveness does not use Redis, since a Redis outage is no reason to restart a process.
    """
    file = _get_liveness_path(core, role)
    try:
        while True:
            with suppress(OSError):
                file.parent.mkdir(exist_ok=True)
                file.touch()
            await asyncio.sleep(_TOUCH_INTERVAL_SECONDS)
    finally:
        with suppress(OSError):
            file.unlink()


def get_liveness_error(core: CoreSettings, role: heartbeats.Role) -> str | None:
    try:
        age_seconds = time.time() - _get_liveness_path(core, role).stat().st_mtime
    except OSError:
        return "not running on this host"
    return f"silent for {age_seconds:.0f} s" if age_seconds > _LIVENESS_TIMEOUT_SECONDS else None


async def get_readiness_error(core: CoreSettings, role: heartbeats.Role) -> str | None:
    try:
        async with create_redis_client(core) as redis:
            live_heartbeats = await heartbeats.list_live_processes(redis)
    except RedisError:
        return "Redis does not answer"
    host_prefix = f"{socket.gethostname()}:"
    local_heartbeats = [
        heartbeat
        for heartbeat in live_heartbeats
        if heartbeat.role == role and heartbeat.process.startswith(host_prefix)
    ]
    if not local_heartbeats:
        return "not taking work yet"
    errors = max(local_heartbeats, key=lambda heartbeat: heartbeat.at).problems
    return (
        "; ".join(f"{component}: {error}" for component, error in errors.items() if error) or None
    )


def _get_liveness_path(core: CoreSettings, role: heartbeats.Role) -> Path:
    """The name includes the host name, since containers may share the data directory."""
    return core.data_dir / "alive" / f"{role}@{socket.gethostname()}"
