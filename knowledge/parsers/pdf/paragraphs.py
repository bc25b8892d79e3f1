"""Joins the lines of a document's pages into paragraphs, and tells headings from text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from knowledge.parsers.builder import DocumentBuilder, collapse_whitespace
from knowledge.parsers.pdf.geometry import LIST_MARKER, Span, Table, unwrap_lines
from knowledge.parsers.pdf.headers_footers import remove_headers_and_footers
from knowledge.parsers.table_detection import add_table, has_numeric_cell, replace_cell_text

_SENTENCE_END = re.compile(r"[.!?:][\"”’)]?(?:\s|$)|[。！？]")
_HYPHENATED_WORD = re.compile(r"(?<![\w-])([\w-]+)\xad(\w+)")
_MAX_HEADING_CHARACTERS = 150
_MAX_BODY_FONT_POINTS = 13


@dataclass(slots=True)
class _Paragraph:
    text: str
    size: float
    bold: bool
    bottom: float

    @property
    def style(self) -> tuple[float, bool]:
        return round(self.size * 2) / 2, self.bold


def write_pages(pages: list[list[Span | Table]], builder: DocumentBuilder) -> None:
    page_items = [list(_group_paragraphs(page)) for page in remove_headers_and_footers(pages)]
    for previous_page, next_page in pairwise(page_items):
        _repeat_header(previous_page, next_page)
        _join_split_sentence(previous_page, next_page)
    paragraphs = [item for page in page_items for item in page if isinstance(item, _Paragraph)]
    words = {word for item in paragraphs for word in re.findall(r"[\w\xad-]+", item.text.lower())}
    body_style = _detect_body_style(page_items)
    styles = sorted(
        {item.style for item in paragraphs if _is_heading(item, body_style)}, reverse=True
    )
    largest = [
        item for item in paragraphs if item.style in styles[:1] and _is_heading(item, body_style)
    ]
    if len(largest) == 1 and largest[0] in page_items[0][:5]:
        builder.title = collapse_whitespace(_dehyphenate_text(largest[0].text, words))
    for number, page in enumerate(page_items, start=1):
        builder.start_location(f"page {number}", keep_headings=True)
        for item in page:
            if isinstance(item, Table):
                add_table(
                    [
                        [replace_cell_text(cell, _dehyphenate_text(cell, words)) for cell in row]
                        for row in item.rows
                    ],
                    builder,
                )
            elif _is_heading(item, body_style):
                builder.add_heading(
                    styles.index(item.style) + 1, _dehyphenate_text(item.text, words)
                )
            else:
                builder.add_text(_dehyphenate_text(item.text, words))


def _group_paragraphs(page: list[Span | Table]) -> Iterator[_Paragraph | Table]:
    spans = [item for item in page if isinstance(item, Span)]
    gaps = [b.top - a.bottom for a, b in pairwise(spans) if 0 < b.top - a.top < 3 * a.size]
    # The usual gap within a paragraph: most gaps are that or wider.
    leading = median_low(sorted(gaps)[: len(gaps) // 2 + 1]) if gaps else 0.0
    lines: list[Span] = []
    for item in page:
        if lines and not (isinstance(item, Span) and _is_continuation(lines[-1], item, leading)):
            yield _build_paragraph(lines)
            lines = []
        if isinstance(item, Table):
            yield item
        else:
            lines.append(item)
    if lines:
        yield _build_paragraph(lines)


def _is_continuation(last: Span, line: Span, leading: float) -> bool:
    continues_sentence = line.text[:1].islower() and not _SENTENCE_END.search(last.text[-1:])
    if abs(last.size - line.size) > 0.1 * last.size or last.rotated != line.rotated:
        return False
    if LIST_MARKER.fullmatch(line.text.split(" ")[0]) and not last.text.endswith("\xad"):
        return False
    if continues_sentence:
        return True
    is_below = last.top < line.top < last.bottom + leading + 0.35 * line.size
    is_indented = line.left - last.left > 0.7 * line.size and last.text.endswith(".")
    same_weight = last.bold == line.bold or line.size > _MAX_BODY_FONT_POINTS
    return is_below and last.measure_horizontal_gap(line) < 0 and same_weight and not is_indented


def _build_paragraph(lines: list[Span]) -> _Paragraph:
    """Join `lines`, keeping a line break where the next word would have fitted on the line."""
    margin = max(line.right for line in lines)
    runs = [[lines[0].text]]
    for last, line in pairwise(lines):
        word = (line.right - line.left) * len(line.text.split(" ")[0]) / max(len(line.text), 1)
        is_below = last.top < line.top and line.measure_horizontal_gap(last) < 0
        next_word_fits = last.right + word + 2 * line.size < margin
        if is_below and next_word_fits and not last.text.endswith("\xad"):
            runs.append([])
        runs[-1].append(line.text)
    text = "\n".join(map(unwrap_lines, runs))
    return _Paragraph(text, lines[0].size, all(line.bold for line in lines), lines[-1].bottom)


def _repeat_header(
    previous_page: list[_Paragraph | Table], next_page: list[_Paragraph | Table]
) -> None:
    """Copy the header to a table that continues on `next_page`, even after a footer."""
    lowest = sorted(previous_page, key=lambda item: item.bottom, reverse=True)[:3]
    last = next((item for item in lowest if isinstance(item, Table)), None)
    first = min(next_page, key=lambda item: item.bottom, default=None)
    if last is None or not isinstance(first, Table):
        return
    header = last.rows[0]
    is_aligned = abs(last.left - first.left) < 12 and abs(last.right - first.right) < 40
    has_own_header = header in first.rows[:3] or has_numeric_cell(first.rows[1]) > has_numeric_cell(
        first.rows[0]
    )
    if is_aligned and len(header) == len(first.rows[0]) and not has_own_header:
        first.rows.insert(0, header)


def _join_split_sentence(
    previous_page: list[_Paragraph | Table], next_page: list[_Paragraph | Table]
) -> None:
    """Move the end of a sentence back to `previous_page`, past a footer or footnotes."""
    first = next(
        (p for p in next_page[:2] if isinstance(p, _Paragraph) and p.text[:1].islower()), None
    )
    if first is None or not (end := _SENTENCE_END.search(first.text)):
        return
    for last in reversed(previous_page):
        if isinstance(last, _Paragraph) and last.style == first.style and len(last.text) > 40:
            if not _SENTENCE_END.search(last.text[-2:]):
                last.text = unwrap_lines([last.text, first.text[: end.end()].strip()])
                first.text = first.text[end.end() :]
            return


def _detect_body_style(pages: list[list[_Paragraph | Table]]) -> tuple[float, bool]:
    character_counts: Counter[tuple[float, bool]] = Counter()
    for page in pages:
        for item in page:
            if isinstance(item, _Paragraph):
                character_counts[item.style] += len(item.text)
    return character_counts.most_common(1)[0][0] if character_counts else (0, False)


def _is_heading(paragraph: _Paragraph, body_style: tuple[float, bool]) -> bool:
    (size, bold), (body_size, body_is_bold) = paragraph.style, body_style
    is_emphasized = size > 1.15 * body_size or (bold and not body_is_bold and size >= body_size)
    text = paragraph.text
    return (
        is_emphasized
        and len(text) <= _MAX_HEADING_CHARACTERS
        and sum(map(str.isalpha, text)) > 1
        and not text.endswith((".", ",", "。"))
    )


def _dehyphenate_text(text: str, words: set[str]) -> str:
    """Remove each line-end hyphen, unless the document's `words` indicate a compound."""

    def join_word(match: re.Match[str]) -> str:
        start, end = match[1].lower(), match[2].lower()
        is_compound = start + end not in words and (
            f"{start}-{end}" in words
            or not (start.isalpha() and match[2].isalpha() and match[2].islower())
            or (min(len(start), len(end)) > 3 and {start, end} <= words)
        )
        return match[1] + "-" * is_compound + match[2]

    return _HYPHENATED_WORD.sub(join_word, text) if "\xad" in text else text
