"""The words of a PDF page, with their boxes."""

import ctypes
import math
import unicodedata
from collections import Counter
from dataclasses import dataclass
from itertools import groupby

import pypdfium2 as pdfium
import pypdfium2.raw as raw

from knowledge.parsers.pdf.geometry import Span, is_unspaced

_LINE_END_HYPHENS = "\x02\ufffe"
_BOLD_NAMES = (b"bold", b"black", b"heavy", b"-medi", b"cmbx")
Box = tuple[float, float, float, float]


def rotate_box(left: float, bottom: float, right: float, top: float, quarter_turns: int) -> Box:
    """Return (left, top, right, bottom) for text rotated left by `quarter_turns` * 90 degrees."""
    for _ in range(quarter_turns):
        left, bottom, right, top = bottom, -right, top, -left
    return left, -top, right, -bottom


def get_address(handle: raw.FPDF_PAGEOBJECT) -> int:
    return ctypes.cast(handle, ctypes.c_void_p).value or 0


@dataclass(slots=True)
class _Glyph:
    text: str
    index: int
    box: Box
    after_space: bool


class PageText:
    def __init__(self, page: pdfium.PdfPage, hidden_objects: set[int]) -> None:
        """`hidden_objects` holds the addresses of the text objects to skip."""
        self._hidden_objects = hidden_objects
        self._text = page.get_textpage()
        self._handle = self._text.raw
        self._character_count = self._text.count_chars()
        sample = Counter(
            self._get_rotation_and_scale(index)[0] for index in range(0, self._character_count, 17)
        )
        self.quarter_turns = sample.most_common(1)[0][0] if sample else 0

    def extract_words(self) -> list[Span]:
        words: list[list[_Glyph]] = []
        for glyph in self._extract_glyphs():
            if words and not glyph.after_space and _try_join_glyph(words[-1][-1], glyph):
                words[-1].append(glyph)
            else:
                words.append([glyph])
        return [self._build_span(word) for word in words]

    def _extract_glyphs(self) -> list[_Glyph]:
        glyphs: list[_Glyph] = []
        box = raw.FS_RECTF()
        after_space = True
        for index in range(self._character_count):
            character = chr(min(raw.FPDFText_GetUnicode(self._handle, index), 0x10FFFF))
            if character.isspace() or self._is_hidden(index):
                after_space = True
                continue
            raw.FPDFText_GetLooseCharBox(self._handle, index, box)
            rotated_box = rotate_box(box.left, box.bottom, box.right, box.top, self.quarter_turns)
            text = "\xad" if character in _LINE_END_HYPHENS else character
            if after_space and glyphs and unicodedata.combining(character):
                after_space = False
            glyphs.append(_Glyph(text, index, rotated_box, after_space))
            after_space = False
        return glyphs

    def _is_hidden(self, index: int) -> bool:
        return bool(self._hidden_objects) and (
            get_address(raw.FPDFText_GetTextObject(self._handle, index)) in self._hidden_objects
        )

    def _build_span(self, glyphs: list[_Glyph]) -> Span:
        lefts, tops, rights, bottoms = zip(*(glyph.box for glyph in glyphs), strict=True)
        index = glyphs[0].index
        quarter_turns, scale = self._get_rotation_and_scale(index)
        size = raw.FPDFText_GetFontSize(self._handle, index) * scale
        height = max(bottoms[0] - tops[0], 1)
        font = ctypes.create_string_buffer(128)
        raw.FPDFText_GetFontInfo(self._handle, index, font, len(font), None)
        return Span(
            _decode_glyphs(glyphs),
            min(lefts),
            min(tops),
            max(rights),
            max(bottoms),
            # Bitmap fonts state meaningless sizes.
            size=size if height / 4 < size < height * 4 else height,
            bold=any(name in font.value.lower() for name in _BOLD_NAMES),
            after_space=glyphs[0].after_space,
            rotated=quarter_turns != self.quarter_turns,
        )

    def _get_rotation_and_scale(self, index: int) -> tuple[int, float]:
        matrix = raw.FS_MATRIX()
        raw.FPDFText_GetMatrix(self._handle, index, matrix)
        quarter_turns = round(math.atan2(matrix.b, matrix.a) / (math.pi / 2)) % 4
        return quarter_turns, math.hypot(matrix.c, matrix.d)


def _try_join_glyph(previous: _Glyph, glyph: _Glyph) -> bool:
    """Return whether both glyphs are in one word. Mark a superscript digit or a gap in `glyph`."""
    (left, top, right, bottom), box = previous.box, glyph.box
    height = max(bottom - top, box[3] - box[1])
    if max(box[0] - right, left - box[2]) > height / 5:
        glyph.after_space = not (is_unspaced(previous.text[-1]) and is_unspaced(glyph.text))
        return False
    if box[3] < bottom - height / 5 and box[3] - box[1] < 0.85 * height and glyph.text.isdigit():
        glyph.text = f"^{glyph.text}"
    return min(bottom, box[3]) > max(top, box[1]) + height / 4


def _decode_glyphs(glyphs: list[_Glyph]) -> str:
    text = "".join(glyph.text for glyph in glyphs)
    if text.isascii():
        return text
    if any(unicodedata.bidirectional(character) == "AL" for character in text):
        # PDFium reverses a right-to-left run letter by letter, the letters of a ligature too.
        ligatures = groupby(glyphs, key=lambda glyph: glyph.box)
        text = "".join(glyph.text for _, parts in ligatures for glyph in reversed(list(parts)))
    # Emoji arrive as surrogate pairs; ligatures and Kangxi radicals stand for ordinary letters.
    text = text.encode("utf-16", "surrogatepass").decode("utf-16", "ignore")
    return "".join(
        unicodedata.normalize("NFKC", character)
        if "\ufb00" <= character <= "\ufdff"
        or "\ufe70" <= character <= "\ufefc"
        or "\u2f00" <= character <= "\u2fdf"
        else character
        for character in text
    )
