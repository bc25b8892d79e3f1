"""Detects aligned text without borders: a table, or columns of prose."""

from collections.abc import Iterator
from statistics import mean, median

from knowledge.parsers.pdf.geometry import (
    LIST_MARKER,
    Span,
    Table,
    group_into_lines,
    merge_spans,
    unwrap_lines,
)

Column = tuple[float, float]


def detect_lines_and_tables(words: list[Span]) -> Iterator[Span | Table]:
    lines = [_split_at_gaps(line) for line in group_into_lines(words)]
    start = 0
    while start < len(lines):
        end, columns = _find_aligned_run(lines, start)
        segments = [segment for line in lines[start:end] for segment in line]
        column_segments = [
            [p for p in segments if left <= p.left <= right] for left, right in columns
        ]
        rows = _build_rows(segments, columns)
        if len(column_segments) > 1 and all(map(is_prose, column_segments)):
            yield from (segment for spans in column_segments for segment in spans)
        elif sum(sum(map(bool, row)) > 1 for row in rows) >= (2 if len(columns) > 2 else 3):
            yield Table(rows, columns[0][0], columns[-1][1], segments[-1].bottom)
        else:
            end = start + 1
            yield merge_spans(lines[start])
        start = end


def _split_at_gaps(line: list[Span]) -> list[Span]:
    """Split `line` at gaps that are too wide for a space."""
    segments = [[line[0]]]
    for word in line[1:]:
        last = segments[-1]
        is_marker = len(segments) == len(last) == 1 and LIST_MARKER.fullmatch(last[0].text)
        gap = min(word.measure_horizontal_gap(previous) for previous in last)
        if gap > 0.9 * word.size and not (is_marker or word.rotated):
            segments.append([])
        segments[-1].append(word)
    return [merge_spans(segment) for segment in segments]


def _find_aligned_run(lines: list[list[Span]], start: int) -> tuple[int, list[Column]]:
    """Return the end index of the lines from `start` that share columns, and those columns."""
    columns = _extend_columns([], lines[start])
    run = start + 1, columns
    if len(columns) < 2:
        return run
    top, bottom = lines[start][0].top, lines[start][0].bottom
    for index in range(start + 1, len(lines)):
        line = lines[index]
        widened = _extend_columns(columns, line)
        spans_columns = any(sum(a < p.right and p.left < b for a, b in columns) > 1 for p in line)
        is_distant = line[0].top - bottom > 2.5 * line[0].size or line[0].bottom < top
        if spans_columns or is_distant or line[0].rotated or len(widened) < len(columns):
            break
        columns, bottom = widened, max(bottom, line[0].bottom)
        # A last line in the first column alone is the text that follows the table.
        if max(segment.left for segment in line) > columns[0][1]:
            run = index + 1, columns
    return run


def _extend_columns(columns: list[Column], line: list[Span]) -> list[Column]:
    merged: list[Column] = []
    for left, right in sorted([*columns, *((segment.left, segment.right) for segment in line)]):
        if merged and left <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], right)
        else:
            merged.append((left, right))
    return merged


def is_prose(spans: list[Span]) -> bool:
    """Return whether `spans` are long lines that fill a column and mostly start mid-sentence."""
    median_width = median(line.right - line.left for line in spans)
    return (
        len(spans) > 2
        and mean(len(line.text.encode()) for line in spans) > 22
        and mean(line.right - line.left > 0.85 * median_width for line in spans) > 0.6
        and mean(line.text[:1].isupper() or line.text[:1].isdigit() for line in spans) < 0.5
    )


def _build_rows(segments: list[Span], columns: list[Column]) -> list[list[str]]:
    rows: list[list[list[str]]] = []
    bottom = 0.0
    for line in group_into_lines(sorted(segments, key=lambda segment: segment.vertical_center)):
        cells = [[p.text for p in line if left <= p.left <= right] for left, right in columns]
        is_close = bool(rows) and line[0].top - bottom < line[0].size / 2
        is_continuation = all(segment.text[:1].islower() for segment in line) and not all(cells)
        if is_close and (is_continuation or (not cells[0] and len(line) <= len(columns) / 2)):
            for cell, continuation in zip(rows[-1], cells, strict=True):
                cell.extend(continuation)
        else:
            rows.append(cells)
        bottom = max(segment.bottom for segment in line)
    return [[unwrap_lines(cell) for cell in row] for row in rows]
