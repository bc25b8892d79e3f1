"""Marks struck-out text as `~~text~~`, so that it is not quoted as current."""

import re
from collections.abc import Iterable
from itertools import groupby

_SEPARATOR = re.compile(r"((?<=[.!?])\s+(?=[^\sa-z\d])|(?<=[。！？])|[\n\v\u2028])")
_TRIMMED_TEXT = re.compile(r"\S(?:.*\S)?", re.DOTALL)


def mark_struck(text: str) -> str:
    """Mark each sentence and line separately: a passage or quotation may hold only one."""
    return "".join(_TRIMMED_TEXT.sub(r"~~\g<0>~~", part) for part in _SEPARATOR.split(text))


def join_runs(runs: Iterable[tuple[str, bool]]) -> str:
    """Concatenate `(text, is_struck)` pairs. Adjacent struck-out runs share their marks."""
    parts = []
    for is_struck, group in groupby(runs, key=lambda run: run[1]):
        text = "".join(run[0] for run in group)
        parts.append(mark_struck(text) if is_struck else text)
    return "".join(parts)
