"""The gateway process: every platform's connection, and the web server."""

import asyncio
import logging
from collections.abc import Sequence

from adapters.transport.background_tasks import run_background_tasks
from bot.container import Container
from bot.errors import SetupError
from bot.gateway.adapter_factory import create_adapter
from bot.gateway.platform_runner import PlatformRunner
from bot.runtime.platform_runner_factory import create_platform_runner
from bot.runtime.tuning import freeze_loaded_objects
from bot.storage.heartbeats import HeartbeatPublisher
from bot.web.server import serve_console

logger = logging.getLogger(__name__)


async def run_gateway(container: Container, stop: asyncio.Event) -> None:
    settings, heartbeat_publisher = (
        container.settings,
        HeartbeatPublisher(container.redis, "gateway"),
    )
    _, *chat_runners = runners = [
        create_platform_runner(
            create_adapter(platform, settings, container.redis), container, heartbeat_publisher
        )
        for platform in ("web", *settings.platforms)
    ]
    listening = asyncio.Event()
    async with run_background_tasks(
        _publish_heartbeats_when_listening(heartbeat_publisher, listening),
        _report_startup_errors(chat_runners),
        *(runner.run() for runner in runners),
    ):
        await serve_console(container, stop, listening)
        await asyncio.gather(*(runner.drain_deliveries() for runner in runners))


async def _report_startup_errors(runners: Sequence[PlatformRunner]) -> None:
    """Log each platform that failed to start. Raise `SetupError` if all of them failed."""
    await asyncio.gather(*(runner.first_attempt_done.wait() for runner in runners))
    errors = [runner.startup_error for runner in runners if runner.startup_error]
    if errors and len(errors) == len(runners):
        raise SetupError("\n".join(errors))
    for error in errors:
        logger.error("%s", error)


async def _publish_heartbeats_when_listening(
    heartbeat_publisher: HeartbeatPublisher, listening: asyncio.Event
) -> None:
    await listening.wait()
    freeze_loaded_objects()
    await heartbeat_publisher.publish_heartbeats()
