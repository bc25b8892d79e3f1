"""Definitions of the agents, tasks and tools that `CrewRunner` passes to CrewAI."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any

from anthropic.types import ContentBlockParam
from pydantic import BaseModel

from crew.llm.prompts import Prompt

type MessageContent = str | list[ContentBlockParam]


@dataclass(frozen=True)
class AgentTool:
    name: str
    description: str
    schema: dict[str, Any]
    run: Callable[[dict[str, Any]], Awaitable[Any]]
    """Takes the unvalidated arguments. Returns text for the model, or raises `ToolError`."""
    final: bool = False
    """Its return value completes the task and is the task's result."""


@dataclass(frozen=True)
class AgentSpec:
    role: str
    goal: str
    prompt: Prompt
    model: str
    tools: Sequence[AgentTool] = ()


@dataclass(frozen=True)
class TaskSpec:
    agent: AgentSpec
    description: str
    expected_output: str
    build_message: Callable[[str], Awaitable[MessageContent | None]]
    """Called when the task starts, with CrewAI's task prompt.

    Returns the first user message, which adds the current evidence and the request, or None to
    skip the task.
    """
    output_type: type[BaseModel] | None = None
    """If set, the result is a structured output of this type, and the agent has no tools."""
    check_output: Callable[[Any], None] | None = None
    is_concurrent: bool = False
    """It runs at the same time as adjacent concurrent tasks, without their outputs."""
    on_result: Callable[[Any], None] | None = None
    """Receives the result as soon as it exists, even if another task then fails."""
