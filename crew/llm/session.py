"""A multi-turn model session that returns only complete, well-formed replies."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Any, cast

from anthropic.types import ContentBlock, ContentBlockParam, Message, MessageParam, ToolUseBlock
from pydantic import BaseModel, ValidationError

from crew.llm.budget import RequestBudget
from crew.llm.citation_markers import insert_markers
from crew.llm.client import OUTPUT_TOOL_NAME, ModelCall, ModelClient
from crew.llm.search_results import convert_evidence, get_cited_numbers
from crew.stop_causes import RequestAbortedError
from crew.validation import format_validation_errors


@dataclass(frozen=True)
class ModelReply:
    text: str
    """Native citations are written into it as ` [n]` markers."""
    calls: tuple[ToolUseBlock, ...]
    output: Any = None
    """A validated instance of `ModelCall.output_type`, if that is set. `text` is its JSON."""


class ModelSession:
    """Append-only, because the API rejects a thinking block whose prefix has changed."""

    def __init__(self, client: ModelClient, budget: RequestBudget, call: ModelCall) -> None:
        self.call = replace(call, messages=[])
        for user_message in call.messages:
            self._append_user_turn(user_message)
        self.blocks: list[ContentBlock] = []
        """Every content block that was appended to the transcript."""
        self._client = client
        self._budget = budget
        self._requires_tool_call = bool(call.output_type) and not client.supports_output_format
        self._tool_names = {cast(dict[str, object], tool).get("name") for tool in call.tools}
        if self._requires_tool_call:
            self._tool_names.add(OUTPUT_TOOL_NAME)

    def append_user_message(self, text: str) -> None:
        self._append_user_turn({"role": "user", "content": text})

    def append_tool_results(
        self, results: Iterable[tuple[str, str]], failed_ids: Collection[str]
    ) -> None:
        """`results` has a `(call_id, text)` pair for each tool call."""
        content: list[ContentBlockParam] = [
            {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": text,
                "is_error": call_id in failed_ids,
            }
            for call_id, text in results
        ]
        self._append_user_turn({"role": "user", "content": content})

    async def request_reply(self) -> ModelReply:
        while True:
            message = await self._client.create_message(self.call, self._budget)
            match message.stop_reason:
                case "end_turn" | "stop_sequence" | "tool_use":
                    if reply := self._process_response(message):
                        return reply
                case "pause_turn":
                    self._append_assistant_message(message)
                case "refusal":
                    raise RequestAbortedError("refusal")
                case "model_context_window_exceeded":
                    raise RequestAbortedError("too_long")
                case _ if self.call.searches_web:
                    raise RequestAbortedError("malformed")
                case "max_tokens":
                    self._budget.consume_correction("too_long")
                    self.append_user_message(
                        "Your reply was too long and was discarded. Be much briefer."
                    )
                case _:
                    # `schema_enforcement_failed`, and any reason newer than this code.
                    self._budget.consume_correction()
                    self.append_user_message(
                        "Your reply was malformed and was discarded. Try again."
                    )

    def _process_response(self, message: Message) -> ModelReply | None:
        text_blocks = [block for block in message.content if block.type == "text"]
        text = insert_markers([(b.text, get_cited_numbers(b)) for b in text_blocks]).strip()
        calls = tuple(block for block in message.content if block.type == "tool_use")
        if text or calls:
            self._append_assistant_message(message)
        if any(call.name not in self._tool_names for call in calls):
            error_text = "You called a tool that you do not have, so nothing was run."
        elif any(not isinstance(call.input, dict) for call in calls):
            error_text = "A tool's input must be an object, so nothing was run."
        elif self._requires_tool_call and not calls:
            error_text = "Reply by calling your tool."
        elif not text and not calls:
            error_text = "Your reply was empty. Try again."
        elif self.call.output_type is None:
            return ModelReply(text, calls)
        else:
            output_json = json.dumps(calls[0].input, ensure_ascii=False) if calls else text
            try:
                return ModelReply(
                    output_json, (), self._parse_output(self.call.output_type, output_json)
                )
            except ValidationError as error:
                error_text = format_validation_errors(error.errors())
            except ValueError as error:
                error_text = str(error)
            error_text = f"Your result was rejected. Correct it. {error_text}"
        if self.call.searches_web:
            raise RequestAbortedError("malformed")
        self._budget.consume_correction()
        if calls:
            self.append_tool_results(
                [(call.id, error_text) for call in calls], [call.id for call in calls]
            )
        else:
            self.append_user_message(error_text)
        return None

    def _parse_output(self, output_type: type[BaseModel], output_json: str) -> BaseModel:
        """The provider enforces no bounds on lengths or numbers, so pydantic validates again."""
        output = output_type.model_validate_json(output_json)
        if self.call.check_output:
            self.call.check_output(output)
        return output

    def _append_user_turn(self, user_message: MessageParam) -> None:
        is_native = self.call.prompt.uses_native_citations
        self.call.messages.append(convert_evidence(user_message) if is_native else user_message)

    def _append_assistant_message(self, message: Message) -> None:
        # The API returns blank text blocks but rejects them as input.
        blocks = [block for block in message.content if block.type != "text" or block.text.strip()]
        self.blocks += blocks
        content = cast(list[ContentBlockParam], [block.to_dict() for block in blocks])
        if content:
            self.call.messages.append({"role": "assistant", "content": content})
