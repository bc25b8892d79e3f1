"""Builds the tool registry from the settings, importing only the tool types in use."""

import asyncio
import fnmatch
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib.util import find_spec
from pathlib import Path

from crew.errors import CrewSetupError
from crew.tools.builtin.mail import build_email_tool
from crew.tools.credentials import read_secret
from crew.tools.hospital import build_hospital_tools
from crew.tools.registry import ToolRegistry
from crew.tools.remote.plugins import load_python_tools
from crew.tools.settings import SmtpSettings, ToolsSettings
from crew.tools.tool import Tool

_STARTUP_TIMEOUT_SECONDS = 15
# Built in, but not in every process's registry.
_OPTIONAL_BUILTIN_NAMES = (
    "create_ticket", "calculate", "convert_time", "weather", "analyse_table", "fetch_page",
    "look_up_appointment", "stage_refill",
)  # fmt: skip


@asynccontextmanager
async def open_tool_registry(
    settings: ToolsSettings,
    smtp: SmtpSettings,
    data_dir: Path,
    *,
    extra: Iterable[Tool] = (),
    sample: bool = False,
) -> AsyncIterator[ToolRegistry]:
    """Yield the registry, or raise `CrewSetupError` for invalid `settings`.

    An unreachable MCP server is not an error: its tools are registered when it connects.
    """
    sample_tools = build_hospital_tools(data_dir) if sample else []
    tools = [
        build_email_tool(smtp, data_dir),
        *extra,
        *sample_tools,
        *_build_operator_tools(settings),
    ]
    registry = ToolRegistry(tools, settings)
    if settings.weather.enabled and settings.weather.api_key_env:
        # A missing key must fail at startup, not at the first question.
        read_secret(settings.weather.api_key_env, "weather")
    async with AsyncExitStack() as stack:
        if settings.mcp:
            await _connect_servers(registry, stack)
        _check_access_lists(registry)
        yield registry


def _build_operator_tools(settings: ToolsSettings) -> Iterator[Tool]:
    if settings.http:
        from crew.tools.remote.http import build_http_tool

        yield from (
            build_http_tool(name, tool_settings) for name, tool_settings in settings.http.items()
        )
    if settings.a2a:
        if not find_spec("a2a"):
            raise CrewSetupError("[tools.a2a] needs Deskcrew's `a2a` extra. Install it.")
        # The SDK's own spans record exception messages, which can contain request text.
        os.environ.setdefault("OTEL_INSTRUMENTATION_A2A_SDK_ENABLED", "false")
        from crew.tools.remote.a2a import build_a2a_tool

        yield from (
            build_a2a_tool(name, tool_settings) for name, tool_settings in settings.a2a.items()
        )
    for reference in settings.python:
        yield from load_python_tools(reference)


async def _connect_servers(registry: ToolRegistry, stack: AsyncExitStack) -> None:
    from crew.tools.remote.mcp import McpClient

    servers = [
        McpClient(name, server_settings, registry)
        for name, server_settings in registry.settings.mcp.items()
    ]
    attempts = [server.wait_for_next_attempt() for server in servers]
    for server in servers:
        await stack.enter_async_context(server.maintain_connection())
    with suppress(TimeoutError):
        async with asyncio.timeout(_STARTUP_TIMEOUT_SECONDS):
            await asyncio.gather(*attempts)


def _check_access_lists(registry: ToolRegistry) -> None:
    """Reject a pattern that matches no tool: a typo would leave the intended tool open."""
    names = [*(tool.name for tool in registry.tools), *_OPTIONAL_BUILTIN_NAMES]
    # A server that is down may have any tool that starts with its name.
    pending_prefixes = tuple(f"{server}_" for server in registry.connection_errors)
    for pattern in registry.settings.access:
        literal_prefix, wildcard, _ = pattern.partition("*")
        is_pending = any(
            literal_prefix.startswith(prefix) or (wildcard and prefix.startswith(literal_prefix))
            for prefix in pending_prefixes
        )
        if not is_pending and not fnmatch.filter(names, pattern):
            known = ", ".join(sorted(set(names)))
            raise CrewSetupError(f"[tools.access] names {pattern}, which is not in: {known}.")
