"""Rewrites Redis's append-only file (AOF), which otherwise retains deleted values."""

import asyncio
import logging
from pathlib import Path

from redis.asyncio import Redis
from redis.exceptions import ResponseError

logger = logging.getLogger(__name__)

_POLL_INTERVAL_SECONDS = 0.05


class RewriteFailedError(Exception):
    """The AOF is unchanged, for example because the disk is full."""


async def rewrite_append_only_file(redis: Redis) -> None:
    """Return once the AOF holds no value that was deleted before this call.

    Logs a warning and returns if the server forbids the rewrite, as managed services do.
    """
    try:
        # A rewrite that is already running may have forked before the deletion.
        if not (await _wait_for_rewrite(redis)).get("aof_enabled"):
            return
        await redis.bgrewriteaof()
    except ResponseError as error:
        # These two replies mean that another process started a rewrite, or that the fork failed.
        if "already in progress" not in str(error) and "Can't execute" not in str(error):
            logger.warning(
                "Redis refused INFO or BGREWRITEAOF. Erased text stays in its append-only file "
                "until the server rewrites it."
            )
            return
    if (await _wait_for_rewrite(redis)).get("aof_last_bgrewrite_status") != "ok":
        raise RewriteFailedError


def delete_partial_rewrites(redis_directory: Path) -> None:
    """Delete the copies of the data that a Redis killed during a rewrite leaves behind."""
    for path in redis_directory.glob("temp-rewriteaof-*.aof"):
        path.unlink(missing_ok=True)


async def _wait_for_rewrite(redis: Redis) -> dict[str, object]:
    """Return `INFO persistence` once no rewrite is running or scheduled."""
    while True:
        info: dict[str, object] = await redis.info("persistence")
        if not (info.get("aof_rewrite_in_progress") or info.get("aof_rewrite_scheduled")):
            return info
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
