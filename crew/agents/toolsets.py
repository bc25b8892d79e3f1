"""Assigns tools to specialists, and wraps each call with checks, tracing and evidence."""

import json
import re
from collections import Counter
from collections.abc import Awaitable, Callable
from decimal import Decimal
from functools import cached_property, partial
from typing import Any

from opentelemetry import trace
from pydantic import BaseModel, Field, ValidationError

from crew.agents.egress_checks import (
    require_no_private_text,
    require_public_words,
    unmask_arguments,
    unmask_table_values,
)
from crew.agents.specs import AgentTool
from crew.agents.web_search import search_web
from crew.i18n.markup import truncate_to_line
from crew.llm.client import ModelClient
from crew.llm.prompts import wrap_untrusted_text
from crew.masking import mask_reply, mask_text
from crew.outcomes import Evidence
from crew.pipeline.attachments import Attachments, ReadUpload
from crew.pipeline.context import RequestContext
from crew.pipeline.evidence import LOCAL_TOOLS, format_evidence
from crew.pipeline.specialist_tools import build_analyst_tools, build_researcher_tools
from crew.pipeline.tool_result_checks import extract_model_literals
from crew.plans import Specialist
from crew.stop_causes import RequestAbortedError
from crew.tables.analysis import TableAnalysis, TableValueError
from crew.tools.tool import Tool, ToolArgumentsError, ToolContext, ToolError
from crew.validation import format_validation_errors

tracer = trace.get_tracer(__name__)
EvidenceFunction = Callable[[dict[str, Any]], Awaitable[list[Evidence]]]

MAX_RESULT_CHARACTERS = 6000
_READ_UPLOAD_CAPABILITY = "read_upload (for any request that may be about the attachments listed)"


class SearchDocuments(BaseModel):
    query: str = Field(min_length=1, max_length=1000)


