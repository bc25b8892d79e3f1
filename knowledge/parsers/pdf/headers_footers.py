"""Removes running headers, footers and page numbers, which interrupt the text on every page."""

import re
from collections import Counter

from knowledge.parsers.pdf.geometry import Span, Table

_MARGIN_LINES = 2
_MAX_HEADER_FONT_POINTS = 8
# A number alone, "Page 3", "3 of 9" or a long footer; not "Step 3" on the third page.
_PAGE_LINE = re.compile(r"^[\W\d]+$|\bpage\b|\d\D+\d|.{30}", re.IGNORECASE)
_Signature = tuple[int, str, int]


def remove_headers_and_footers(pages: list[list[Span | Table]]) -> list[list[Span | Table]]:
    """Keep only the first occurrence of each, which may be the document's only title."""
    margins = [_find_margin_lines(page, page_index) for page_index, page in enumerate(pages)]
    counts = Counter(
        signature for page in margins for signatures in page.values() for signature in signatures
    )
    repeated = {
        signature for signature, count in counts.items() if count >= max(3, 0.4 * len(pages))
    }
    seen: set[_Signature] = set()
    filtered_pages = []
    for page, margin in zip(pages, margins, strict=True):
        dropped_indexes = {index for index, signatures in margin.items() if signatures & seen}
        for index, signatures in margin.items():
            if signatures & repeated and isinstance(line := page[index], Span):
                # Otherwise it would be classified as a heading.
                line.bold, line.size = False, min(line.size, _MAX_HEADER_FONT_POINTS)
        filtered_pages.append(
            [item for index, item in enumerate(page) if index not in dropped_indexes]
        )
        seen.update(*(signatures & repeated for signatures in margin.values()))
    return filtered_pages


def _find_margin_lines(page: list[Span | Table], page_index: int) -> dict[int, set[_Signature]]:
    lines = sorted(
        ((index, item) for index, item in enumerate(page) if isinstance(item, Span)),
        key=lambda pair: pair[1].top,
    )
    if len(page) <= 2 * _MARGIN_LINES and len(lines) == len(page):
        return {}
    outermost = lines[:_MARGIN_LINES] + lines[-_MARGIN_LINES:]
    return {index: _compute_signatures(line, page_index) for index, line in outermost}


def _compute_signatures(line: Span, page: int) -> set[_Signature]:
    """Return keys shared by lines at one height that are equal except for the page number."""
    height, text = round(line.top / 4), line.text
    return {(height, text, 0)} | {
        (height, f"{text[: digits.start()]}#{text[digits.end() :]}", int(digits[0]) - page)
        for digits in re.finditer(r"\d{1,6}", text)
        if _PAGE_LINE.search(text)
    }
