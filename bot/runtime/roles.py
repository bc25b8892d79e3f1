"""Runs one role in this process."""

import asyncio
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress

from adapters.transport.background_tasks import run_background_tasks
from bot.config.settings import Settings
from bot.container import Container, open_container
from bot.runtime.probes import maintain_liveness_file
from bot.storage.heartbeats import Role
from bot.storage.redis_connection import get_redis_url, require_redis
from bot.storage.schema_version import ensure_schema_version
from bot.telemetry.metrics import record_span_metrics
from bot.telemetry.setup import configure_telemetry
from bot.telemetry.trace_store.exporter import create_trace_store_processor
from workers.jobs.error_handling import retry_on_redis_error

# Procfile hosts send SIGKILL 30 s after SIGTERM. Unfinished work is redelivered.
_DRAIN_TIMEOUT_SECONDS = 27
_KILL_DELAY_SECONDS = 8


async def run_role(settings: Settings, role: Role, *, supervised: bool = False) -> None:
    """Run `role` until SIGTERM, SIGINT or, if `supervised`, EOF on standard input. Then drain."""
    provider = configure_telemetry(settings, role)
    provider.add_span_processor(
        create_trace_store_processor(get_redis_url(settings.core), settings.policy.console)
    )
    loop, stop = asyncio.get_running_loop(), asyncio.Event()
    main_task = asyncio.current_task()

    def start_shutdown() -> None:
        if supervised:
            loop.remove_reader(sys.stdin)
        if main_task and not stop.is_set():
            stop.set()
            loop.call_later(_DRAIN_TIMEOUT_SECONDS, main_task.cancel)
            # A hung thread cannot be cancelled, and the supervisor may be gone.
            signal.alarm(_DRAIN_TIMEOUT_SECONDS + _KILL_DELAY_SECONDS)

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(signal_number, start_shutdown)
    if supervised:
        loop.add_reader(sys.stdin, start_shutdown)
    with suppress(asyncio.CancelledError):
        async with (
            run_background_tasks(maintain_liveness_file(settings.core, role)),
            open_container(settings, tools=role != "indexing") as container,
            record_span_metrics(provider, container.redis),
        ):
            if not supervised:
                await require_redis(container.redis, settings.core)
            # The supervisor has verified the URL, so an error here means that Redis is restarting.
            await retry_on_redis_error(lambda: ensure_schema_version(container.redis))
            await _import_role_entry_point(role)(container, stop)


def _import_role_entry_point(role: Role) -> Callable[[Container, asyncio.Event], Awaitable[None]]:
    if role == "gateway":
        from bot.runtime.gateway_role import run_gateway

        return run_gateway
    if role == "desk":
        from bot.runtime.desk_role import run_desk

        return run_desk
    from bot.runtime.worker_roles import run_action_worker, run_indexing_worker

    return run_action_worker if role == "actions" else run_indexing_worker
