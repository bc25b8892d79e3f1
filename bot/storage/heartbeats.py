"""Heartbeats in Redis: which processes are alive, and the status of their components."""

import asyncio
import os
import socket
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.exceptions import RedisError

Role = Literal["gateway", "desk", "actions", "indexing"]
ROLES: tuple[Role, ...] = ("gateway", "desk", "actions", "indexing")
CONNECTING = "connecting"

_HEARTBEAT_INTERVAL_SECONDS = 2
_MAX_MISSED_HEARTBEATS = 5
_HEARTBEATS_KEY = "deskcrew:health:pulses"


class Heartbeat(BaseModel, frozen=True):
    role: Role
    process: str
    parent: int
    at: float
    settings: str = ""
    """A desk's `Settings.responder_digest`."""
    problems: dict[str, str | None] = {}
    """The error of each platform or dependency, or None if it is healthy."""


class HeartbeatPublisher:
    """Publishes one process's heartbeat."""

    def __init__(self, redis: Redis, role: Role, settings_digest: str = "") -> None:
        self._settings_digest = settings_digest
        self._redis = redis
        self._role = role
        self._process = f"{socket.gethostname()}:{os.getpid()}"
        self._component_errors: dict[str, str | None] = {}
        self._changed = asyncio.Event()

    def set_component_status(self, component: str, error: str | None) -> None:
        self._component_errors[component] = error
        self._changed.set()

    def remove_component(self, component: str) -> None:
        self._component_errors.pop(component, None)
        self._changed.set()

    async def publish_heartbeats(self) -> None:
        """Publish at each interval and on each status change, until cancelled."""
        field = f"{self._role}:{self._process}"
        try:
            while True:
                self._changed.clear()
                with suppress(RedisError):
                    heartbeat = Heartbeat(
                        role=self._role,
                        process=self._process,
                        parent=os.getppid(),
                        at=await _get_redis_time(self._redis),
                        settings=self._settings_digest,
                        problems=self._component_errors,
                    )
                    await self._redis.hset(_HEARTBEATS_KEY, field, heartbeat.model_dump_json())
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_INTERVAL_SECONDS):
                        await self._changed.wait()
        finally:
            with suppress(RedisError):
                await self._redis.hdel(_HEARTBEATS_KEY, field)


async def list_live_processes(redis: Redis) -> list[Heartbeat]:
    """Return the unexpired heartbeats, and delete the expired ones."""
    min_time = await _get_redis_time(redis) - _HEARTBEAT_INTERVAL_SECONDS * _MAX_MISSED_HEARTBEATS
    stored = await redis.hgetall(_HEARTBEATS_KEY)
    heartbeats = {field: Heartbeat.model_validate_json(text) for field, text in stored.items()}
    if expired_fields := [
        field for field, heartbeat in heartbeats.items() if heartbeat.at < min_time
    ]:
        await redis.hdel(_HEARTBEATS_KEY, *expired_fields)
    return [heartbeat for heartbeat in heartbeats.values() if heartbeat.at >= min_time]


async def get_component_errors(
    redis: Redis, *, supervisor_pid: int | None = None
) -> dict[str, str | None]:
    """Map each role, platform and dependency to its error, or to None if it is healthy.

    With `supervisor_pid`, use only the heartbeats of that process's children.
    """
    heartbeats = [
        heartbeat
        for heartbeat in await list_live_processes(redis)
        if supervisor_pid in (None, heartbeat.parent)
    ]
    running = {heartbeat.role for heartbeat in heartbeats}
    errors: dict[str, str | None] = {
        role: None if role in running else "not running" for role in ROLES
    }
    # The newest heartbeat wins, as when a gateway has just taken over from one that was killed.
    for heartbeat in sorted(heartbeats, key=lambda heartbeat: heartbeat.at):
        errors |= heartbeat.problems
    return errors


async def _get_redis_time(redis: Redis) -> float:
    """Return Redis's clock, which processes on different hosts share."""
    seconds, microseconds = await redis.time()
    return float(seconds + microseconds / 1e6)
