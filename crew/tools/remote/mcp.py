"""The tools of one MCP server, over a connection that a background task maintains."""

import asyncio
import logging
import os
import re
from collections.abc import AsyncIterator, Awaitable, Coroutine
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

import httpx2
from jsonschema import SchemaError
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client, types
from mcp.client.streamable_http import streamable_http_client
from pydantic import RootModel, ValidationError
from tenacity import AsyncRetrying, retry_if_result, wait_exponential

from crew.errors import CrewSetupError
from crew.tools.credentials import Credentials, read_secret
from crew.tools.registry import ToolRegistry
from crew.tools.remote.schemas import ArgumentValues, build_arguments_model
from crew.tools.settings import McpServerSettings
from crew.tools.tool import OutcomeUnknownError, Tool, ToolContext, ToolError, ToolUnavailableError

logger = logging.getLogger(__name__)

_CONNECT_TIMEOUT_SECONDS = 60
_MIN_BACKOFF_SECONDS = 0.5
_MAX_BACKOFF_SECONDS = 30
_MAX_EVENT_BYTES = 16 * 2**20
_REJECTION_CODES = (types.METHOD_NOT_FOUND, types.INVALID_PARAMS)


@dataclass
class _Connection:
    session: ClientSession
    closed: asyncio.Event = field(default_factory=asyncio.Event)
    active_call_count: int = 0

    async def await_response[T](self, request: Coroutine[Any, Any, T]) -> T:
        """Await `request`, or raise `ConnectionError` when the connection closes.

        The SDK may never complete a request after its transport fails.
        """
        response, closed_task = (
            asyncio.create_task(request),
            asyncio.create_task(self.closed.wait()),
        )
        try:
            await asyncio.wait((response, closed_task), return_when=asyncio.FIRST_COMPLETED)
            if not response.done():
                raise ConnectionError
            return response.result()
        finally:
            response.cancel()
            closed_task.cancel()

    async def call_tool(
        self, tool: str, values: ArgumentValues, context: ToolContext, *, read_only: bool
    ) -> types.CallToolResult:
        """Call `tool`. Only a `read_only` call is cancelled on the server with its caller.

        Letting an action finish is safer than interrupting it.
        """
        meta = cast(types.RequestParamsMeta, context.metadata)
        response = self.await_response(self.session.call_tool(tool, values, meta=meta))
        return await (response if read_only else asyncio.shield(response))

    async def is_alive(self) -> bool:
        try:
            await self.await_response(self.session.send_ping())
        except MCPError as error:
            # The SDK gives the same code, with this message, for a bare HTTP 404.
            return error.code == types.METHOD_NOT_FOUND and error.message != "Not Found"
        except Exception:
            return False
        return True


