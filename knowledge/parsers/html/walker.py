"""Walks an HTML tree into a `DocumentBuilder`, for web pages, Markdown and Word documents."""

import re
from itertools import count

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.html.nesting import check_depth, check_html_nesting
from knowledge.parsers.html.visibility import STRUCK_ATTRIBUTE, flag_elements, remove_hidden
from knowledge.parsers.links import LinkedText
from knowledge.parsers.merged_cells import Cell, expand_merged_cells
from knowledge.parsers.strikethrough import join_runs
from knowledge.parsers.table_detection import add_table

_HEADING_TAGS = frozenset({"h1", "h2", "h3", "h4", "h5", "h6"})
_BLOCK_TAGS = frozenset({
    "address", "article", "aside", "blockquote", "caption", "center", "dd", "details", "div", "dl",
    "dt", "fieldset", "figcaption", "figure", "footer", "form", "header", "hr", "legend", "li",
    "main", "nav", "ol", "option", "p", "pre", "section", "summary", "table", "tbody", "td",
    "tfoot", "th", "thead", "tr", "ul", *_HEADING_TAGS,
})  # fmt: skip
_INVISIBLE_TAGS = frozenset(
    {"script", "style", "template", "svg", "iframe", "video", "audio", "rp"}
)
KNOWN_TAGS = _BLOCK_TAGS | _INVISIBLE_TAGS | {
    "del", "s", "strike",
    "a", "abbr", "b", "big", "body", "button", "cite", "code", "colgroup", "em", "font", "html",
    "i", "ins", "kbd", "label", "mark", "picture", "q", "samp", "small", "span", "strong", "sub",
    "sup", "time", "tt", "u", "var",
}  # fmt: skip
_PERMALINKS = frozenset({"#", "¶", "§", "🔗"})
_MAX_CELL_CHARACTERS = 2_000
_MAX_SPAN_COLUMNS = 100
_LINE_SEPARATOR = "\u2028"


def parse_html(html: str) -> LexborHTMLParser:
    """Parse `html`, and flag its hidden and struck-out elements for `read_element`."""
    try:
        check_html_nesting(html)
        page = LexborHTMLParser(html)
    except SelectolaxError as error:
        # Any text is valid HTML, so only memory can have run out.
        raise MemoryError from error
    flag_elements(page)
    return page


def read_element(element: LexborNode | None, builder: DocumentBuilder) -> None:
    if element is not None:
        remove_hidden(element, builder)
        walker = _Walker(builder)
        walker.visit_children(element, 0)
        walker.end_block()


class _Walker:
    """Without a builder, it concatenates all text, as for a table cell or a heading."""

    def __init__(self, builder: DocumentBuilder | None) -> None:
        self._builder = builder
        self._text = LinkedText()
        self._marker = ""

    def visit_children(self, parent: LexborNode, depth: int) -> None:
        check_depth(depth)
        is_struck = STRUCK_ATTRIBUTE in parent.attrs
        numbers = count(_parse_integer_attribute(parent, "start")) if parent.tag == "ol" else None
        for node in parent.iter(include_text=True):
            tag = node.tag or ""
            if tag == "-text":
                self._text.append_text(
                    (node.text_content or "").replace("\n", " "), is_struck=is_struck
                )
            elif tag in _BLOCK_TAGS:
                self.end_block()
                if tag == "li":
                    self._marker = f"{next(numbers)}. " if numbers else "- "
                self._visit_block(node, tag, depth + 1)
            elif tag not in _INVISIBLE_TAGS and node.is_element_node:
                self._visit_inline(node, tag, depth + 1)

    def end_block(self) -> None:
        if self._builder is None:
            self._text.append_text(_LINE_SEPARATOR)
        elif text := self._text.flush_text():
            self._builder.add_text(self._marker + text)
            self._marker = ""

    def _visit_block(self, node: LexborNode, tag: str, depth: int) -> None:
        if self._builder and tag in _HEADING_TAGS:
            self._builder.add_heading(int(tag[1]), _flatten_text(node, depth, links=False))
            self._builder.add_text("\n".join(_extract_heading_urls(node)))
        elif self._builder and tag == "pre":
            self._builder.add_code(_extract_code_text(node))
        elif self._builder and tag == "table" and (rows := _extract_table_rows(node, depth)):
            for caption in _find_children(node, "caption"):
                self._builder.add_text(_flatten_text(caption, depth))
            add_table(rows, self._builder)
        else:
            self.visit_children(node, depth)
            self.end_block()
        if tag == "li":
            self._marker = ""

    def _visit_inline(self, node: LexborNode, tag: str, depth: int) -> None:
        if tag == "br":
            self._text.append_text(_LINE_SEPARATOR)
        elif tag == "img":
            if description := node.attributes.get("alt"):
                self._text.append_text(f" {description} ")
        elif tag == "a":
            label = node.text().strip()
            if label not in _PERMALINKS:
                self.visit_children(node, depth)
                self._text.add_link(node.attributes.get("href") or "", label)
        else:
            # Without a mark, a footnote on "$25" would read "$251".
            if tag == "sup" and node.text()[:1].isdigit():
                self._text.append_text("^")
            self.visit_children(node, depth)

    def flush_text(self, *, links: bool) -> str:
        return self._text.flush_text(links=links)


def _flatten_text(node: LexborNode, depth: int, *, links: bool = True) -> str:
    walker = _Walker(None)
    walker.visit_children(node, depth)
    return walker.flush_text(links=links)


def _extract_heading_urls(heading: LexborNode) -> list[str]:
    """Return the absolute URLs that `heading` links to, except those with a fragment."""
    targets = (link.attributes.get("href") or "" for link in heading.css("a[href^=http]"))
    return [target for target in targets if "#" not in target]


def _extract_code_text(node: LexborNode) -> str:
    return join_runs(
        (
            "\n" if part.tag == "br" else part.text_content or "",
            part.parent is not None and STRUCK_ATTRIBUTE in part.parent.attrs,
        )
        for part in node.traverse(include_text=True)
    )


def _find_children(node: LexborNode, *tags: str) -> list[LexborNode]:
    return [child for child in node.iter() if child.tag in tags]


def _parse_integer_attribute(node: LexborNode, attribute: str) -> int:
    match = re.match(r"\s*(\d{1,9})", node.attributes.get(attribute) or "")
    return int(match[1]) if match else 1


def _extract_table_rows(table: LexborNode, depth: int) -> list[list[str]]:
    """Return the rows with merged cells expanded, or [] for a layout table."""
    has_header = table.css_first("th") is not None
    if not has_header and table.css_first("h1, h2, h3, [role=presentation]") is not None:
        return []
    rows = [row for part in _find_children(table, "thead", "tbody", "tfoot") for row in part.iter()]
    cells = []
    occupied_until_row: dict[int, int] = {}
    for top, row in enumerate(rows):
        left = 0
        for cell in _find_children(row, "td", "th"):
            text = _flatten_text(cell, depth + 3)
            if not has_header and len(text) > _MAX_CELL_CHARACTERS:
                return []
            while occupied_until_row.get(left, 0) > top:
                left += 1
            columns = range(
                left,
                left + max(1, min(_parse_integer_attribute(cell, "colspan"), _MAX_SPAN_COLUMNS)),
            )
            bottom = min(top + (_parse_integer_attribute(cell, "rowspan") or len(rows)), len(rows))
            occupied_until_row.update(dict.fromkeys(columns, bottom))
            cells.append(Cell(text, range(top, bottom), columns))
    return expand_merged_cells(cells)
