"""Decides whether a draft is still truthful and complete without some of its sentences."""

import re
from collections.abc import Sequence
from itertools import pairwise

from crew.verifier.verifier import SentenceVerdict
from knowledge.search.stopwords import STOP_WORDS
from knowledge.text import extract_terms

_CONDITION = re.compile(
    r"\b(?:if|unless|only|except\w*|exclud\w+|however|but|otherwise|provided|as long as|subject to"
    r"|until|before|must|ha(?:ve|s) to|needs? to|requir\w+|eligib\w+|warning|caution"
    r"|^(?:do not|don['’]t|never)"
    r"|(?:not|\w+n['’]t) (?:apply|allow|permit|cover|includ|valid|qualif)\w*"
    r"|wenn|falls|sofern|nur|außer|jedoch|aber|muss|müssen"
    r"|si|sauf|seulement|uniquement|mais|doit|devez"
    r"|s[oó]lo|salvo|excepto|pero|debe\w*|somente|apenas|exceto|caso|mas|devem?)\b"
    r"|如果|除非|只有|仅|但|必须",
    re.IGNORECASE,
)
# An offer of more help has the form of a condition, but restricts nothing.
_OFFER_OF_HELP = re.compile(
    r"\bif you (?:have|need|want|would like) (?:\w+ ){0,2}"
    r"(?:questions?|help|details|information|assistance)\b",
    re.IGNORECASE,
)
_SEQUENCE_START = re.compile(
    r"\W*(?:first|second|third|then|next|finally|afterwards|after that|step \d)\b", re.IGNORECASE
)
_BACK_REFERENCE = re.compile(
    r"\W*(?:it|its|they|their|this|that|these|those|he|she|there(?! (?:is|are))|otherwise|instead"
    r"|then|so|therefore|both|in (?:that|this) case)\b",
    re.IGNORECASE,
)
# A lead-in that makes each item necessary, or that counts the items.
_CLOSED_LIST_LEAD_IN = re.compile(
    r"\b(?:must|needs?|requir\w+|eligib\w+|qualif\w+|conditions?|if|unless|except\w*|steps?|all of"
    r"|both|bring|two|three|four|five|six|[2-9])\b.*[:：]\W*(?:\[\d+\]\W*)*$",
    re.IGNORECASE,
)
_LIST_LINE = re.compile(r"[-*+|]\s|\s|$")


def is_omission_misleading(
    draft: str, kept: Sequence[SentenceVerdict], removed: Sequence[SentenceVerdict]
) -> bool:
    """Return whether `removed` has a step, a condition, or a sentence that `kept` depends on."""
    if any(_is_step_or_condition(draft, sentence) for sentence in removed):
        return True
    sentences = sorted([*kept, *removed], key=lambda sentence: sentence.start)
    return any(
        previous in removed and sentence in kept and _depends_on(draft, sentence, previous)
        for previous, sentence in pairwise(sentences)
    )


def is_first_statement_removed(
    kept: Sequence[SentenceVerdict], removed: Sequence[SentenceVerdict]
) -> bool:
    """Return whether `removed` has the first statement, which is taken as the direct answer."""
    starts = [sentence.start for sentence in kept if sentence.role != "heading"]
    return not starts or any(sentence.start < starts[0] for sentence in removed)


def is_question_part_removed(
    question: str, kept: Sequence[SentenceVerdict], removed: Sequence[SentenceVerdict]
) -> bool:
    """Return whether a content word of `question` occurs in `removed` but not in `kept`."""
    kept_terms, removed_terms = (
        {term for sentence in sentences for term in extract_terms(sentence.text)}
        for sentences in (kept, removed)
    )
    return bool((removed_terms - kept_terms - STOP_WORDS).intersection(extract_terms(question)))


def _is_step_or_condition(draft: str, sentence: SentenceVerdict) -> bool:
    # A heading, lead-in or table header determines what the lines below it mean.
    if sentence.role in ("step", "code", "heading") or _SEQUENCE_START.match(sentence.text):
        return True
    if sentence.role == "item":
        lines = reversed(draft[: sentence.start].split("\n")[:-1])
        lead_in = next((line for line in lines if not _LIST_LINE.match(line)), "")
        if _CLOSED_LIST_LEAD_IN.search(lead_in):
            return True
    return _CONDITION.search(_OFFER_OF_HELP.sub("", sentence.text)) is not None


def _depends_on(draft: str, sentence: SentenceVerdict, previous: SentenceVerdict) -> bool:
    if sentence.role == "code" or _BACK_REFERENCE.match(sentence.text):
        return True
    return _measure_indent(draft, sentence.start) > _measure_indent(draft, previous.start)


def _measure_indent(draft: str, offset: int) -> int:
    line = draft[draft.rfind("\n", 0, offset) + 1 :]
    return len(line) - len(line.lstrip(" \t"))
