"""Redacts changed or withdrawn passages in the citations of stored answers."""

from collections.abc import Sequence

from crew.memory.references import ReferenceChecker, ReferenceStatus, build_references
from crew.outcomes import Evidence

NOTICES = {
    ReferenceStatus.CHANGED: "This passage has changed since the answer. Please ask again.",
    ReferenceStatus.WITHDRAWN: "This document is no longer available here. Please ask again.",
    ReferenceStatus.UNKNOWN: "The documents cannot be read right now. Please try again later.",
}


async def get_citation_statuses(
    checker: ReferenceChecker, citations: Sequence[Evidence]
) -> dict[Evidence, ReferenceStatus]:
    statuses = await checker.get_statuses([build_references([citation]) for citation in citations])
    return dict(zip(citations, statuses, strict=True))


def redact_citation(citation: Evidence, status: ReferenceStatus) -> Evidence:
    """Replace the text of `citation` with a notice, unless `status` is CURRENT."""
    if status is ReferenceStatus.CURRENT:
        return citation
    if status is ReferenceStatus.CHANGED:
        return citation.model_copy(update={"location": "", "text": NOTICES[status]})
    return Evidence(number=citation.number, source="Unavailable", text=NOTICES[status])


async def redact_citations(
    checker: ReferenceChecker, citations: Sequence[Evidence]
) -> list[Evidence]:
    statuses = await get_citation_statuses(checker, citations)
    return [redact_citation(citation, statuses[citation]) for citation in citations]
