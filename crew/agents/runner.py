"""Builds a CrewAI `Crew` from task specifications and runs it in a worker thread.

CrewAI schedules the tasks, passes their outputs on, and runs each agent's tool loop. Model calls
and tools run on the event loop, where the request's budget and deadline apply.
"""

import asyncio
import re
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from crewai import Agent, BaseLLM, Process, Task
from crewai.agent.spreadsheet_inputs import no_spreadsheet_urls
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import BaseTool
from pydantic import BaseModel, Field

from crew.agents.crewai_setup import InMemoryCrew
from crew.agents.specs import TaskSpec
from crew.agents.task_execution import EventLoopBridge, TaskExecution
from crew.llm.budget import RequestBudget
from crew.llm.client import ModelClient

# `RequestBudget` limits the steps, so CrewAI's own limit must never be reached first.
_MAX_AGENT_ITERATIONS = 1000
# CrewAI substitutes these in a task prompt even when `kickoff` has no `inputs`.
_TEMPLATE_VARIABLE = re.compile(r"\{(input|tools|tool_names)\}")


class CrewRunner:
    """Has its own thread pool, so that crews never delay a routine question."""

    def __init__(self, client: ModelClient, max_concurrent_crews: int) -> None:
        self.client = client
        self._executor = ThreadPoolExecutor(max_concurrent_crews, thread_name_prefix="crew")
        # A routine answer may need a review, which must not wait for a thread of `_executor`.
        self._review_executor = ThreadPoolExecutor(max_concurrent_crews, "review")

    async def run_tasks(
        self, specs: Sequence[TaskSpec], budget: RequestBudget, *, is_review: bool = False
    ) -> list[Any]:
        """Run `specs` as one crew, and return each `TaskExecution.result`."""
        executor = self._review_executor if is_review else self._executor
        bridge = EventLoopBridge(budget)
        executions = [TaskExecution(spec, self.client, budget) for spec in specs]
        try:
            await asyncio.wrap_future(executor.submit(_kick_off_crew, executions, bridge))
        finally:
            await bridge.close()
            for execution in executions:
                execution.finish()
        if bridge.failure:
            raise bridge.failure
        return [execution.result for execution in executions]

    async def close(self) -> None:
        for executor in (self._executor, self._review_executor):
            await asyncio.to_thread(executor.shutdown, cancel_futures=True)


class MessagesLLM(BaseLLM):
    """A CrewAI custom LLM that calls the Messages API through `TaskExecution.call_model`."""

    call_model: Callable[[list[Any], list[str]], Any] = Field(exclude=True)

    def call(self, messages: Any, tools: Any = None, *_: Any, **__: Any) -> Any:
        reply = self.call_model(list(messages), [tool["function"]["name"] for tool in tools or ()])
        return _escape_template_variables(reply) if isinstance(reply, str) else reply

    def supports_function_calling(self) -> bool:
        return True


class _UnvalidatedArguments(BaseModel, extra="allow"):
    """Has no fields, so CrewAI neither coerces nor drops arguments. The tool validates them."""


class _CrewTool(BaseTool):
    call_tool: Callable[[dict[str, Any]], Any] = Field(exclude=True)

    def _run(self, /, **arguments: Any) -> Any:
        return self.call_tool(arguments)


def _kick_off_crew(executions: Sequence[TaskExecution], bridge: EventLoopBridge) -> None:
    agents = [_build_agent(execution, bridge) for execution in executions]
    tasks: list[Task] = []
    for execution, agent in zip(executions, agents, strict=True):
        task = Task(
            description=_escape_template_variables(execution.spec.description),
            expected_output=execution.spec.expected_output,
            agent=agent,
            context=[] if execution.spec.is_concurrent else list(tasks),
            async_execution=execution.spec.is_concurrent,
        )
        tasks.append(task)
    if tasks[-1].async_execution:
        # A crew cannot end with several async tasks. This one waits for them, and is then skipped.
        tasks.append(
            ConditionalTask(
                description="Wait for the concurrent tasks.",
                expected_output="Nothing.",
                agent=agents[-1],
                condition=lambda _: False,
            )
        )
    crew = InMemoryCrew(
        agents=list(agents), tasks=tasks, process=Process.sequential, cache=False, tracing=False
    )
    # CrewAI would download any spreadsheet URL in a description.
    with no_spreadsheet_urls():
        # Without `inputs`, other braces in descriptions and backstories are literal text.
        crew.kickoff()


def _build_agent(execution: TaskExecution, bridge: EventLoopBridge) -> Agent:
    spec = execution.spec.agent
    return Agent(
        role=f"the {spec.role}",
        goal=spec.goal,
        backstory=spec.prompt.text,
        llm=MessagesLLM(
            model=spec.model,
            provider="anthropic",
            call_model=partial(bridge.run_coroutine, execution.call_model),
        ),
        tools=[
            _CrewTool(
                name=tool.name,
                description=tool.description,
                args_schema=_UnvalidatedArguments,
                call_tool=partial(bridge.run_coroutine, execution.call_tool, tool),
            )
            for tool in spec.tools
        ],
        max_iter=_MAX_AGENT_ITERATIONS,
        cache=False,
        # Both would make unmetered model calls or write tool results to disk.
        respect_context_window=False,
        use_better_compaction=False,
    )


def _escape_template_variables(text: str) -> str:
    return _TEMPLATE_VARIABLE.sub(r"{ \1 }", text)
