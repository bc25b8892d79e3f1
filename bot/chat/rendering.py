"""Renders outcomes, citations and upload receipts as replies."""

from collections.abc import Sequence

from adapters.core.replies import Button, CitedSource, LabeledValue, Reply
from crew.outcomes import Answer, Evidence, NoAnswer, Outcome
from crew.request import Upload

ACTION_PREFIX = "answer"

_DRAFT_NOTICE = (
    "Your message is not part of the preview. To pass it on, press Send there, then Add to ticket."
)


def render_outcome(outcome: Outcome, answer_id: str, *, has_reviewers: bool) -> Reply:
    def build_button(label: str, verb: str) -> Button:
        return Button(label=label, action=f"{ACTION_PREFIX}:{verb}:{answer_id}")

    escalation_buttons = (build_button("Ask a person", "person"),) if has_reviewers else ()
    if isinstance(outcome, Answer) and outcome.citations:
        return Reply(
            markdown=outcome.reply,
            sources=tuple(
                CitedSource(
                    number=citation.number, title=format_citation_label(citation), url=citation.url
                )
                for citation in outcome.citations
            ),
            buttons=(
                build_button("👍", "up"),
                build_button("👎", "down"),
                build_button("Show sources", "sources"),
                *escalation_buttons,
            ),
        )
    return Reply(
        markdown=outcome.reply, buttons=escalation_buttons if isinstance(outcome, NoAnswer) else ()
    )


def add_ticket_button(reply: Reply, answer_id: str, ticket_id: str, *, is_draft: bool) -> Reply:
    """Add a button that appends the question to `ticket_id`. `is_draft`: it is not sent yet."""
    button = Button(label="Add to ticket", action=f"{ACTION_PREFIX}:append:{answer_id}:{ticket_id}")
    notice = _DRAFT_NOTICE if is_draft else f"Your message is not on ticket {ticket_id}."
    footer = f"{reply.footer} {notice}".strip()
    return reply.model_copy(update={"buttons": (*reply.buttons, button), "footer": footer})


def render_cited_passages(citations: Sequence[Evidence]) -> Reply:
    facts = (
        LabeledValue(
            label=f"[{citation.number}] {format_citation_label(citation)}", value=citation.text
        )
        for citation in citations
    )
    return Reply(title="Sources", facts=tuple(facts))


def render_upload_receipt(uploads: Sequence[Upload]) -> Reply:
    facts = (
        LabeledValue(label="Could not be read", value=f"{upload.name}: {upload.error}")
        if upload.error
        else LabeledValue(label="Received", value=upload.name)
        for upload in uploads
    )
    has_readable = any(upload.error is None for upload in uploads)
    return Reply(facts=tuple(facts), footer="What would you like to know?" if has_readable else "")


def format_citation_label(citation: Evidence) -> str:
    """Return a label such as `Parking and transport › Fees (parking.md)`."""
    if citation.kind == "upload":
        return f"{citation.source} {citation.location}".strip()
    heading = " › ".join(dict.fromkeys(filter(None, (citation.title, citation.location))))
    if not heading or heading == citation.source:
        return citation.source
    return heading if citation.url else f"{heading} ({citation.source})"
