"""The tool registry: access control, argument validation, timeouts and retries."""

import asyncio
import copy
import logging
import re
from collections import ChainMap, defaultdict
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from pydantic import BaseModel, JsonValue
from tenacity import AsyncRetrying, retry_if_exception, stop_after_attempt, wait_random_exponential

from crew.errors import CrewSetupError
from crew.request import Requester
from crew.tools.arguments import parse_arguments
from crew.tools.circuit_breaker import CircuitBreaker
from crew.tools.settings import TOOL_NAME_PATTERN, ToolsSettings
from crew.tools.tool import (
    OutcomeUnknownError,
    Tool,
    ToolArgumentsError,
    ToolContext,
    ToolError,
    ToolUnavailableError,
)

logger = logging.getLogger(__name__)


class ToolRegistry:
    def __init__(self, tools: Iterable[Tool], settings: ToolsSettings | None = None) -> None:
        self.settings = settings or ToolsSettings()
        self.connection_errors: dict[str, str] = {}
        """The error message of each unreachable MCP server, by server name."""
        self._tools: ChainMap[str, Tool] = ChainMap()
        self._breakers: defaultdict[str, CircuitBreaker] = defaultdict(
            lambda: CircuitBreaker(self.settings.breaker_failures, self.settings.breaker_seconds)
        )
        for tool in tools:
            self.register_tool(tool)

    def register_tool(self, tool: Tool) -> None:
        """Add `tool`, at any time. Raise `CrewSetupError` for an invalid or duplicate name."""
        if not re.fullmatch(TOOL_NAME_PATTERN, tool.name):
            raise CrewSetupError(f"Tool name {tool.name!r} must match {TOOL_NAME_PATTERN}.")
        if tool.name in self._tools:
            raise CrewSetupError(f"Two tools are named {tool.name}. Rename one under [tools].")
        self._tools[tool.name] = tool

    def unregister_tool(self, name: str) -> None:
        del self._tools[name]

    def copy_with_tools(self, tools: Iterable[Tool]) -> ToolRegistry:
        """Return a copy with one request's `tools`, sharing the settings and circuit breakers."""
        extended = copy.copy(self)
        extended._tools = self._tools.new_child({tool.name: tool for tool in tools})
        return extended

    @property
    def tools(self) -> list[Tool]:
        """Sorted by name, so that a prompt that lists them can be cached."""
        return sorted(self._tools.values(), key=lambda tool: tool.name)

    def list_available_tools(self, requester: Requester) -> list[Tool]:
        return [tool for tool in self.tools if self._is_permitted(tool, requester)]

    def get_tool(self, name: str) -> Tool:
        if name not in self._tools:
            raise _build_unknown_tool_error(name)
        return self._tools[name]

    def validate_arguments(
        self, name: str, arguments: Mapping[str, object], requester: Requester
    ) -> dict[str, JsonValue]:
        """Return `arguments` as the tool would receive them, converted to the declared types."""
        _, parsed = self._prepare_call(name, arguments, requester)
        values = parsed.model_dump(mode="json", by_alias=True)
        return {
            key: value for key, value in values.items() if value is not None or key in arguments
        }

    async def run_read_only_tool(
        self, name: str, arguments: Mapping[str, object], context: ToolContext
    ) -> str:
        """Run a read-only tool, with retries. Every failure raises `ToolError`."""
        tool, parsed = self._prepare_call(name, arguments, context.asker)
        if not tool.read_only:
            raise ToolArgumentsError(f"`{name}` needs a reviewer's approval before it can run.")
        breaker = self._breakers[name]
        if not breaker.try_acquire_permit():
            raise ToolUnavailableError(f"`{name}` keeps failing, so it is not being tried for now.")
        retrying = AsyncRetrying(
            retry=retry_if_exception(_is_outage),
            stop=stop_after_attempt(1 + self.settings.retries),
            wait=wait_random_exponential(multiplier=0.1, max=1),
            reraise=True,
        )
        try:
            # The timeout includes the retries, so a hung service delays a request only once.
            async with asyncio.timeout(tool.timeout_seconds):
                result: str = await retrying(_run_tool, tool, parsed, context)
        except Exception as error:
            if not _is_outage(error):
                breaker.record_success()
                raise
            breaker.record_failure()
            logger.warning("Tool %s failed with %s", name, type(error).__name__)
            raise ToolUnavailableError(_describe_outage(tool, error)) from None
        breaker.record_success()
        return result

    async def run_approved_tool(
        self, name: str, arguments: Mapping[str, object], context: ToolContext
    ) -> str:
        """Run an approved action once. Only workers call this.

        After any exception other than `ToolError`, the outcome is unknown.
        """
        tool, parsed = self._prepare_call(name, arguments, context.asker)
        async with asyncio.timeout(tool.timeout_seconds):
            return await _run_tool(tool, parsed, context)

    def _prepare_call(
        self, name: str, arguments: Mapping[str, object], requester: Requester
    ) -> tuple[Tool, BaseModel]:
        tool = self.get_tool(name)
        if self._is_permitted(tool, requester):
            return tool, parse_arguments(tool, arguments)
        if self._is_permitted(tool, requester.model_copy(update={"private": True})):
            raise ToolArgumentsError(f"`{name}` can be used only in a direct message.")
        raise _build_unknown_tool_error(name)

    def _is_permitted(self, tool: Tool, requester: Requester) -> bool:
        if tool.personal and not requester.private:
            return False
        access_lists = [
            grantees
            for pattern, grantees in self.settings.access.items()
            if fnmatchcase(tool.name, pattern)
        ]
        if not access_lists:
            return bool(requester.collections)
        # As with collections, a user's own permissions apply only in a private conversation.
        identities = {requester.chat, *(f"collection:{name}" for name in requester.collections)}
        if requester.private:
            identities.update((requester.id, *requester.groups))
        return all(identities.intersection(grantees) for grantees in access_lists)


async def _run_tool(tool: Tool, arguments: BaseModel, context: ToolContext) -> str:
    return str(await tool.run(arguments, context))


def _build_unknown_tool_error(name: str) -> ToolArgumentsError:
    """Return the same error for a forbidden and a missing tool, to prevent name enumeration."""
    return ToolArgumentsError(f"There is no tool `{name[:64]}` that you can use here.")


def _is_outage(error: BaseException) -> bool:
    """Return False for a rejection such as "no such order", which shows that the service is up."""
    is_rejection = isinstance(error, ToolError) and not isinstance(error, ToolUnavailableError)
    return isinstance(error, Exception) and not is_rejection


def _describe_outage(tool: Tool, error: Exception) -> str:
    if isinstance(error, ToolError | OutcomeUnknownError):
        return str(error)
    if isinstance(error, TimeoutError):
        return f"`{tool.name}` did not answer within {tool.timeout_seconds:g} seconds."
    return f"`{tool.name}` failed."
