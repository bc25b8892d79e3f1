"""Outcomes without a model: quotations from the documents, with the stop cause if any."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from crew.i18n.markup import escape_markdown, truncate_to_line
from crew.outcomes import Answer, Claim, Evidence, NoAnswer, Outcome
from crew.pipeline.attachments import Attachments
from crew.pipeline.context import RequestContext
from crew.pipeline.evidence import EvidenceList
from crew.pipeline.input_checks import build_escalation
from crew.stop_causes import StopCause
from crew.tools.tool import Tool
from knowledge.results import Passage, Quotation
from knowledge.search.structure import split_code_blocks

MAX_CLOSEST_PAGES = 3
MAX_LABEL_CHARACTERS = 120
_MESSAGE_KEY_BY_CAUSE: dict[StopCause, str] = {
    "model_down": "model_down",
    "rejected": "model_down",
    "cap_reached": "cap_reached",
    "steps": "out_of_steps",
    "dollars": "out_of_money",
    "seconds": "out_of_time",
    "no_progress": "no_progress",
    "too_long": "too_long",
    "malformed": "unverified",
    "unverified": "unverified",
    "refusal": "escalated",
}
_COMMAND = re.compile(
    r"\W*(?:(?:please|kindly|now|(?:can|could|would|will) you|i(?: want| need|'d like| would like)"
    r"(?: you)? to)\W+)*(\w+)"
)
_IMPERATIVE_VERBS = {"send", "mail", "forward", "open", "raise", "file", "log", "make", "request"}


async def build_fallback_outcome(
    context: RequestContext, cause: StopCause | None = None
) -> Outcome:
    """`cause` is why model processing was aborted, or None if no model is configured."""
    if cause == "refusal":
        return build_escalation(
            context, await format_stop_message(context, cause), "The model declined to answer"
        )
    parts = [await format_stop_message(context, cause)] if cause else []
    attachments = Attachments(context)
    attachments.record_unread_images()
    requested_tool = _infer_requested_tool(context)
    hint = (
        [await context.get_message("use_do", example=_format_command_example(requested_tool))]
        if requested_tool
        else []
    )
    if not context.resume_state and (
        answer := await context.services.run_in_thread(
            _build_extractive_answer, context, attachments
        )
    ):
        reply = [*parts, await context.get_message("quoting"), answer.reply, *hint]
        return answer.model_copy(update={"reply": "\n\n".join(reply)})
    if cause in ("unverified", "malformed"):
        return build_escalation(context, "\n\n".join(parts + hint), "No answer passed the checks")
    if not hint and cause in (None, "model_down", "rejected", "cap_reached"):
        key = "model_down" if context.resume_state and not cause else "not_found"
        parts.append(await context.get_message(key))
        if pages := _format_closest_pages(context.search_result.passages):
            parts.append(f"{await context.get_message('closest_pages')}\n{pages}")
    return NoAnswer(reply="\n\n".join(parts + hint))


async def format_stop_message(context: RequestContext, cause: StopCause) -> str:
    limit = getattr(context.services.limits, cause, 0)
    return await context.get_message(_MESSAGE_KEY_BY_CAUSE[cause], limit=f"{limit:g}")


def _build_extractive_answer(context: RequestContext, attachments: Attachments) -> Answer | None:
    question = context.services.message_catalog.small_talk.strip_small_talk(context.question)
    quotes = attachments.extract_quotations(question)
    # A question that comes with a file which answers it is about that file.
    if not (quotes and context.request.new_uploads):
        document_quotes = _quote_documents(context, question)
        if _get_confidence(document_quotes) > _get_confidence(quotes):
            quotes = document_quotes + quotes[:1]
    if not quotes:
        return None
    cited, claims = EvidenceList(), []
    for quotation, evidence in quotes:
        number = cited.add_entry(**evidence.model_dump(exclude={"number"})).number
        text = quotation.text
        claims.append(Claim(text=text, cites=(number,), supported=True, support=text))
    return Answer(
        reply="\n\n".join(_format_quotation(claim.text, claim.cites[0]) for claim in claims),
        citations=tuple(cited.entries),
        claims=tuple(claims),
        confidence=_get_confidence(quotes),
        quoted=True,
    )


def _get_confidence(quotes: Sequence[tuple[Quotation, Evidence]]) -> float:
    return quotes[0][0].confidence if quotes else -1.0


def _quote_documents(context: RequestContext, question: str) -> list[tuple[Quotation, Evidence]]:
    if question != context.question.strip():
        # The words of a greeting would count as terms that the documents lack.
        context.search_result = context.search_documents(question, context.history)
    services = context.services
    return [
        (
            quotation.model_copy(update={"text": services.mask_document(quotation.text)}),
            context.add_passages([quotation.passage])[0],
        )
        for quotation in services.knowledge_base.extract_quotations(
            question, context.search_result, context.history
        )
    ]


def _format_quotation(text: str, number: int) -> str:
    """Return `text` as block quotes and fenced code blocks, followed by the citation `number`."""
    blocks, is_code = [], False
    for is_code, block in split_code_blocks(text):
        if is_code:
            fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", block))])
            blocks.append(f"{fence}\n{block}\n{fence}")
        else:
            blocks.append("> " + escape_markdown(block).replace("\n", "\n> "))
    return "\n\n".join(blocks) + (f"\n[{number}]" if is_code else f" [{number}]")


def _format_closest_pages(passages: Sequence[Passage]) -> str:
    """Return a Markdown list of the first distinct documents of `passages`, without their text."""
    items: dict[tuple[str, str], str] = {}
    for passage in passages:
        heading = " › ".join(dict.fromkeys(filter(None, (passage.title, passage.location))))
        label, source = (
            escape_markdown(truncate_to_line(text, MAX_LABEL_CHARACTERS))
            for text in (heading or passage.source, passage.source)
        )
        if passage.url and passage.url.startswith(("https://", "http://")):
            label = f"[{label}]({quote(passage.url, safe='%/:?#=&+,;@~')})"
        elif label != source:
            label = f"{label} ({source})"
        items.setdefault((passage.collection, passage.source), f"- {label}")
    return "\n".join(list(dict.fromkeys(items.values()))[:MAX_CLOSEST_PAGES])


def _infer_requested_tool(context: RequestContext) -> Tool | None:
    """Heuristic for the `do` hint: an imperative that names a tool, or an email address."""
    text = context.question.casefold()
    words = set(re.findall(r"[^\W_]+", text))
    command = _COMMAND.match(text)
    for tool in context.services.tool_registry.list_available_tools(context.request.asker):
        name = re.split(r"[_-]", tool.name.casefold())
        is_command = command is not None and command[1] in _IMPERATIVE_VERBS.union(name)
        has_address = name[-1] == "email" and "[email_" in text
        if not tool.read_only and (has_address or (is_command and name[-1] in words)):
            return tool
    return None


def _format_command_example(tool: Tool) -> str:
    required = tool.arguments.model_json_schema().get("required", ())
    return " ".join(["do", tool.name, *(f'{name}="…"' for name in required)])
