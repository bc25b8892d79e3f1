"""Tells the requester that an upload which the question may refer to has expired."""

import re
from pathlib import PurePath

from crew.i18n.markup import escape_markdown, truncate_to_line
from crew.masking import mask_text
from crew.memory.uploads import UploadStore
from crew.outcomes import Answer, NoAnswer, Outcome
from knowledge.search.stopwords import STOP_WORDS
from knowledge.text import extract_terms

_FILE_REFERENCE = re.compile(
    r"\b(attach(ed|ment)|uploaded|i sent|(the|that|this|my) "
    r"(file|upload|document|pdf|(spread)?sheet|screenshot|image))\b",
    re.IGNORECASE,
)


async def add_expiry_notice(
    uploads: UploadStore, key: str, question: str, outcome: Outcome
) -> Outcome:
    """Name each expired upload once, and again if `question` refers to it or is unanswered."""
    if not isinstance(outcome, Answer | NoAnswer):
        return outcome
    citations = outcome.citations if isinstance(outcome, Answer) else ()
    if any(citation.kind == "upload" for citation in citations):
        return outcome
    names = dict.fromkeys(
        escape_markdown(truncate_to_line(mask_text(file.name), 200))
        for file in await uploads.list_expired_uploads(key)
        if isinstance(outcome, NoAnswer)
        or (citations and not file.is_expiry_reported)
        or _refers_to_file(question, file.name)
    )
    if not names:
        return outcome
    await uploads.mark_expiry_reported(key)
    notice = (
        f"The file {next(iter(names))} has expired. Attach it again to ask about it."
        if len(names) == 1
        else f"The files {', '.join(names)} have expired. Attach them again to ask about them."
    )
    return outcome.model_copy(update={"reply": f"{notice}\n\n{outcome.reply}"})


def _refers_to_file(question: str, name: str) -> bool:
    name_terms = set(extract_terms(PurePath(name).stem)) - STOP_WORDS
    return bool(_FILE_REFERENCE.search(question) or name_terms & set(extract_terms(question)))