class McpClient:
    def __init__(self, name: str, settings: McpServerSettings, registry: ToolRegistry) -> None:
        self._name = name
        self._settings = settings
        self._tool_registry = registry
        self._credentials = Credentials(settings, f"mcp.{name}")
        self._environment = {key: read_secret(key, f"mcp.{name}") for key in settings.pass_env}
        self._registered_names: list[str] = []
        self._connection: _Connection | None = None
        self._http_failure: str | None = None
        self._reconnect_requested = asyncio.Event()
        self._attempt_finished = asyncio.Event()
        registry.connection_errors[name] = "It has not answered yet."

    @asynccontextmanager
    async def maintain_connection(self) -> AsyncIterator[None]:
        # One task opens and closes the transport, as the SDK's cancel scopes require.
        task = asyncio.create_task(self._run_reconnect_loop())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def wait_for_next_attempt(self) -> Awaitable[bool]:
        """Return an awaitable that completes when the next connection attempt ends."""
        return self._attempt_finished.wait()

    async def _run_reconnect_loop(self) -> None:
        retrying = AsyncRetrying(
            retry=retry_if_result(lambda was_connected: not was_connected),
            wait=wait_exponential(multiplier=_MIN_BACKOFF_SECONDS, max=_MAX_BACKOFF_SECONDS),
            sleep=self._wait_before_reconnect,
        )
        while True:
            await retrying(self._run_connection)
            await self._wait_before_reconnect(_MIN_BACKOFF_SECONDS)

    async def _run_connection(self) -> bool:
        """Connect and wait until the connection closes. Return False if connecting failed."""
        connection = None
        try:
            async with AsyncExitStack() as stack:
                session = await self._open_session(stack)
                async with asyncio.timeout(_CONNECT_TIMEOUT_SECONDS):
                    await session.initialize()
                    self._register_tools(await _list_tools(session))
                self._connection = connection = _Connection(session)
                self._tool_registry.connection_errors.pop(self._name, None)
                self._signal_attempt_finished()
                await connection.closed.wait()
        except Exception as error:
            self._record_connection_error(error)
        finally:
            self._connection = None
            if connection:
                connection.closed.set()
        if not connection:
            self._signal_attempt_finished()
        # The transport may replace a `CancelledError` with an error of its own.
        if (task := asyncio.current_task()) and task.cancelling():
            raise asyncio.CancelledError
        return connection is not None

    async def _wait_before_reconnect(self, backoff_seconds: float) -> None:
        """Sleep for `backoff_seconds`, or until a tool call requests a connection."""
        with suppress(TimeoutError):
            async with asyncio.timeout(backoff_seconds):
                await self._reconnect_requested.wait()

    def _signal_attempt_finished(self) -> None:
        self._reconnect_requested.clear()
        self._attempt_finished.set()
        self._attempt_finished = asyncio.Event()

    def _record_connection_error(self, error: BaseException) -> None:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        message = f"It cannot be reached ({self._http_failure or type(error).__name__})."
        if isinstance(error, ValidationError):
            message = f"Its {error.title} does not follow the MCP specification."
        if self._tool_registry.connection_errors.get(self._name) != message:
            logger.warning("MCP server %s: %s", self._name, message)
        self._tool_registry.connection_errors[self._name] = message

    async def _record_http_status(self, response: httpx2.Response) -> None:
        """Record the HTTP status, which the SDK's errors omit: it distinguishes 401 from 503."""
        if response.request.method == "POST":
            self._http_failure = f"HTTP {response.status_code}" if response.is_error else None

    async def _open_session(self, stack: AsyncExitStack) -> ClientSession:
        self._http_failure = None
        if self._settings.url:
            client = await stack.enter_async_context(
                httpx2.AsyncClient(
                    headers=self._credentials.headers,
                    timeout=httpx2.Timeout(10, read=None),
                    event_hooks={"response": [self._record_http_status]},
                )
            )
            transport = streamable_http_client(
                str(self._settings.url), http_client=client, max_sse_event_size=_MAX_EVENT_BYTES
            )
            read, write = await stack.enter_async_context(transport)
        else:
            program, *arguments = self._settings.command
            server = StdioServerParameters(command=program, args=arguments, env=self._environment)
            # The server's stderr may contain tool arguments, which must not reach the log.
            null_stderr = stack.enter_context(Path(os.devnull).open("w"))  # noqa: ASYNC230, SIM115
            read, write = await stack.enter_async_context(stdio_client(server, null_stderr))
        return await stack.enter_async_context(ClientSession(read, write))

    def _register_tools(self, remote_tools: list[types.Tool]) -> None:
        while self._registered_names:
            self._tool_registry.unregister_tool(self._registered_names.pop())
        for remote_tool in remote_tools:
            if self._settings.only is None or remote_tool.name in self._settings.only:
                try:
                    self._tool_registry.register_tool(tool := self._build_tool(remote_tool))
                    self._registered_names.append(tool.name)
                except CrewSetupError, SchemaError:
                    logger.warning(
                        "MCP server %s: skipped tool %.64r: duplicate name or invalid input schema",
                        self._name,
                        remote_tool.name,
                    )

    def _build_tool(self, remote_tool: types.Tool) -> Tool:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{self._name}_{remote_tool.name}")[:64]
        # The server's own `readOnlyHint` is not trusted: only the operator waives approval.
        read_only_setting = self._settings.read_only
        read_only = (
            read_only_setting
            if isinstance(read_only_setting, bool)
            else remote_tool.name in read_only_setting
        )

        async def call_remote_tool(
            arguments: RootModel[ArgumentValues], context: ToolContext
        ) -> str:
            result = await self._call_tool(
                remote_tool.name, arguments.root, context, read_only=read_only
            )
            text = self._credentials.redact_secrets(_extract_result_text(result))
            if not result.is_error:
                return text
            # Reviewers may see the error text, and a failed tool may have had a partial effect.
            message = f"`{name}` failed" + ("." if self._settings.personal else f": {text[:300]}")
            raise ToolError(message) if read_only else OutcomeUnknownError(message)

        return Tool(
            name=name,
            description=(remote_tool.description or remote_tool.name)[:2000],
            arguments=build_arguments_model(remote_tool.input_schema),
            run=call_remote_tool,
            read_only=read_only,
            personal=self._settings.personal,
            timeout_seconds=self._settings.timeout_seconds,
        )

    async def _ensure_connection(self) -> _Connection:
        """Return a live connection.

        It pings first, so a dead server is known to have run nothing.
        """
        connection = self._connection
        try:
            async with asyncio.timeout(self._settings.timeout_seconds / 2):
                if connection:
                    if await connection.is_alive():
                        return connection
                    connection.closed.set()
                if self._connection in (None, connection):
                    self._reconnect_requested.set()
                    await self.wait_for_next_attempt()
        except TimeoutError:
            # Restart an unresponsive server, unless another call may be occupying it.
            if connection and not connection.active_call_count:
                connection.closed.set()
        if self._connection and self._connection is not connection:
            return self._connection
        raise ToolUnavailableError(f"The MCP server `{self._name}` could not be reached.")

    async def _call_tool(
        self, tool: str, values: ArgumentValues, context: ToolContext, *, read_only: bool
    ) -> types.CallToolResult:
        connection = await self._ensure_connection()
        connection.active_call_count += 1
        try:
            return await connection.call_tool(tool, values, context, read_only=read_only)
        except Exception as error:
            # A server may return these codes after acting, so they prove nothing for an action.
            if read_only and isinstance(error, MCPError) and error.code in _REJECTION_CODES:
                raise ToolError(f"The MCP server `{self._name}` refused the call.") from None
            raise OutcomeUnknownError(f"The MCP server `{self._name}` gave no result.") from None
        finally:
            connection.active_call_count -= 1


async def _list_tools(session: ClientSession) -> list[types.Tool]:
    page = await session.list_tools()
    tools = page.tools
    while page.next_cursor:
        page = await session.list_tools(
            params=types.PaginatedRequestParams(cursor=page.next_cursor)
        )
        tools += page.tools
    return tools


def _extract_result_text(result: types.CallToolResult) -> str:
    parts = []
    for block in result.content:
        content = block.resource if isinstance(block, types.EmbeddedResource) else block
        if isinstance(content, types.TextContent | types.TextResourceContents):
            parts.append(content.text)
        elif isinstance(content, types.ResourceLink):
            parts.append(f"{content.name}: {content.uri}")
        else:
            parts.append(f"[{block.type} content that cannot be shown]")
    if not parts and result.structured_content is not None:
        return RootModel[ArgumentValues](result.structured_content).model_dump_json()
    return "\n".join(parts) or "No content."
