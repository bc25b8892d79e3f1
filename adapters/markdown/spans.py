"""Styled text as a flat list of spans, which stays well formed when split at any offset."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import regex

# Leaves space for the label within the lowest message limit of any platform.
_MAX_LINK_CHARACTERS = 1200
_LINK_PATTERN = regex.compile(r"(?:https?://[^/?#\s]|mailto:)[!-~]+", regex.IGNORECASE)

BlockKind = Literal["text", "quote", "code"]


@dataclass(frozen=True)
class File:
    name: str
    text: str


@dataclass(frozen=True)
class Span:
    """Text in one style. `text` is never markup: a dialect escapes all of it."""

    text: str
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    link: str | None = None
    """Percent-encoded, and always http, https or mailto."""
    block: BlockKind = "text"
    language: str = ""
    """The language of a code block: a short identifier, or empty."""
    keep: bool = False
    """Adjacent spans with this flag are not split across messages."""
    file: File | None = None
    """A file to attach to the message that contains this span."""


@dataclass(frozen=True)
class Block:
    """Adjacent spans of one kind. The line breaks between blocks are in `text` blocks."""

    kind: BlockKind
    spans: tuple[Span, ...]


def group_blocks(spans: Iterable[Span]) -> Iterator[Block]:
    for kind, group in groupby(spans, lambda span: span.block):
        yield Block(kind, tuple(group))


def to_plain_text(spans: Iterable[Span]) -> str:
    """Return the visible text, without styles."""
    return "".join(span.text for span in spans)


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Merge adjacent spans of the same style, and drop empty spans."""
    styles = groupby((span for span in spans if span.text), lambda span: replace(span, text=""))
    return [replace(style, text=to_plain_text(group)) for style, group in styles]


def join_spans(span_lists: Iterable[list[Span]], separator: Span) -> list[Span]:
    """Like `str.join`, but skip the lists that have no text."""
    return [
        span
        for span_list in span_lists
        if to_plain_text(span_list)
        for span in (separator, *span_list)
    ][1:]


def is_safe_link(url: str) -> bool:
    """Other schemes can notify people, open apps or run scripts."""
    return len(url) <= _MAX_LINK_CHARACTERS and _LINK_PATTERN.fullmatch(url) is not None
