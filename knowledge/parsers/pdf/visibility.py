"""Finds the text of a PDF page that a viewer does not show, or shows struck out."""

import ctypes
import io
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw
from pdfminer.pdfdocument import PDFDocument
from pdfminer.pdfparser import PDFParser
from pdfminer.pdftypes import dict_value, list_value, str_value
from pdfminer.psexceptions import PSException
from pdfminer.utils import decode_text

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.pdf.bordered_tables import Edge
from knowledge.parsers.pdf.geometry import Span, group_into_lines
from knowledge.parsers.pdf.words import Box, get_address, rotate_box

_COMMENT_SUBTYPES = (raw.FPDF_ANNOT_TEXT, raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_POPUP)


class HiddenTextFinder:
    def __init__(self, data: bytes) -> None:
        self._data = data

    def find_objects(self, page: pdfium.PdfPage) -> set[int]:
        """Return the addresses of the text objects that are invisible or in a disabled layer."""
        hidden, invisible, images, visible_count = set(), [], [], 0
        for item in page.get_objects():
            if item.type == raw.FPDF_PAGEOBJ_IMAGE:
                images.append(_get_page_bounds(item))
            if item.type != raw.FPDF_PAGEOBJ_TEXT:
                continue
            if any(name in self._disabled_layers for name in _get_layer_names(item)):
                hidden.add(get_address(item.raw))
            elif raw.FPDFTextObj_GetTextRenderMode(item) == raw.FPDF_TEXTRENDERMODE_INVISIBLE:
                invisible.append(item)
            else:
                visible_count += 1
        # OCR software adds invisible text to what the page shows as an image or as outlines.
        if len(invisible) <= visible_count:
            hidden.update(
                get_address(item.raw) for item in invisible if not _overlaps(item, images)
            )
        return hidden

    @cached_property
    def _disabled_layers(self) -> set[str]:
        """PDFium does not expose the default state of optional content groups."""
        # PDFium repairs damaged files that pdfminer rejects.
        with suppress(PSException):
            catalog = PDFDocument(PDFParser(io.BytesIO(self._data))).catalog
            properties = dict_value(catalog.get("OCProperties", {}))
            disabled = list_value(dict_value(properties.get("D", {})).get("OFF", []))
            disabled_ids = {reference.objid for reference in disabled if reference}
            names: dict[bool, set[str]] = {True: set(), False: set()}
            for group in filter(None, list_value(properties.get("OCGs", []))):
                name = decode_text(str_value(dict_value(group).get("Name", b"")))
                names[group.objid in disabled_ids].add(name)
            return names[True] - names[False]
        return set()


def _get_page_bounds(item: pdfium.PdfObject) -> Box:
    bounds, container = item.get_bounds(), item.container
    while container is not None:
        bounds, container = container.get_matrix().on_rect(*bounds), container.container
    left, bottom, right, top = bounds
    return rotate_box(left, bottom, right, top, 0)


def _overlaps(item: pdfium.PdfObject, boxes: list[Box]) -> bool:
    left, top, right, bottom = _get_page_bounds(item)
    return any(left < b[2] and b[0] < right and top < b[3] and b[1] < bottom for b in boxes)


def _get_layer_names(item: pdfium.PdfObject | None) -> Iterator[str]:
    while item is not None:
        for index in range(raw.FPDFPageObj_CountMarks(item)):
            mark = raw.FPDFPageObj_GetMark(item, index)
            buffer, length = (ctypes.c_ushort * 256)(), ctypes.c_ulong()
            if raw.FPDFPageObjMark_GetParamStringValue(mark, b"Name", buffer, 512, length):
                yield bytes(buffer).decode("utf-16-le", "replace").rstrip("\0")
        item = item.container


def remove_comment_annotations(page: pdfium.PdfPage, builder: DocumentBuilder) -> None:
    """Flattening a form would otherwise make these annotations part of the page's text."""
    for index in reversed(range(raw.FPDFPage_GetAnnotCount(page))):
        annotation = raw.FPDFPage_GetAnnot(page, index)
        subtype = raw.FPDFAnnot_GetSubtype(annotation)
        raw.FPDFPage_CloseAnnot(annotation)
        if subtype in _COMMENT_SUBTYPES:
            builder.warn_omitted("comments")
            raw.FPDFPage_RemoveAnnot(page, index)


def mark_struck_words(
    page: pdfium.PdfPage, quarter_turns: int, words: list[Span], edges: list[Edge]
) -> None:
    """Mark the words under a strikeout annotation, or with a line drawn through their middle."""
    words_by_y = sorted(
        (word for word in words if not word.rotated), key=lambda word: word.vertical_center
    )
    y_centers = [word.vertical_center for word in words_by_y]
    drawn_lines = [
        (e["x0"], e["top"], e["x1"], e["bottom"]) for e in edges if e["orientation"] == "h"
    ]
    struck_ids: set[int] = set()
    for left, top, right, bottom in (*drawn_lines, *_get_strikeout_boxes(page, quarter_turns)):
        y = (top + bottom) / 2
        crossed = [
            word
            for word in words_by_y[bisect_left(y_centers, y - 8) : bisect_right(y_centers, y + 8)]
            if -0.12 < (y - word.vertical_center) / max(word.bottom - word.top, 1) < 0.17
            and min(right, word.right) - max(left, word.left) > 0.6 * (word.right - word.left)
        ]
        # A table's rule or a chart's grid line is much longer than the text that it crosses.
        if sum(word.right - word.left + 0.6 * word.size for word in crossed) > right - left:
            struck_ids.update(map(id, crossed))
    for line in group_into_lines(words) if struck_ids else ():
        for is_struck, group in groupby(line, key=lambda word: id(word) in struck_ids):
            if is_struck:
                _mark_run(list(group))


def _mark_run(words: list[Span]) -> None:
    starts_run = True
    for word, following in zip(words, [*words[1:], None], strict=True):
        ends_run = (
            following is None
            or word.text.endswith((".", "!", "?"))
            or word.measure_horizontal_gap(following) > 0.6 * word.size
        )
        word.text = f"{'~~' * starts_run}{word.text}{'~~' * ends_run}"
        starts_run = ends_run


def _get_strikeout_boxes(page: pdfium.PdfPage, quarter_turns: int) -> list[Box]:
    boxes = []
    for index in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation, quad = raw.FPDFPage_GetAnnot(page, index), raw.FS_QUADPOINTSF()
        if raw.FPDFAnnot_GetSubtype(annotation) == raw.FPDF_ANNOT_STRIKEOUT:
            for quad_index in range(raw.FPDFAnnot_CountAttachmentPoints(annotation)):
                raw.FPDFAnnot_GetAttachmentPoints(annotation, quad_index, quad)
                xs, ys = (quad.x1, quad.x2, quad.x3, quad.x4), (quad.y1, quad.y2, quad.y3, quad.y4)
                boxes.append(rotate_box(min(xs), min(ys), max(xs), max(ys), quarter_turns))
        raw.FPDFPage_CloseAnnot(annotation)
    return boxes
