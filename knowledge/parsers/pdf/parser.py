"""Parses PDF: PDFium extracts words and edges, and the sibling modules infer the layout."""

import ctypes
import re
from collections.abc import Iterator
from contextlib import closing
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.limits import (
    MAX_SCANNED_PAGES,
    SECONDS_PER_PAGE,
    check_page_count,
    extend_time_limit,
)
from knowledge.parsers.links import extract_link_target
from knowledge.parsers.pdf import ocr
from knowledge.parsers.pdf.bordered_tables import detect_bordered_tables, find_edges
from knowledge.parsers.pdf.borderless_tables import detect_lines_and_tables
from knowledge.parsers.pdf.geometry import Span, Table
from knowledge.parsers.pdf.paragraphs import write_pages
from knowledge.parsers.pdf.visibility import (
    HiddenTextFinder,
    mark_struck_words,
    remove_comment_annotations,
)
from knowledge.parsers.pdf.words import PageText, rotate_box

# A scanner's stamp or page number is not a text layer.
_MAX_SCANNED_PAGE_WORDS = 8
_GENERATED_TITLE = re.compile(r"^(untitled|microsoft |about:|\(|powerpoint )|\.\w{2,4}$", re.I)
_OCR_REQUIRED_MESSAGE = "no text layer; install Deskcrew's `ocr` extra to read scans"


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    with closing(_open_pdf(data)) as document:
        check_page_count(len(document))
        pages, scanned_indexes = [], []
        finder = HiddenTextFinder(data)
        for index in range(len(document)):
            extend_time_limit(SECONDS_PER_PAGE)
            _flatten_fields(document, index, builder)
            with closing(document[index]) as page:
                remove_comment_annotations(page, builder)
                if hidden_objects := finder.find_objects(page):
                    builder.warn_omitted("hidden text")
                text = PageText(page, hidden_objects)
                words = [word for word in text.extract_words() if word.text]
                if len(words) <= _MAX_SCANNED_PAGE_WORDS and _is_image_page(page, words):
                    scanned_indexes.append(index)
                edges = find_edges(page, text.quarter_turns)
                mark_struck_words(page, text.quarter_turns, words, edges)
                _append_link_targets(document, page, text.quarter_turns, words)
                pages.append(list(_analyze_layout(detect_bordered_tables(edges, words))))
        _read_scanned_pages(document, scanned_indexes, pages, builder)
        write_pages(pages, builder)
        title = document.get_metadata_value("Title").strip()
        if not builder.title and not _GENERATED_TITLE.search(title):
            builder.title = title


def _open_pdf(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise UnreadableDocumentError(
                "the file is password-protected; save a copy without the password"
            ) from error
        raise


def _flatten_fields(document: pdfium.PdfDocument, index: int, builder: DocumentBuilder) -> None:
    """Flatten form field values into page `index`. This takes effect when the page is reloaded."""
    if document.get_formtype() != raw.FORMTYPE_NONE:
        with closing(document[index]) as page:
            if not any(_extract_links(document, page)):
                remove_comment_annotations(page, builder)
                raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)


def _extract_links(
    document: pdfium.PdfDocument, page: pdfium.PdfPage
) -> Iterator[tuple[str, raw.FS_RECTF]]:
    position, link = ctypes.c_int(0), raw.FPDF_LINK()
    while raw.FPDFLink_Enumerate(page, position, ctypes.byref(link)):
        target, area = ctypes.create_string_buffer(2048), raw.FS_RECTF()
        raw.FPDFAction_GetURIPath(document, raw.FPDFLink_GetAction(link), target, len(target))
        if target.value and raw.FPDFLink_GetAnnotRect(link, area):
            yield target.value.decode(errors="replace"), area


def _append_link_targets(
    document: pdfium.PdfDocument, page: pdfium.PdfPage, quarter_turns: int, words: list[Span]
) -> None:
    """Append each link's URL to its sentence, unless the page already contains the URL."""
    page_text = "".join(word.text for word in words)
    for target, area in _extract_links(document, page):
        low, high = sorted((area.bottom, area.top))
        left, top, right, bottom = rotate_box(area.left, low, area.right, high, quarter_turns)
        linked_indexes = [
            index
            for index, word in enumerate(words)
            if top < word.vertical_center < bottom and word.left < right and left < word.right
        ]
        url = extract_link_target(target, page_text)
        if url and linked_indexes:
            following_words = words[linked_indexes[-1] : linked_indexes[-1] + 30]
            last = next(
                (word for word in following_words if word.text.endswith(".")), following_words[0]
            )
            stem = last.text.removesuffix(".")
            last.text = f"{stem} ({url}){last.text[len(stem) :]}"
            page_text += url


def _analyze_layout(items: list[Span | Table]) -> Iterator[Span | Table]:
    for is_table, group in groupby(items, key=lambda item: isinstance(item, Table)):
        if is_table:
            yield from group
        else:
            yield from detect_lines_and_tables([item for item in group if isinstance(item, Span)])


def _is_image_page(page: pdfium.PdfPage, words: list[Span]) -> bool:
    """Return whether a page with almost no `words` has graphical content."""
    if not words:
        return bool(raw.FPDFPage_CountObjects(page))
    width, height = page.get_size()
    bounds = (image.get_bounds() for image in page.get_objects(filter=[raw.FPDF_PAGEOBJ_IMAGE]))
    image_area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return bool(image_area > 0.8 * width * height)


def _read_scanned_pages(
    document: pdfium.PdfDocument,
    scanned_indexes: list[int],
    pages: list[list[Span | Table]],
    builder: DocumentBuilder,
) -> None:
    if not scanned_indexes:
        return
    if not ocr.is_installed():
        if len(scanned_indexes) > len(pages) / 2:
            raise UnreadableDocumentError(f"it is a scanned PDF with {_OCR_REQUIRED_MESSAGE}")
        numbers = ", ".join(str(index + 1) for index in scanned_indexes)
        builder.warnings.append(
            f"these pages were not read: {numbers}. They have {_OCR_REQUIRED_MESSAGE}"
        )
        return
    if len(scanned_indexes) > MAX_SCANNED_PAGES:
        raise UnreadableDocumentError(
            f"it has more scanned pages than the limit of {MAX_SCANNED_PAGES}; split it"
        )
    for index in scanned_indexes:
        with closing(document[index]) as page:
            pages[index] = list(detect_lines_and_tables(ocr.recognize_page(page))) or pages[index]
