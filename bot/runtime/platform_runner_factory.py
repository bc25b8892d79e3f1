"""Wires a `PlatformRunner` to its dependencies in the container."""

from functools import partial
from typing import Any

from adapters.core.protocols import Adapter
from bot.chat.commands.registry import list_command_help
from bot.container import Container
from bot.gateway.host import GatewayHost
from bot.gateway.platform_runner import PlatformRunner
from bot.storage.heartbeats import HeartbeatPublisher


def create_platform_runner(
    adapter: Adapter[Any], container: Container, heartbeat_publisher: HeartbeatPublisher
) -> PlatformRunner:
    create_host = partial(
        GatewayHost,
        adapter.platform,
        heartbeat_publisher,
        commands=list_command_help(),
        groups=container.policy.principals,
        redis=container.redis,
        inbox=container.inbox,
        chats=container.chats,
        access=container.access,
    )
    return PlatformRunner(
        adapter,
        heartbeat_publisher,
        create_host=create_host,
        redis=container.redis,
        outbox=container.outbox,
        chats=container.chats,
        review_chats=container.policy.review_chats,
        reviewers=container.policy.reviewers,
    )
