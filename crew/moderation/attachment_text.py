"""Separates a user's own statements in an attachment from the text of a manual or form."""

import re
from itertools import groupby

from knowledge.text import split_sentences

MAX_FIRST_PERSON_TEXT_CHARACTERS = 2000
"""Anything longer is a document, and nobody's message."""
MAX_DISTRESS_TEXT_CHARACTERS = 300

_MIN_FAQ_QUESTIONS = 3
_WRAPPED_LINE = re.compile(r"^((?:\S+ ){3,}\S*[^\W\d_],?)\n(?=[^\W\d_])", re.MULTILINE)
_QUESTION = re.compile(r"[?？؟]")
# "My" opens many a menu item, such as "My prescriptions", so it needs a sentence after it.
_FIRST_PERSON = re.compile(
    r"\b(?:i|im|me|ich|mir|yo|tengo|estoy|je|j|eu|estou|tenho|я|меня)\b|[我私]"
    r"|\b(?:my|our|mein\w*|mi|mon|ma|meu|minha)(?: \S+){3}",
    re.IGNORECASE,
)
_ADVICE = re.compile(
    r"\b(?:if|your|in case of|in an emergency|emergencies)\b"
    r"|^\W*(?:(?:emergency|call|dial|on)\W+)+\d+\W*$",
    re.IGNORECASE,
)


def extract_distress_text(text: str) -> str:
    """Return a very short `text` for the emergency check, without advisory sentences."""
    if len(text) > MAX_DISTRESS_TEXT_CHARACTERS:
        return ""
    return "".join(
        sentence for sentence in split_sentences(text) if not _ADVICE.search(sentence)
    ).strip()


def extract_first_person_text(text: str) -> str:
    """Return the questions and first-person sentences of a short `text`."""
    if len(text) > MAX_FIRST_PERSON_TEXT_CHARACTERS:
        return ""
    match = [
        sentence.strip()
        for sentence in split_sentences(_WRAPPED_LINE.sub(r"\1 ", text))
        if sentence.strip()
    ]
    runs = groupby(bool(_QUESTION.search(sentence)) for sentence in match)
    if sum(asks for asks, _ in runs) >= _MIN_FAQ_QUESTIONS:
        return ""
    return "\n".join(
        sentence
        for sentence in match
        if _QUESTION.search(sentence) or _FIRST_PERSON.search(sentence)
    )
