"""Appends notices about data that the table analysis omitted, independently of the model."""

from crew.i18n.markup import escape_markdown, truncate_to_line
from crew.masking import mask_text
from crew.outcomes import Answer, Outcome, Proposal
from crew.pipeline.context import RequestContext
from crew.tables.analysis import TableAnalysis

_MAX_FIELD_CHARACTERS = 1500


async def add_table_notices(
    context: RequestContext, analysis: TableAnalysis, outcome: Outcome
) -> Outcome:
    """An ambiguous number replaces `outcome` with a question, unless it cites another result."""
    is_computed = isinstance(outcome, Answer) and any(c.kind == "tool" for c in outcome.citations)
    paragraphs = [outcome.reply]
    if is_computed or isinstance(outcome, Proposal):
        paragraphs += [
            await _format_message(context, notice.key, file=notice.file, items=notice.items)
            for notice in analysis.get_notices()
        ]
    if analysis.ambiguity:
        question = await _format_message(context, "ambiguous_number", **analysis.ambiguity.fields)
        if not is_computed:
            return Answer(reply=question)
        paragraphs.append(question)
    if len(paragraphs) == 1:
        return outcome
    return outcome.model_copy(update={"reply": "\n\n".join(filter(None, paragraphs))})


async def _format_message(context: RequestContext, key: str, **fields: str) -> str:
    escaped = {
        name: escape_markdown(truncate_to_line(mask_text(text), _MAX_FIELD_CHARACTERS))
        for name, text in fields.items()
    }
    return await context.get_message(key, **escaped)
