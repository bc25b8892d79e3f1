"""The event-loop side of a CrewAI task: its model calls, tool calls, span and result."""

import asyncio
import contextvars
from collections.abc import Awaitable, Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any

from anthropic.types import ToolParam, ToolUseBlock
from opentelemetry import trace

from crew.agents.specs import AgentTool, TaskSpec
from crew.agents.tool_schemas import build_argument_aliases, simplify_schema
from crew.llm.budget import RequestBudget
from crew.llm.client import ModelCall, ModelClient
from crew.llm.prompts import wrap_untrusted_text
from crew.llm.session import ModelSession
from crew.stop_causes import RequestAbortedError
from crew.tools.tool import ToolArgumentsError, ToolError

tracer = trace.get_tracer(__name__)

# As a model reply, it ends CrewAI's agent loop.
FINISHED = "Finished."
_DEADLINE_MARGIN_SECONDS = 5


class EventLoopBridge:
    """Runs coroutines on the event loop for the threads of one crew.

    A thread cannot be cancelled, but the coroutine that it waits for can. After a failure or
    `close`, every call returns `FINISHED`, so the remaining tasks end without a model call.
    """

    def __init__(self, budget: RequestBudget) -> None:
        self.failure: Exception | None = None
        self._budget = budget
        self._is_closed = False
        self._tasks: set[asyncio.Task[Any]] = set()
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()

    def run_coroutine(self, function: Callable[..., Awaitable[Any]], *arguments: Any) -> Any:
        """Blocking; call it in a crew's thread."""
        if self._is_closed:
            return FINISHED
        future = self._context.copy().run(
            asyncio.run_coroutine_threadsafe, self._capture_failure(function, arguments), self._loop
        )
        try:
            # This timeout expires only if the event loop has stopped.
            return future.result(max(self._budget.seconds_left, 0) + _DEADLINE_MARGIN_SECONDS)
        except CancelledError, TimeoutError:
            return FINISHED

    async def close(self) -> None:
        self._is_closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _capture_failure(
        self, function: Callable[..., Awaitable[Any]], arguments: tuple[Any, ...]
    ) -> Any:
        """Hide exceptions from CrewAI, which would retry some and show others to the model."""
        if self._is_closed:
            return FINISHED
        self._tasks.update(filter(None, [asyncio.current_task()]))
        try:
            return await function(*arguments)
        except Exception as error:
            self.failure, self._is_closed = self.failure or error, True
            return FINISHED


class TaskExecution:
    """The state of one task. Tasks share only the request's budget."""

    def __init__(self, spec: TaskSpec, client: ModelClient, budget: RequestBudget) -> None:
        self.spec = spec
        self.result: Any = ""
        """The agent's final text or structured output, or the return value of its final tool."""
        self._client = client
        self._budget = budget
        self._session: ModelSession | None = None
        self._span: trace.Span = trace.INVALID_SPAN
        self._is_finished = False
        self._pending_calls: tuple[ToolUseBlock, ...] = ()
        self._tool_errors: list[str] = []

    async def call_model(self, messages: list[dict[str, Any]], crewai_names: list[str]) -> Any:
        """Return the model's tool calls in CrewAI's format, or the task's output text.

        `messages` is CrewAI's transcript. `crewai_names` has CrewAI's name for each tool, in order.
        """
        if self._session is None and not self._is_finished:
            await self._start_session(messages[0]["content"], messages[1]["content"])
        if self._session is None or self._is_finished:
            return FINISHED
        tools = self.spec.agent.tools
        with trace.use_span(self._span):
            if len(crewai_names) < len(tools):
                # CrewAI withdraws the tools after too many identical calls.
                raise RequestAbortedError("no_progress")
            self._append_tool_results(self._session, messages)
            reply = await self._session.request_reply()
        self._pending_calls, self._tool_errors = reply.calls, []
        if not reply.calls:
            self._set_result(reply.text if reply.output is None else reply.output)
            # CrewAI inserts this output into the prompts of later tasks.
            return wrap_untrusted_text("note", reply.text, by=self.spec.agent.role)
        names = dict(zip((tool.name for tool in tools), crewai_names, strict=False))
        return [{"id": c.id, "name": names[c.name], "input": c.input} for c in reply.calls]

    async def call_tool(self, tool: AgentTool, arguments: dict[str, Any]) -> str:
        if self._is_finished:
            return FINISHED
        aliases = build_argument_aliases(tool.schema)
        with trace.use_span(self._span):
            try:
                result = await tool.run({aliases.get(k, k): v for k, v in arguments.items()})
            except ToolError as error:
                self._tool_errors.append(str(error))
                if isinstance(error, ToolArgumentsError):
                    self._budget.consume_correction()
                return str(error)
        if not tool.final:
            return str(result)
        self._set_result(result)
        return FINISHED

    def finish(self) -> None:
        """End the task and its span. Only the first call has an effect."""
        if not self._is_finished:
            self._is_finished = True
            self._span.end()

    def _set_result(self, result: Any) -> None:
        if not self._is_finished:
            self.result = result
            self.finish()
            if self.spec.on_result:
                self.spec.on_result(result)

    async def _start_session(self, system_prompt: str, task_prompt: str) -> None:
        agent = self.spec.agent
        content = await self.spec.build_message(task_prompt.strip())
        if content is None:
            self.finish()
            return
        self._span = tracer.start_span(
            f"invoke_agent {agent.role}",
            attributes={"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": agent.role},
        )
        call = ModelCall(
            agent.model,
            replace(agent.prompt, text=system_prompt),
            [{"role": "user", "content": content}],
            [
                ToolParam(
                    name=tool.name,
                    description=tool.description,
                    input_schema=simplify_schema(tool.schema),
                )
                for tool in agent.tools
            ],
            disable_parallel_tool_use=any(tool.final for tool in agent.tools),
            output_type=self.spec.output_type,
            check_output=self.spec.check_output,
        )
        self._session = ModelSession(self._client, self._budget, call)

    def _append_tool_results(self, session: ModelSession, messages: list[dict[str, Any]]) -> None:
        if not self._pending_calls:
            return
        tool_messages = [message for message in messages if message["role"] == "tool"]
        results = [
            (message["tool_call_id"], message["content"])
            for message in tool_messages[-len(self._pending_calls) :]
        ]
        # By prefix, because CrewAI appends a warning to a repeated result.
        errors = tuple(self._tool_errors)
        session.append_tool_results(results, [id_ for id_, t in results if t.startswith(errors)])
