"""Text spans and their positions, in points from the top left of the upright page."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

LIST_MARKER = re.compile(r"[•◦▪■●○‣·*–\-\ue000-\uf8ff]|\(?(?:\d{1,2}|[a-z]|[ivx]{1,4})[.)]")


@dataclass(slots=True)
class Span:
    """A word, or several joined."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    size: float
    bold: bool = False
    after_space: bool = True
    rotated: bool = False
    """Its direction differs from that of most text on its page."""

    @property
    def vertical_center(self) -> float:
        return (self.top + self.bottom) / 2

    def is_level_with(self, other: Span) -> bool:
        overlap = min(self.bottom, other.bottom) - max(self.top, other.top)
        return overlap > 0.5 * min(self.bottom - self.top, other.bottom - other.top)

    def measure_horizontal_gap(self, other: Span) -> float:
        return max(other.left - self.right, self.left - other.right)


@dataclass(slots=True)
class Table:
    rows: list[list[str]]
    left: float
    right: float
    bottom: float


def merge_spans(spans: Sequence[Span]) -> Span:
    """Merge `spans` of one line into one span with their median font size."""
    return replace(
        sorted(spans, key=lambda span: span.size)[len(spans) // 2],
        text="".join(" " * span.after_space + span.text for span in spans).strip(),
        left=min(span.left for span in spans),
        top=min(span.top for span in spans),
        right=max(span.right for span in spans),
        bottom=max(span.bottom for span in spans),
        bold=all(span.bold for span in spans),
        after_space=True,
    )


def group_into_lines(spans: Iterable[Span]) -> list[list[Span]]:
    """Group consecutive `spans` into lines. Their order is that of the PDF content stream."""
    lines: list[list[Span]] = []
    for span in spans:
        last = lines[-1][-1] if lines else None
        if last and last.rotated == span.rotated and (span.rotated or last.is_level_with(span)):
            lines[-1].append(span)
        else:
            lines.append([span])
    return lines


def unwrap_lines(lines: Iterable[str]) -> str:
    """Join wrapped `lines` with spaces, except after a hyphen or within Chinese and Japanese."""
    parts: list[str] = []
    for line in filter(None, lines):
        if parts and not (is_unspaced(parts[-1][-1]) and is_unspaced(line[0])):
            parts.append("" if re.search(r"\w[-\xad]$", parts[-1][-2:]) else " ")
        parts.append(line)
    return "".join(parts)


def is_unspaced(character: str) -> bool:
    return unicodedata.east_asian_width(character) in "WF" and not "가" <= character <= "힣"
