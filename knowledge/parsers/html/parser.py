"""Parses web pages, without the navigation and banners that a site repeats on each."""

import re
from contextlib import suppress
from urllib.parse import urljoin

from selectolax.lexbor import LexborHTMLParser

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.comments import TEMPLATE_COMMENTS, remove_comments
from knowledge.parsers.front_matter import detect_draft
from knowledge.parsers.html.visibility import HIDDEN_ATTRIBUTE
from knowledge.parsers.html.walker import parse_html, read_element

_BOILERPLATE_SELECTOR = """
    nav, [role=navigation], [role=search], [role=banner], dialog, [role=dialog], noscript,
    input, textarea, .headerlink, .sr-only, .visually-hidden, .skip-link, .mw-editsection
"""
_VISIBLE_MAIN = f":is(main, [role=main]):not([{HIDDEN_ATTRIBUTE}], [{HIDDEN_ATTRIBUTE}] *)"
_CODE_ELEMENT = re.compile(r"<(pre|code|script|style)\b.*?(?:</\1|\Z)", re.DOTALL | re.IGNORECASE)


def read_document(data: bytes, builder: DocumentBuilder) -> None:
    source = builder.decode_text(data)
    detect_draft(source, builder)
    page = parse_html(remove_comments(source, TEMPLATE_COMMENTS, _find_code_spans, builder))
    title = page.css_first("head > title")
    for node in reversed(page.css(_BOILERPLATE_SELECTOR)):
        node.decompose()
    _resolve_links(page, builder.base_url or "")
    mains = [main for main in page.css(_VISIBLE_MAIN) if main.text(strip=True)]
    content = max(mains, key=lambda main: len(main.text())) if mains else page.body
    read_element(content, builder)
    if not builder.title and (title := title or (content and content.css_first("h1"))):
        builder.title = title.text()


def _find_code_spans(source: str) -> list[tuple[int, int]]:
    return [element.span() for element in _CODE_ELEMENT.finditer(source)]


def _resolve_links(page: LexborHTMLParser, base_url: str) -> None:
    if base := page.css_first("base[href]"):
        with suppress(ValueError):
            base_url = urljoin(base_url, base.attrs["href"] or "")
    if base_url:
        for link in page.css("a[href]:not([href^='#'])"):
            with suppress(ValueError):
                link.attrs["href"] = urljoin(base_url, link.attrs["href"] or "#")