class AgentToolsets:
    def __init__(
        self, context: RequestContext, client: ModelClient, attachments: Attachments
    ) -> None:
        self._context = context
        self._client = client
        self._attachments = attachments
        settings = context.services.tool_registry.settings
        uploads = context.request.uploads
        self.table_analysis = TableAnalysis(
            uploads, context.original_question, context.request.history
        )
        tools = build_analyst_tools(settings, uploads, self.table_analysis)
        self._analyst_tools = {tool.name: tool for tool in tools}
        self._builtin_tools = self._analyst_tools | {
            t.name: t for t in build_researcher_tools(settings)
        }
        self._tool_registry = context.services.tool_registry.copy_with_tools(
            self._builtin_tools.values()
        )
        self._available_tools = self._tool_registry.list_available_tools(context.request.asker)
        self._success_counts: Counter[str] = Counter()
        self._has_searched = False

    def list_capabilities(self) -> list[str]:
        """Return a short tool list for the routine call. Only built-in tools omit a description."""
        web = ["search_web"] if self._context.services.model.web_search else []
        files = [_READ_UPLOAD_CAPABILITY] if self._attachments.format_file_list() else []
        return ["search_documents", *web, *files] + [
            t.name
            if t.name in self._builtin_tools
            else f"{t.name} ({truncate_to_line(t.description, 60)})"
            for t in self._available_tools
        ]

    def list_action_tools(self) -> list[Tool]:
        return [tool for tool in self._available_tools if not tool.read_only]

    @cached_property
    def tools_by_specialist(self) -> dict[Specialist, list[AgentTool]]:
        """The read-only tools of each specialist that is available for this request."""
        description = "Searches the organisation's documents."
        schema = SearchDocuments.model_json_schema()
        toolsets: dict[Specialist, list[AgentTool]] = {
            "researcher": [
                self._build_instrumented_tool(
                    "search_documents", description, schema, self._search_documents
                )
            ],
            "analyst": [],
        }
        if self._context.services.model.web_search:
            description = "Searches the web for the request, as the person worded it."
            schema = {"type": "object", "properties": {}}
            toolsets["researcher"].append(
                self._build_instrumented_tool("search_web", description, schema, self._search_web)
            )
        for tool in self._available_tools:
            if tool.read_only:
                schema, run = (
                    tool.arguments.model_json_schema(),
                    partial(self._run_read_only_tool, tool),
                )
                toolset = toolsets["analyst" if tool.name in self._analyst_tools else "researcher"]
                toolset.append(
                    self._build_instrumented_tool(tool.name, tool.description, schema, run)
                )
        if self._attachments.format_file_list():
            description = "Reads more of an uploaded file."
            schema = ReadUpload.model_json_schema()
            toolsets["reader"] = [
                self._build_instrumented_tool("read_upload", description, schema, self._read_upload)
            ]
        return toolsets

    async def record_result(self, name: str, result: str) -> Evidence:
        """Add `result` to the evidence, truncated. The current span records all of it."""
        context, is_page = self._context, name == "fetch_page"
        mask = partial(mask_reply, cited_texts=[result]) if is_page else context.masker.mask_text
        text = await context.services.run_in_thread(mask, result)
        trace.get_current_span().set_attribute("deskcrew.text.result", text)
        if len(text) > MAX_RESULT_CHARACTERS:
            text = f"{text[:MAX_RESULT_CHARACTERS]}\n(The rest of this result is cut off.)"
        if is_page:
            url, _, text = text.partition("\n")
            return context.evidence.add_entry(kind="web", source=url, url=url, text=text)
        return context.evidence.add_entry(kind="tool", source=name, text=text)

    def _build_instrumented_tool(
        self, name: str, description: str, schema: dict[str, Any], run: EvidenceFunction
    ) -> AgentTool:
        async def run_instrumented_tool(arguments: dict[str, Any]) -> str:
            arguments_json = json.dumps(arguments, ensure_ascii=False, sort_keys=True)
            match self._success_counts[name + arguments_json]:
                case 1:
                    self._success_counts[name + arguments_json] += 1
                    return "You already have this result. Answer with what you have."
                case 2:
                    raise RequestAbortedError("no_progress")
            # A tool's error may quote its arguments, so it is recorded only as masked text.
            with tracer.start_as_current_span(
                f"execute_tool {name}", record_exception=False, set_status_on_exception=False
            ) as span:
                span.set_attribute("gen_ai.operation.name", "execute_tool")
                span.set_attribute("gen_ai.tool.name", name)
                span.set_attribute("deskcrew.text.arguments", mask_text(arguments_json))
                try:
                    entries = await run(arguments)
                except ToolError as error:
                    error_text = self._context.masker.mask_text(str(error))
                    span.set_status(trace.StatusCode.ERROR)
                    span.set_attribute("deskcrew.text.result", error_text)
                    self._record_failure(name, error)
                    error.args = (wrap_untrusted_text("error", error_text),)
                    raise
            self._success_counts[name + arguments_json] += 1
            if name in LOCAL_TOOLS and name in self._context.failed_tools:
                # The earlier failure was a bug in the model's code, which it has now fixed.
                self._context.failed_tools.remove(name)
            return format_evidence(entries) or "Nothing was found."

        return AgentTool(name, description, schema, run_instrumented_tool)

    def _record_failure(self, name: str, error: ToolError) -> None:
        if isinstance(error, ToolArgumentsError | TableValueError):
            return
        if name in self._context.failed_tools:
            self._context.budget.consume_correction("no_progress")
        else:
            self._context.failed_tools.append(name)

    async def _search_documents(self, arguments: dict[str, Any]) -> list[Evidence]:
        context, query = self._context, parse_tool_input(SearchDocuments, arguments).query
        search_result = await context.services.run_in_thread(context.search_documents, query)
        return await context.services.run_in_thread(context.add_passages, search_result.passages)

    async def _search_web(self, _: dict[str, Any]) -> list[Evidence]:
        if self._has_searched:
            raise ToolError("The web is searched only once for a request.")
        self._has_searched = True
        return await search_web(self._context, self._client)

    async def _read_upload(self, arguments: dict[str, Any]) -> list[Evidence]:
        read_request = parse_tool_input(ReadUpload, arguments)
        return await self._context.services.run_in_thread(
            self._attachments.read_upload, read_request
        )

    async def _run_read_only_tool(self, tool: Tool, arguments: dict[str, Any]) -> list[Evidence]:
        context = self._context
        sent_arguments = arguments
        if tool.name not in self._builtin_tools:
            require_no_private_text(context, arguments)
            sent_arguments = unmask_arguments(context, arguments)
        elif tool.name not in LOCAL_TOOLS:
            require_public_words(context, tool, arguments)
        elif "code" in arguments:
            code = await context.services.run_in_thread(
                unmask_table_values, context, arguments["code"]
            )
            sent_arguments = arguments | {"code": code}
        elif tool.name == "calculate":
            expression = str(arguments.get("expression", ""))
            operands = [Decimal(number) for number in re.findall(r"[0-9]*\.?[0-9]+", expression)]
            await context.services.run_in_thread(
                self.table_analysis.check_operands, operands, expression
            )
        tool_context = ToolContext(context.request.asker, context.request.id)
        result = await self._tool_registry.run_read_only_tool(
            tool.name, sent_arguments, tool_context
        )
        context.personal |= tool.personal
        evidence = await self.record_result(tool.name, result)
        if tool.name in LOCAL_TOOLS:
            context.local_tool_inputs[evidence.number] = extract_model_literals(arguments)
        return [evidence]


def parse_tool_input[Model: BaseModel](model: type[Model], arguments: dict[str, Any]) -> Model:
    try:
        return model.model_validate(arguments)
    except ValidationError as error:
        raise ToolArgumentsError(format_validation_errors(error.errors())) from None
