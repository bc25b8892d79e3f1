"""Executes one attempt at an approved tool and classifies its outcome."""

from dataclasses import dataclass
from typing import Literal

from opentelemetry import propagate, trace

from crew.tools.registry import ToolRegistry
from crew.tools.tool import OutcomeUnknownError, ToolContext, ToolError, ToolUnavailableError
from knowledge.text import replace_surrogates
from workers.approvals.models import Approval
from workers.jobs.error_handling import log_failure

MAX_RESULT_CHARACTERS = 200_000


@dataclass(frozen=True)
class AttemptResult:
    state: Literal["done", "failed", "unknown"]
    text: str
    final: bool = False
    """A retry would have the same outcome."""


async def execute_attempt(tool_registry: ToolRegistry, approval: Approval) -> AttemptResult:
    attributes = {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": approval.tool,
        "gen_ai.tool.call.id": approval.id,
    }
    # The run belongs to the trace of the request, and links to that of the approving click.
    with trace.get_tracer(__name__).start_as_current_span(
        f"execute_tool {approval.tool}",
        context=propagate.extract(approval.trace) if approval.trace else None,
        links=[trace.Link(trace.get_current_span().get_span_context())],
        attributes=attributes,
    ) as span:
        attempt = await _call_tool(tool_registry, approval)
        if attempt.state != "done":
            span.set_status(trace.StatusCode.ERROR, attempt.state)
    return attempt


async def _call_tool(tool_registry: ToolRegistry, approval: Approval) -> AttemptResult:
    context = ToolContext(approval.on_behalf_of, approval.idempotency_key, approval.id)
    try:
        result = await tool_registry.run_approved_tool(approval.tool, approval.arguments, context)
    except ToolError as error:
        return AttemptResult(
            "failed", _sanitize_result(error), final=not isinstance(error, ToolUnavailableError)
        )
    except OutcomeUnknownError as error:
        return AttemptResult("unknown", _sanitize_result(error))
    except TimeoutError:
        return AttemptResult("unknown", "The tool did not answer in time.")
    except Exception as error:
        log_failure(f"Tool {approval.tool} for {approval.id}", error)
        return AttemptResult("unknown", f"The tool stopped with {type(error).__name__}.")
    return AttemptResult("done", _sanitize_result(result))


def _sanitize_result(output: object) -> str:
    """Convert `output` to valid text of bounded length, so that it can always be stored."""
    text = replace_surrogates(str(output))
    if (excess := len(text) - MAX_RESULT_CHARACTERS) > 0:
        return f"{text[:MAX_RESULT_CHARACTERS]}\n[{excess:,} more characters were not kept]"
    return text
