"""Removes withdrawn document text from saved conversations and traces before they are served."""

from collections.abc import Mapping, Sequence

from pydantic import BaseModel

from adapters.core.replies import Reply
from adapters.web.messages import Message, render_reply
from bot.chat import trace_attributes
from bot.chat.rendering import render_cited_passages
from bot.chat.withdrawals import NOTICES, get_citation_statuses, redact_citation
from bot.telemetry.trace_store.store import Trace
from crew.memory.references import ReferenceChecker, ReferenceStatus
from crew.outcomes import Claim, Decision, Evidence

_SOURCES_TITLE = render_cited_passages(()).title
_REDACTED_TEXT = "(Hidden: it may quote a document that has changed or is no longer available.)"


class AnswerMetadata(BaseModel, frozen=True):
    """The part of a request's result that a saved conversation shows."""

    decision: Decision
    citations: tuple[Evidence, ...] = ()
    claims: tuple[Claim, ...] = ()
    trace: str


async def redact_conversation(
    checker: ReferenceChecker, messages: Sequence[Message], metadata: Mapping[str, AnswerMetadata]
) -> tuple[list[Message], dict[str, AnswerMetadata]]:
    """Replace each stale passage with a notice. `metadata` is keyed by the question's id.

    An answer stays readable after its document is edited, but not after it is withdrawn.
    """
    statuses = await get_citation_statuses(
        checker, [citation for entry in metadata.values() for citation in entry.citations]
    )
    redacted_metadata = dict(metadata)
    replacements: dict[str, Reply] = {}
    for question_id, entry in metadata.items():
        status = max(
            (statuses[citation] for citation in entry.citations), default=ReferenceStatus.CURRENT
        )
        if status is ReferenceStatus.CURRENT:
            continue
        citations = tuple(
            redact_citation(citation, statuses[citation]) for citation in entry.citations
        )
        redacted_metadata[question_id] = entry.model_copy(
            update={"citations": citations, "claims": ()}
        )
        answer_ids = {
            message.id
            for message in messages
            if message.in_reply_to == question_id and message.body.sources
        }
        if status is not ReferenceStatus.CHANGED:
            replacements |= dict.fromkeys(answer_ids, Reply(markdown=NOTICES[status]))
        replacements |= {
            message.id: render_cited_passages(citations)
            for message in messages
            if message.in_reply_to in answer_ids and message.body.title == _SOURCES_TITLE
        }
    redacted_messages = [
        message.model_copy(update={"body": render_reply(replacements[message.id])})
        if message.id in replacements
        else message
        for message in messages
    ]
    return redacted_messages, redacted_metadata


async def redact_trace(checker: ReferenceChecker, trace: Trace, *, is_restricted: bool) -> Trace:
    """Drop the passage references of `trace` and, if one is stale, all text but the question.

    An unrestricted admin may read every collection, so only `is_restricted` hides text.
    """
    is_hidden = is_restricted and not await _has_only_current_passages(checker, trace)

    def should_hide(name: str) -> bool:
        is_text = name.startswith(trace_attributes.TEXT_PREFIX)
        return is_hidden and is_text and name != trace_attributes.QUESTION_ATTRIBUTE

    spans = []
    for span in trace.spans:
        attributes = {
            name: _REDACTED_TEXT if should_hide(name) else value
            for name, value in span.attributes.items()
            if not name.startswith(trace_attributes.REFERENCE_PREFIX)
        }
        spans.append(span.model_copy(update={"attributes": attributes}))
    return trace.model_copy(update={"spans": tuple(spans)})


async def _has_only_current_passages(checker: ReferenceChecker, trace: Trace) -> bool:
    """Return False if the references are missing, as after a failure or from an older release."""
    reference_sets = [
        trace_attributes.parse_references(span.attributes)
        for span in trace.spans
        if "deskcrew.decision" in span.attributes and span.name == "request"
    ]
    complete_sets = [references for references in reference_sets if references is not None]
    if not complete_sets or len(complete_sets) < len(reference_sets):
        return False
    return max(await checker.get_statuses(complete_sets)) is ReferenceStatus.CURRENT
