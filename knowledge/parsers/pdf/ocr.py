"""Reads scanned pages with RapidOCR, whose models come inside its package."""

import os
import re
import signal
from functools import cache
from importlib.util import find_spec
from itertools import groupby
from typing import Any

import pypdfium2 as pdfium

from knowledge.parsers.limits import SECONDS_PER_SCANNED_PAGE, extend_time_limit
from knowledge.parsers.pdf.borderless_tables import is_prose
from knowledge.parsers.pdf.geometry import Span, group_into_lines

_MAX_SIDE_PIXELS = 1800
_LINE_END_HYPHEN = re.compile(r"(?<=[^\W\d])-$")


def is_installed() -> bool:
    return find_spec("rapidocr") is not None


def recognize_page(page: pdfium.PdfPage) -> list[Span]:
    # OCR is a hundred times slower than reading text, so it also extends the wall-clock limit.
    for timer in (signal.ITIMER_PROF, signal.ITIMER_REAL):
        extend_time_limit(SECONDS_PER_SCANNED_PAGE, timer)
    scale = _MAX_SIDE_PIXELS / max(page.get_size())
    result = _load_engine()(page.render(scale=scale).to_numpy())
    if not getattr(result, "txts", None):
        return []
    corners = result.boxes / scale
    boxes = [(*box.min(axis=0).tolist(), *box.max(axis=0).tolist()) for box in corners]
    # Box heights vary with the letters in them, so they cannot tell a heading from text.
    size = sorted(bottom - top for _, top, _, bottom in boxes)[len(boxes) // 2] * 0.8
    spans = [
        Span(_LINE_END_HYPHEN.sub("\xad", text), left, top, right, bottom, size)
        for text, (left, top, right, bottom) in zip(result.txts, boxes, strict=True)
    ]
    # Vertical text in a margin overlaps many lines, and belongs to none.
    vertical_spans = [
        s for s in spans if len(s.text) > 2 and s.bottom - s.top > 2 * (s.right - s.left)
    ]
    for span in spans:
        span.rotated = any(
            s.left - size < span.left and span.right < s.right + size for s in vertical_spans
        )
    horizontal_spans = [span for span in spans if not span.rotated]
    return _sort_in_reading_order(horizontal_spans) + [span for span in spans if span.rotated]


def _sort_in_reading_order(spans: list[Span]) -> list[Span]:
    """Sort `spans` by row, but by column where there is prose on both sides of a gutter."""
    if not spans:
        return []
    left, right = min(span.left for span in spans), max(span.right for span in spans)
    gutter = min(
        (left + (right - left) * percent / 100 for percent in range(25, 76)),
        key=lambda x: sum(span.left <= x <= span.right for span in spans),
    )
    ordered: list[Span] = []
    spans_by_y = sorted(spans, key=lambda span: span.vertical_center)
    for crosses, group in groupby(spans_by_y, key=lambda span: span.left <= gutter <= span.right):
        band = list(group)
        sides = [[s for s in band if s.right < gutter], [s for s in band if s.left > gutter]]
        if not crosses and all(side and is_prose(side) for side in sides):
            ordered += (span for side in sides for span in _sort_in_reading_order(side))
        else:
            for line in group_into_lines(band):
                ordered += sorted(line, key=lambda span: span.left)
    return ordered


@cache
def _load_engine() -> Any:
    # ONNX Runtime reads this when it is imported.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    from rapidocr import RapidOCR

    return RapidOCR(params={"EngineConfig.onnxruntime.intra_op_num_threads": 1})
