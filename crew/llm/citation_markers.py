"""Writes native citations into a Markdown reply as ` [n]` markers, which the verifier reads.

A cited span can start or end anywhere, including inside a link, a number or code. Its marker
therefore goes at the end of each sentence, table row and code block that it overlaps.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from markdown_it import MarkdownIt
from markdown_it.token import Token

from knowledge.text import split_sentences

_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["reference", "inline"])
# A list item's number, inline code and a link. Punctuation in them does not end a sentence.
_ATOMIC_SPAN = re.compile(r"^[\s>]*\d+[.)](?=\s)|(`++).*?\1|\[[^\[\]]*\]\([^()]*\)")
# The last full stop of `a.m.` belongs to the abbreviation.
_FINAL_PUNCTUATION = re.compile(r"(?<![.!?])(?<!\.[^\W\d])[.!?؟।。！？:：]++$")
_CONTAINER_PREFIX = re.compile(r"[ \t>]*")
_WORD_CHARACTER = re.compile(r"[^\W_]")


@dataclass(frozen=True)
class _Unit:
    """A sentence, table row or code block at `text[start:end]`."""

    start: int
    end: int
    marker_offset: int
    marker_prefix: str = " "
    marker_suffix: str = ""
    is_code: bool = False


def insert_markers(spans: Sequence[tuple[str, Sequence[int]]]) -> str:
    """Join `spans`, each a piece of the reply with the evidence numbers that it cites."""
    # The parser counts a carriage return as a line break.
    texts = [re.sub(r"\r\n?", "\n", span_text) for span_text, _ in spans]
    text = "".join(texts)
    offsets = [0, *accumulate(map(len, texts))]
    cited_ranges = [
        (offsets[i], offsets[i + 1], span[1]) for i, span in enumerate(spans) if span[1]
    ]
    if not cited_ranges:
        return text
    for unit in reversed(list(_find_units(text))):
        markers = dict.fromkeys(
            f"[{number}]"
            for start, end, numbers in cited_ranges
            if _WORD_CHARACTER.search(text, max(start, unit.start), min(end, unit.end))
            for number in numbers
        )
        # The model may have written a marker as well.
        prose = "" if unit.is_code else _mask_atomic_spans(text[unit.start : unit.end])
        if new_markers := "".join(marker for marker in markers if marker not in prose):
            insertion = unit.marker_prefix + new_markers + unit.marker_suffix
            text = text[: unit.marker_offset] + insertion + text[unit.marker_offset :]
    return text


def _find_units(text: str) -> Iterator[_Unit]:
    lines = text.split("\n")
    line_offsets = [0, *accumulate(len(line) + 1 for line in lines)]
    is_in_table_header = False
    tokens = _PARSER.parse(text)
    for previous, token in zip([None, *tokens], tokens, strict=False):
        if token.type in ("thead_open", "thead_close"):
            is_in_table_header = token.nesting == 1
        if token.map is None:
            continue
        first_line, end_line = token.map
        start = line_offsets[first_line]
        if token.type in ("fence", "code_block"):
            yield _build_code_unit(token, lines[first_line:], start, end_line - first_line)
        elif token.type == "tr_open" and not is_in_table_header:
            end = start + len(lines[first_line].rstrip().removesuffix("|").rstrip())
            yield _Unit(start, end, end)
        elif token.type == "inline" and previous and previous.type not in ("th_open", "td_open"):
            for index in range(first_line, end_line):
                yield from _find_sentences(lines[index], line_offsets[index])


def _find_sentences(line: str, start: int) -> Iterator[_Unit]:
    for sentence in split_sentences(_mask_atomic_spans(line)):
        end = start + len(sentence.rstrip())
        yield _Unit(start, end, start + len(_FINAL_PUNCTUATION.sub("", sentence.rstrip())))
        start += len(sentence)


def _build_code_unit(token: Token, lines: list[str], start: int, line_count: int) -> _Unit:
    """The marker is a paragraph after the code. `lines` runs from the code to the reply's end."""
    end = start + len("\n".join(lines[:line_count]))
    indentation = ""
    prefix = "\n\n"
    if token.type == "fence":
        indentation = re.sub(r"[^\t>]", " ", lines[0].partition(token.markup)[0])
        prefix = f"\n{indentation}"
        last_line = _CONTAINER_PREFIX.sub("", lines[line_count - 1])
        if line_count == 1 or not last_line.startswith(token.markup):
            prefix = prefix + token.markup + prefix
    has_adjacent_line = "".join(lines[line_count : line_count + 1]).strip()
    suffix = f"\n{indentation.rstrip()}" if has_adjacent_line else ""
    return _Unit(start, end, end, prefix, suffix, is_code=True)


def _mask_atomic_spans(text: str) -> str:
    """Replace each `_ATOMIC_SPAN` with capital letters, so that all offsets stay the same."""
    return _ATOMIC_SPAN.sub(lambda match: "X" * len(match[0]), text)
