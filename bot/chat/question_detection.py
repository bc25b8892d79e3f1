"""Detects questions by a question mark or an English question word."""

import re

_QUESTION_MARK_PATTERN = re.compile(r"[?？؟](\s|$|[^\x00-\x7f])")
_QUESTION_PREFIX_PATTERN = re.compile(
    r"(how|what|where|when|why|who|which|can|could|does|is|are|any(one|body))\b", re.IGNORECASE
)


def is_question(text: str) -> bool:
    return has_question_prefix(text) or bool(_QUESTION_MARK_PATTERN.search(text))


def has_question_prefix(text: str) -> bool:
    return bool(_QUESTION_PREFIX_PATTERN.match(text))
