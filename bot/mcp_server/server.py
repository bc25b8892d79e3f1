"""Serves the Model Context Protocol over standard input and output."""

import json
import logging
import os
import sys
from importlib.metadata import version
from typing import Any, TextIO

import anyio
from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from redis.exceptions import RedisError

from bot.auth.credentials import Grant
from bot.config.settings import Settings
from bot.container import Container, open_container
from bot.errors import SetupError
from bot.mcp_server.identity import authenticate_client
from bot.mcp_server.session import McpSession
from bot.mcp_server.tools import McpTool, build_tools
from bot.storage.redis_connection import require_redis
from bot.telemetry.metrics import record_span_metrics
from bot.telemetry.setup import configure_telemetry
from bot.telemetry.spans import mark_span_failed, start_span
from crew.errors import CrewSetupError
from crew.tools.tool import ToolArgumentsError, ToolError
from knowledge.errors import KnowledgeError
from knowledge.text import replace_surrogates
from workers.errors import OperationRejectedError

logger = logging.getLogger(__name__)

_INSTRUCTIONS = (
    "Use search or ask for questions about the organisation. A tool that changes something only "
    "files a request: never say that it was done until request_status says `done`."
)
_REDIS_UNAVAILABLE_MESSAGE = (
    "The service's Redis does not answer. A request may have been filed all the same."
)


async def serve_mcp(settings: Settings, credential: Grant | str) -> None:
    """Serve until the client closes standard input."""
    protocol_output = _redirect_stdout()
    provider = configure_telemetry(settings, "mcp")
    async with (
        open_container(settings) as container,
        record_span_metrics(provider, container.redis),
    ):
        if isinstance(credential, str):
            await require_redis(container.redis, settings.core)
        await authenticate_client(credential, settings.policy, container.redis)
        server = _build_server(create_session(container), credential)
        async with stdio_server(stdout=anyio.wrap_file(protocol_output)) as (
            read_stream,
            write_stream,
        ):
            await server.run(read_stream, write_stream, server.create_initialization_options())


def create_session(container: Container) -> McpSession:
    return McpSession(
        settings=container.settings,
        redis=container.redis,
        tools=container.tool_registry,
        approvals=container.case_manager.approvals,
        get_knowledge_base=lambda: container.knowledge_base,
        load_answer_function=lambda has_redis: (
            container.select_responder(has_redis=has_redis).answer_request
        ),
    )


def _redirect_stdout() -> TextIO:
    """Redirect standard output to standard error. Return the original, for the protocol."""
    protocol_output = os.fdopen(os.dup(sys.stdout.fileno()), "w", encoding="utf-8")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    return protocol_output


def _build_server(session: McpSession, credential: Grant | str) -> Server[Any]:
    async def get_available_tools() -> dict[str, McpTool]:
        user = await authenticate_client(credential, session.settings.policy, session.redis)
        return build_tools(session, user)

    async def list_tools(*_: object) -> types.ListToolsResult:
        try:
            return types.ListToolsResult(
                tools=[tool.definition for tool in (await get_available_tools()).values()]
            )
        except SetupError as error:
            raise MCPError(types.INVALID_REQUEST, str(error)) from None

    async def call_tool(_: object, request: types.CallToolRequestParams) -> types.CallToolResult:
        name = request.name
        with start_span("mcp_call", {}) as trace_id:
            try:
                if not (tool := (await get_available_tools()).get(name)):
                    raise ToolArgumentsError(f"There is no tool `{name[:64]}` that you can use.")
                return _build_tool_result(await tool.handler(request.arguments or {}))
            except (
                ToolError,
                OperationRejectedError,
                SetupError,
                CrewSetupError,
                KnowledgeError,
            ) as error:
                message = str(error)
            except RedisError:
                message = _REDIS_UNAVAILABLE_MESSAGE
            except Exception as error:
                mark_span_failed(error)
                logger.exception("A call from the MCP client failed")
                message = f"Something went wrong. Reference: {trace_id}"
        return _build_tool_result(message, is_error=True)

    server = Server(
        "deskcrew",
        version=version("deskcrew"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    # The SDK's documented opt-out from its tracing middleware, which would let the client choose
    # a call's trace id and sampling decision.
    server.middleware.clear()
    return server


def _build_tool_result(
    result: dict[str, Any] | str, *, is_error: bool = False
) -> types.CallToolResult:
    text = result if isinstance(result, str) else json.dumps(result, ensure_ascii=False)
    return types.CallToolResult(
        content=[types.TextContent(type="text", text=replace_surrogates(text))],
        structured_content=None if isinstance(result, str) else result,
        is_error=is_error,
    )
