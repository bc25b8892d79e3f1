"""A tool that sends a request to a remote agent over the A2A protocol."""

import asyncio
import json
import uuid

import httpx
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.helpers import get_data_parts, get_text_parts, new_text_message
from a2a.types import GetTaskRequest, Message, Part, Role, SendMessageRequest, Task, TaskState
from pydantic import BaseModel, Field

from crew.tools.credentials import Credentials
from crew.tools.settings import AgentSettings
from crew.tools.tool import OutcomeUnknownError, Tool, ToolContext, ToolError, ToolUnavailableError

_POLL_INTERVAL_SECONDS = 0.25
_IN_PROGRESS_STATES = (TaskState.TASK_STATE_SUBMITTED, TaskState.TASK_STATE_WORKING)


class AgentRequest(BaseModel, frozen=True, extra="forbid"):
    message: str = Field(
        min_length=1, max_length=20_000, description="The whole request, in plain words."
    )


def build_a2a_tool(name: str, settings: AgentSettings) -> Tool:
    credentials = Credentials(settings, f"a2a.{name}")

    async def call_agent(request: AgentRequest, context: ToolContext) -> str:
        message = new_text_message(request.message, role=Role.ROLE_USER)
        # The protocol lets an agent recognise a repeated message by its id.
        identity = f"{context.idempotency_key}\n{request.message}"
        message.message_id = str(uuid.uuid5(uuid.NAMESPACE_OID, identity))
        message.metadata.update(context.metadata)
        async with httpx.AsyncClient(
            headers=credentials.headers, timeout=settings.timeout_seconds
        ) as http_client:
            result = await _send_and_await_result(
                name, await _create_client(name, settings, http_client), message
            )
        if isinstance(result, Message):
            return credentials.redact_secrets(_extract_text(list(result.parts)))
        state = result.status.state
        if state == TaskState.TASK_STATE_REJECTED:
            raise ToolError(f"The agent `{name}` declined the request.")
        needs_input = settings.read_only and state == TaskState.TASK_STATE_INPUT_REQUIRED
        if state != TaskState.TASK_STATE_COMPLETED and not needs_input:
            label = TaskState.Name(state).removeprefix("TASK_STATE_").replace("_", " ").lower()
            error_type = ToolError if settings.read_only else OutcomeUnknownError
            raise error_type(f"The agent `{name}` did not finish ({label}).")
        parts = [part for artifact in result.artifacts for part in artifact.parts]
        return credentials.redact_secrets(_extract_text([*parts, *result.status.message.parts]))

    return Tool(
        name=name,
        description=settings.description,
        arguments=AgentRequest,
        run=call_agent,
        read_only=settings.read_only,
        personal=settings.personal,
        timeout_seconds=settings.timeout_seconds,
    )


async def _create_client(
    name: str, settings: AgentSettings, http_client: httpx.AsyncClient
) -> Client:
    try:
        async with asyncio.timeout(settings.timeout_seconds / 2):
            card = await A2ACardResolver(http_client, str(settings.url)).get_agent_card()
    except Exception:
        raise ToolUnavailableError(f"The agent `{name}` could not be reached.") from None
    config = ClientConfig(
        streaming=False,
        httpx_client=http_client,
        supported_protocol_bindings=["JSONRPC", "HTTP+JSON"],
    )
    try:
        # A card may name any URL, but the request and the token go only to the configured one.
        for interface in list(card.supported_interfaces):
            if _parse_origin(interface.url) != _parse_origin(str(settings.url)):
                card.supported_interfaces.remove(interface)
        return ClientFactory(config).create(card)
    except ValueError, httpx.InvalidURL:
        raise ToolError(
            f"The card of the agent `{name}` offers no HTTP interface at its configured address."
        ) from None


def _parse_origin(url: str) -> tuple[str, str, int | None]:
    parsed = httpx.URL(url)
    return parsed.scheme, parsed.host, parsed.port


async def _send_and_await_result(name: str, client: Client, message: Message) -> Message | Task:
    try:
        *_, last_response = [
            response async for response in client.send_message(SendMessageRequest(message=message))
        ]
        if last_response.HasField("message"):
            return last_response.message
        task = last_response.task
        while task.status.state in _IN_PROGRESS_STATES:
            await asyncio.sleep(_POLL_INTERVAL_SECONDS)
            task = await client.get_task(GetTaskRequest(id=task.id))
    except Exception:
        raise OutcomeUnknownError(f"The agent `{name}` gave no result.") from None
    return task


def _extract_text(parts: list[Part]) -> str:
    data = [json.dumps(item, ensure_ascii=False) for item in get_data_parts(parts)]
    return "\n".join([*get_text_parts(parts), *data]) or "No content."
