"""Detects tables with drawn borders. PDFium finds the edges, and pdfplumber the cells."""

import ctypes
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Any

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pdfplumber import table as plumber

from knowledge.parsers.merged_cells import Cell, expand_merged_cells
from knowledge.parsers.pdf.geometry import Span, Table, group_into_lines, merge_spans, unwrap_lines
from knowledge.parsers.pdf.words import Box, rotate_box
from knowledge.parsers.table_detection import replace_cell_text

Edge = dict[str, Any]
_TOLERANCE_POINTS = 3
# Above these limits, the page is assumed to be a drawing or a map.
_MAX_SEGMENTS = 30_000
_MAX_INTERSECTIONS = 10_000
_MAX_CELL_WORDS = 300


def detect_bordered_tables(edges: list[Edge], words: list[Span]) -> list[Span | Table]:
    """Return `words`, with the words inside each table replaced by that table."""
    items: list[Span | Table | None] = list(words)
    indexes_by_y = sorted(range(len(words)), key=lambda index: words[index].vertical_center)
    y_centers = [words[index].vertical_center for index in indexes_by_y]
    for cells in _find_cell_grids(edges):
        contents = {
            (left, top, right, bottom): sorted(
                index
                for index in indexes_by_y[
                    bisect_left(y_centers, top) : bisect_left(y_centers, bottom)
                ]
                if items[index] is words[index]
                and left <= (words[index].left + words[index].right) / 2 < right
            )
            for left, top, right, bottom in cells
        }
        contained_indexes = [index for indexes in contents.values() for index in indexes]
        table = _build_table(
            {cell: [words[i] for i in word_indexes] for cell, word_indexes in contents.items()}
        )
        if table is not None and len(contained_indexes) == len(set(contained_indexes)):
            for index in contained_indexes:
                items[index] = None
            items[min(contained_indexes)] = table
    return [item for item in items if item is not None]


def _build_table(contents: dict[Box, list[Span]]) -> Table | None:
    if any(len(words) > _MAX_CELL_WORDS for words in contents.values()):
        return None
    lefts = sorted({cell[0] for cell in contents})
    tops = sorted({cell[1] for cell in contents})
    cells = [
        Cell(
            "\n".join(merge_spans(line).text for line in group_into_lines(words)),
            range(tops.index(top), bisect_right(tops, bottom - 1)),
            range(lefts.index(left), bisect_right(lefts, right - 1)),
        )
        for (left, top, right, bottom), words in contents.items()
    ]
    rows = [
        list(map(replace_cell_text, texts, row, strict=True))
        for texts in expand_merged_cells(cells)
        for row in _split_unbordered_rows(texts)
    ]
    if sum(sum(map(bool, row)) > 1 for row in rows) < 2:
        return None
    return Table(rows, lefts[0], max(c[2] for c in contents), max(c[3] for c in contents))


def _split_unbordered_rows(texts: list[str]) -> list[list[str]]:
    """Split a row into one row per line if a numeric column shows that borders were omitted."""
    cells = [text.splitlines() for text in texts]
    filled = [lines for lines in cells if lines]
    has_numeric_column = any(
        all(len(line) < 16 and any(map(str.isdigit, line)) for line in lines) for lines in filled
    )
    if has_numeric_column and len(filled) > 1 and len({len(lines) for lines in filled}) == 1:
        return [[lines[n] if lines else "" for lines in cells] for n in range(len(filled[0]))]
    return [[unwrap_lines(lines) for lines in cells]]


def _find_cell_grids(edges: list[Edge]) -> list[list[Box]]:
    edges = _merge_edges(edges)
    horizontal_edges = [edge for edge in edges if edge["orientation"] == "h"]
    vertical_edges = [edge for edge in edges if edge["orientation"] == "v"]
    if not 0 < len(horizontal_edges) * len(vertical_edges) <= _MAX_INTERSECTIONS:
        return []
    edges = _merge_edges([*edges, *_infer_outer_borders(horizontal_edges, vertical_edges)])
    intersections = plumber.edges_to_intersections(edges, _TOLERANCE_POINTS, _TOLERANCE_POINTS)
    return plumber.cells_to_tables(plumber.intersections_to_cells(intersections))


def _merge_edges(edges: list[Edge]) -> list[Edge]:
    merged = plumber.merge_edges(
        edges, _TOLERANCE_POINTS, _TOLERANCE_POINTS, _TOLERANCE_POINTS, _TOLERANCE_POINTS
    )
    return [edge for edge in merged if max(edge["width"], edge["height"]) > _TOLERANCE_POINTS]


def _infer_outer_borders(
    horizontal_edges: list[Edge], vertical_edges: list[Edge]
) -> Iterator[Edge]:
    """Yield the left and right borders, which many tables omit."""
    for vertical_edge in vertical_edges:
        crossing = [
            edge
            for edge in horizontal_edges
            if edge["x0"] - _TOLERANCE_POINTS < vertical_edge["x0"] < edge["x1"] + _TOLERANCE_POINTS
            and vertical_edge["top"] - _TOLERANCE_POINTS
            < edge["top"]
            < vertical_edge["bottom"] + _TOLERANCE_POINTS
        ]
        if len(crossing) > 1:
            for x in min(edge["x0"] for edge in crossing), max(edge["x1"] for edge in crossing):
                yield _build_edge((x, vertical_edge["top"], x, vertical_edge["bottom"]))


def _build_edge(box: Box) -> Edge:
    left, top, right, bottom = box
    width, height = right - left, bottom - top
    return {
        "orientation": "h" if width > height else "v",
        "x0": left, "x1": right, "top": top, "bottom": bottom, "doctop": top,
        "width": width, "height": height,
    }  # fmt: skip


def find_edges(page: pdfium.PdfPage, quarter_turns: int) -> list[Edge]:
    edges = []
    segment_count = 0
    for path in page.get_objects(filter=[raw.FPDF_PAGEOBJ_PATH]):
        segment_count += raw.FPDFPath_CountSegments(path)
        if segment_count > _MAX_SEGMENTS:
            return []
        for (x0, y0), (x1, y1) in _extract_line_segments(path):
            if min(abs(x1 - x0), abs(y1 - y0)) < 1 < max(abs(x1 - x0), abs(y1 - y0)):
                box = rotate_box(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1), quarter_turns)
                edges.append(_build_edge(box))
    return edges


def _extract_line_segments(
    path: pdfium.PdfObject,
) -> Iterator[tuple[tuple[float, float], tuple[float, float]]]:
    matrix, container = path.get_matrix(), path.container
    while container is not None:
        matrix, container = matrix.multiply(container.get_matrix()), container.container
    x, y = ctypes.c_float(), ctypes.c_float()
    previous_point = (0.0, 0.0)
    for index in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, index)
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        point = matrix.on_point(x.value, y.value)
        if raw.FPDFPathSegment_GetType(segment) == raw.FPDF_SEGMENT_LINETO:
            yield previous_point, point
        previous_point = point
