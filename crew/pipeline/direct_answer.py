"""The routine route: one model call, which either answers or delegates to the crew."""

from anthropic.types import ToolParam

from crew.llm.client import ModelCall, ModelClient
from crew.llm.prompts import wrap_untrusted_text
from crew.llm.session import ModelSession
from crew.pipeline.context import RequestContext
from crew.pipeline.draft_validation import parse_signal
from crew.pipeline.evidence import format_evidence

_SINGLE_ACTION_SCHEMA = {
    "type": "boolean",
    "description": "One action, with no lookup or calculation first.",
}


class DirectAnswerer:
    def __init__(self, context: RequestContext, client: ModelClient) -> None:
        self.is_single_action = False
        """The model delegated the request as one action that needs no other step."""
        self._context = context
        self._client = client
        self._session: ModelSession | None = None

    async def write_draft(self, crew_tools: list[str], file_list: str) -> str | None:
        """Return None to delegate. `file_list` names the uploads, which only the crew reads."""
        context = self._context
        delegation_tool: ToolParam = {
            "name": "hand_to_crew",
            "description": f"Hands the request to a crew with the tools: {', '.join(crew_tools)}.",
            "input_schema": {
                "type": "object",
                "properties": {"is_single_action": _SINGLE_ACTION_SCHEMA},
            },
        }
        message = context.build_user_message(format_evidence(context.evidence.entries), file_list)
        call = ModelCall(
            model=context.services.model.direct_model_id,
            prompt=context.services.prompts.build_prompt("data", "routine", "answering"),
            messages=[{"role": "user", "content": message}],
            tools=[delegation_tool],
        )
        self._session = ModelSession(self._client, context.budget, call)
        reply = await self._session.request_reply()
        self.is_single_action = any(c.input.get("is_single_action") is True for c in reply.calls)
        # An upload may answer what the passages do not.
        needs_uploads = file_list and parse_signal(reply.text)[0] in ("NO_ANSWER", "CLARIFY")
        return None if reply.calls or needs_uploads else reply.text

    async def correct_draft(self, problems: tuple[str, ...]) -> str:
        if self._session is None:
            raise RuntimeError("correct_draft was called before write_draft.")
        problem_block = wrap_untrusted_text("problems", "\n".join(problems))
        self._session.append_user_message(
            f"{problem_block}\nYour answer was rejected. Write it again, without tools."
        )
        return (await self._session.request_reply()).text
