"""The action-taker's tools, which mirror the side-effecting tools but only build proposals."""

import json
import re
from collections.abc import Collection, Sequence
from functools import partial
from typing import Any

from crew.agents.egress_checks import unmask_arguments
from crew.agents.specs import AgentTool
from crew.i18n.markup import truncate_to_line
from crew.llm.prompts import wrap_untrusted_text
from crew.masking import mask_reply
from crew.outcomes import Proposal
from crew.pipeline.context import RequestContext
from crew.plans import Action, ResumeState, Step
from crew.stop_causes import RequestAbortedError
from crew.tools.tool import Tool, ToolArgumentsError

MAX_REASON_CHARACTERS = 500
_DESTINATION = re.compile(r"(?<![\w.+-])[\w.+-]+@[\w-]+(?:\.[\w-]+)+|https?://[^\s\"\\<>|]*[\w/]")


def build_proposal_tools(
    context: RequestContext, tools: Sequence[Tool], remaining_steps: Sequence[Step]
) -> list[AgentTool]:
    return [
        AgentTool(
            tool.name,
            tool.description,
            tool.arguments.model_json_schema(),
            partial(_build_proposal, context, tool, remaining_steps),
            final=True,
        )
        for tool in tools
    ]


async def _build_proposal(
    context: RequestContext,
    tool: Tool,
    remaining_steps: Sequence[Step],
    masked_arguments: dict[str, Any],
) -> Proposal:
    requester = context.request.asker
    try:
        arguments = context.services.tool_registry.validate_arguments(
            tool.name, unmask_arguments(context, masked_arguments), requester
        )
    except ToolArgumentsError as error:
        raise ToolArgumentsError(
            wrap_untrusted_text("error", context.masker.mask_text(str(error)))
        ) from None
    action = Action(tool=tool.name, arguments=arguments)
    completed_actions = context.resume_state.done if context.resume_state else ()
    if action in completed_actions:
        raise RequestAbortedError("no_progress")
    collections = _list_exposed_collections(context)
    resume_state = ResumeState(
        question=context.original_question,
        steps=tuple(
            s.model_copy(update={"task": context.masker.unmask_text(s.task)})
            for s in remaining_steps
        ),
        done=(*completed_actions, action),
        personal=context.personal,
        collections=collections,
    )
    return Proposal(
        reply=await context.get_message("proposed", tool=tool.name),
        tool=tool.name,
        arguments=arguments,
        reason=await context.services.run_in_thread(_build_proposal_reason, context, action),
        collections=collections,
        resume=resume_state.model_dump_json() if remaining_steps else None,
    )


def _list_exposed_collections(context: RequestContext) -> tuple[str, ...]:
    """Return the requester's collections whose text the model was given, in any turn."""
    request = context.request
    groups: list[Collection[str | None] | None] = [
        [entry.collection for entry in context.evidence.entries]
    ]
    if request.summary or any(turn.role == "assistant" for turn in request.history):
        groups.append(request.history_collections)
    if context.resume_state:
        groups.append(context.resume_state.collections)
    # A group that is None is unknown, and may include any collection.
    return tuple(
        name
        for name in request.asker.collections
        if any(group is None or name in group for group in groups)
    )


def _build_proposal_reason(context: RequestContext, action: Action) -> str:
    """Return the user's question, with a warning if a destination is not theirs. Blocking."""
    user_texts = [
        context.original_question,
        *(turn.text for turn in context.request.history if turn.role == "user"),
    ]
    user_destinations = {
        destination.casefold() for destination in _DESTINATION.findall(" ".join(user_texts))
    }
    arguments = json.dumps(action.arguments, ensure_ascii=False).replace("\\n", " ")
    # The card shows `arguments` unmasked. Other personal data stays out of the audit log.
    reason = truncate_to_line(
        mask_reply(context.original_question, [arguments]), MAX_REASON_CHARACTERS
    )
    if any(
        destination.casefold() not in user_destinations
        for destination in _DESTINATION.findall(arguments)
    ):
        reason += "\nCheck the addresses and links: not all of them came from the asker."
    return reason
