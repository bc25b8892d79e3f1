"""Parses Markdown by converting it to HTML, so that embedded raw HTML is handled too."""

import re
from collections.abc import Iterator
from functools import partial

import pyromark
from pyromark import Options

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.comments import MARKDOWN_COMMENTS, remove_comments
from knowledge.parsers.front_matter import split_front_matter
from knowledge.parsers.html.walker import KNOWN_TAGS, parse_html, read_element
from knowledge.parsers.strikethrough import mark_struck

# Strikethrough stays off: "~~$5~~ $7" without its marks would state two prices.
_OPTIONS = Options.ENABLE_TABLES | Options.ENABLE_FOOTNOTES
# Paragraph tags are always markup, and they are most of the tags of a long document.
_TAG = re.compile(r"<(/?)(?!p>)([A-Za-z][^\s/>]*)")
_CLOSING_TAG = re.compile(r"</(?!p>)([A-Za-z][^\s/>]*)")
_VOID_TAGS = {"br", "hr", "img", "wbr", "col", "p", "li", "td", "th", "tr"}
_HEADING_ID = re.compile(r"\{:?\s*#[\w:.-]+\s*\}(?=</h[1-6]>)")
_TABLE = re.compile(r"^(.+)\n((?=.*\|)[ >|:]*-[-|: ]*)\n((?:(?=.*\|).+\n?)+)", re.MULTILINE)
_CODE_OR_STRUCK = re.compile(r"<code\b[^<]*+|(?<!~)~~(?=\S)([^~<>]++)(?<=\S)~~(?!~)")
_CHUNK_CHARACTERS = 500_000
_CELL_BORDER = re.compile(r"(?<!\\)\|")


def read_document(
    data: bytes,
    builder: DocumentBuilder,
    omitted_pattern: re.Pattern[str] | None = None,
    *,
    has_indented_code: bool = True,
) -> None:
    """Matches of `omitted_pattern` are removed from the generated HTML."""
    builder.title, front_matter, body = split_front_matter(builder.decode_text(data), builder)
    find_code_spans = partial(_find_code_spans, has_indented_code=has_indented_code)
    body = remove_comments(body, MARKDOWN_COMMENTS, find_code_spans, builder)
    body = _TABLE.sub(_widen_header, body)
    html = _HEADING_ID.sub("", pyromark.html(body, options=_OPTIONS))
    html = _CODE_OR_STRUCK.sub(lambda span: mark_struck(span[1]) if span[1] else span[0], html)
    if omitted_pattern:
        html = omitted_pattern.sub("", html)
    for chunk in _split_html(_escape_placeholders(html)):
        read_element(parse_html(chunk).body, builder)
    # Last, so that the opening heading can still be the title.
    builder.start_location("")
    builder.add_text(front_matter)


def _find_code_spans(text: str, *, has_indented_code: bool) -> Iterator[tuple[int, int]]:
    """Yield the character offsets of code spans and blocks. pyromark counts UTF-8 bytes."""
    encoded = text.encode()
    byte_offset = character_offset = 0
    for event, span in pyromark.events_with_range(text, options=_OPTIONS):
        match event:
            case {"Start": {"CodeBlock": "Indented"}} if not has_indented_code:
                continue
            case {"Code": _} | {"Start": {"CodeBlock": _}} if span["start"] >= byte_offset:
                start = character_offset + len(encoded[byte_offset : span["start"]].decode())
                character_offset = start + len(encoded[span["start"] : span["end"]].decode())
                byte_offset = span["end"]
                yield start, character_offset


def _split_html(html: str) -> Iterator[str]:
    """Split `html` between top-level paragraphs, since a tree takes 30 times its source's size."""
    start = scanned = depth = 0
    # A style rule applies to the whole document.
    has_styles = re.search("(?i)<style", html)
    while not has_styles and (end := html.find("\n<p>", scanned + _CHUNK_CHARACTERS)) > 0:
        for tag in _TAG.finditer(html, scanned, end):
            if tag[2].lower() not in _VOID_TAGS:
                depth = max(0, depth + (-1 if tag[1] else 1))
        scanned = end
        if not depth:
            yield html[start:end]
            start = end
    yield html[start:]


def _widen_header(table: re.Match[str]) -> str:
    """Pad the header to the widest row, since Markdown drops cells beyond the header's width."""
    header, delimiter_row, rows = table.groups()
    widths = [
        len(_CELL_BORDER.split(row.strip(" >|"))) for row in (delimiter_row, *rows.splitlines())
    ]
    if not (missing_count := max(widths) - widths[0]):
        return table[0]
    header, delimiter_row = (line.rstrip().removesuffix("|") for line in (header, delimiter_row))
    return f"{header}|{' |' * missing_count}\n{delimiter_row}|{'-|' * missing_count}\n{rows}"


def _escape_placeholders(html: str) -> str:
    """Escape tags that are prose, such as `<your-bucket>` or an unclosed `<script>`."""
    commented, end, rest = html.rpartition("-->")
    html = commented + end + rest.replace("<!--", "&lt;!--")
    closed = {name.lower() for name in _CLOSING_TAG.findall(html)}
    markup = (closed & KNOWN_TAGS) | _VOID_TAGS
    return _TAG.sub(lambda tag: tag[0] if tag[2].lower() in markup else f"&lt;{tag[0][1:]}", html)
