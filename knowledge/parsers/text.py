"""Plain text: paragraphs, and headings that are underlined."""

import re

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.front_matter import detect_draft

_UNDERLINED = re.compile(r"(?:[=~-]{3,}\n)?([^\n]+)\n[ \t]*([=~-])\2{2,}[ \t]*(?:\n|$)")
_PARAGRAPH_END = re.compile(r"\n\s*\n|\Z")


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    read_paragraphs(builder.decode_text(data), builder)


def read_paragraphs(text: str, builder: DocumentBuilder) -> None:
    detect_draft(text, builder)
    text, start = text.strip(), 0
    for separator in _PARAGRAPH_END.finditer(text):
        paragraph, start = text[start : separator.start()], separator.end()
        if heading := _UNDERLINED.match(paragraph):
            builder.add_heading("=-~".index(heading[2]) + 1, heading[1])
            paragraph = paragraph[heading.end() :]
        builder.add_text(paragraph)
