"""Removes sentences from a Markdown draft, with the markup and lead-ins that they leave empty."""

import re
from collections.abc import Iterator, Sequence
from itertools import takewhile

from crew.pipeline.evidence import renumber_citations
from crew.verifier.verifier import SentenceVerdict
from knowledge.text import split_sentences

# Overwrites removed text until the last step, so that the sentences' offsets stay valid.
_REMOVED = "\0"
_REMOVED_LINE = re.compile(r"[\s>*+_-]*+(?:\d+[.)][\s*_]*+)?\0(?:\[\d+\]|[\W_])*+")
_ORPHANED_MARKERS = re.compile(r"(?<=\0)\s*\n(?: *\[\d+\])+[. ]*$", re.MULTILINE)
_TITLE = re.compile(r" {0,3}(#{1,6}) .*|\*\*[^*]+\*\*:?\s*")
_LEAD_IN_END = re.compile(r"[:：][*_\s]*(?:\[\d+\]\s*)*$")
_LIST_ITEM = re.compile(r"\s*(?:[-*+]|\d+[.)])\s")
_TABLE_DELIMITER = re.compile(r"(?=.*\|)(?=.*-)[\s|:-]+")
_SENTENCE_END = re.compile(r"[.!?。！？:：]*[\s|]*\Z")
_BOLD_TITLE_LEVEL = 7


def remove_sentences(
    draft: str, kept: Sequence[SentenceVerdict], removed: Sequence[SentenceVerdict]
) -> tuple[str, list[SentenceVerdict]]:
    """Return `draft` without `removed`, and those of `kept` that were not orphaned lead-ins."""
    if not removed:
        return draft, list(kept)
    text = draft
    for sentence in removed:
        overwritten = _overwrite_text(text[sentence.start : sentence.end])
        text = text[: sentence.start] + overwritten + text[sentence.end :]
    lines = _ORPHANED_MARKERS.sub(lambda found: _overwrite_text(found[0]), text).split("\n")
    for index in reversed(range(len(lines))):
        _overwrite_orphaned_line(lines, index)
    text = "\n".join(lines)
    remaining = [one for one in kept if text[one.start : one.end].strip(f"{_REMOVED}\n")]
    # A removed sentence may have carried the marker of a whole paragraph, list or table.
    for sentence in reversed(remaining):
        if sentence.role != "heading" and sentence.cites:
            cited_text = _ensure_markers(text[sentence.start : sentence.end], sentence)
            text = text[: sentence.start] + cited_text + text[sentence.end :]
    return "\n".join(_delete_overwritten_text(text.split("\n"))).strip(), remaining


def _overwrite_text(text: str) -> str:
    return re.sub(r"[^\n]", _REMOVED, text)


def _overwrite_orphaned_line(lines: list[str], index: int) -> None:
    """Overwrite `lines[index]` if it only introduces lines that are all removed."""
    line, below = lines[index], lines[index + 1 :]
    if _TABLE_DELIMITER.fullmatch(line) and _are_all_removed(list(takewhile(str.strip, below))):
        for header_index in (index - 1, index):
            lines[header_index] = _REMOVED * len(lines[header_index])
    elif level := _get_title_level(line):
        section = takewhile(lambda other: not 0 < _get_title_level(other) <= level, below)
        if _are_all_removed(list(section)):
            lines[index] = _REMOVED * len(line)
    elif _LEAD_IN_END.search(line) and _are_all_removed(_select_introduced_lines(line, below)):
        prefix = "" if _LIST_ITEM.match(line) else "".join(split_sentences(line)[:-1])
        lines[index] = prefix.ljust(len(line), _REMOVED)


def _get_title_level(line: str) -> int:
    """Return 0 if `line` is neither a heading nor entirely bold."""
    title = _TITLE.fullmatch(line)
    return 0 if title is None else len(title[1] or "") or _BOLD_TITLE_LEVEL


def _select_introduced_lines(lead_in: str, below: Sequence[str]) -> list[str]:
    """Return the lines of `below` up to the first that is outside the introduced list or table."""

    def is_introduced(line: str) -> bool:
        if _REMOVED_LINE.fullmatch(line) or not line[:1].strip():
            return True
        is_list_or_table = bool(_LIST_ITEM.match(line)) or line.startswith("|")
        return is_list_or_table and not _LIST_ITEM.match(lead_in)

    return list(takewhile(is_introduced, below))


def _are_all_removed(lines: Sequence[str]) -> bool:
    content_lines = list(filter(str.strip, lines))
    return bool(content_lines) and all(map(_REMOVED_LINE.fullmatch, content_lines))


def _ensure_markers(text: str, sentence: SentenceVerdict) -> str:
    """Add the markers of `sentence.cites` to `text` if it has none of its own."""
    if renumber_citations(text, {}) != text:
        return text
    markers = "".join(f"[{number}]" for number in sentence.cites)
    if sentence.role == "code":
        return f"{text.rstrip()}\n{markers}\n"
    return _SENTENCE_END.sub(lambda end: f" {markers}{end[0]}", text, count=1)


def _delete_overwritten_text(lines: Sequence[str]) -> Iterator[str]:
    """Yield the remaining lines. Blank lines collapse only around removed ones, not in code."""
    is_previous_blank = is_after_removal = False
    for line in lines:
        if _REMOVED_LINE.fullmatch(line):
            is_after_removal = True
        elif line.strip() or not (is_after_removal and is_previous_blank):
            is_previous_blank, is_after_removal = not line.strip(), False
            yield re.sub(r"[ \0]*\0[ \0]*$|\0[ \0]*", "", line) if _REMOVED in line else line
