"""Parses Markdown into spans. Lists, headings and tables become plain-text layouts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

import regex
from markdown_it import MarkdownIt
from markdown_it.rules_core import StateCore
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode

from adapters.markdown.spans import Span, is_safe_link, join_spans, merge_spans, to_plain_text
from adapters.markdown.tables import lay_out_table

# Far above the size of any answer. They bound how long one reply blocks the event loop.
_MAX_CHARACTERS = 40_000
_MAX_TOKENS = 10_000
_MAX_NESTING = 24
_INDENT = "    "
_LANGUAGE_PATTERN = regex.compile(r"[A-Za-z0-9+#._-]{0,20}")
# Indentation, blockquote markers and the optional leading pipe.
_ROW_PREFIX_PATTERN = regex.compile(r"^[ \t>]*\|?")
_CELL_SEPARATOR_PATTERN = regex.compile(r"(?<!\\)\|")
_UNPRINTABLE_PATTERN = regex.compile(r"(?![\n\t])[\p{Cc}\p{Cs}]")


class _Parser(MarkdownIt):
    def __init__(self) -> None:
        super().__init__("gfm-like", {"html": False, "maxNesting": _MAX_NESTING})
        # A reference definition would be removed, and would turn the citation `[1]` into a link.
        self.disable("reference")
        self.core.ruler.after("block", "surplus_cells", _restore_surplus_cells)
        if self.linkify:
            self.linkify.set({"fuzzy_link": False, "fuzzy_email": False})

    def validateLink(self, url: str) -> bool:  # noqa: N802
        """A rejected link is rendered as its source text."""
        return is_safe_link(url)


@cache
def _get_parser() -> _Parser:
    return _Parser()


def parse_markdown(markdown: str) -> list[Span]:
    """Return `markdown` as one unstyled span if it exceeds the limits, so that no text is lost."""
    spans = _try_parse_spans(markdown) if len(markdown) <= _MAX_CHARACTERS else None
    if spans is None or sum(len(span.text) for span in spans) > 2 * _MAX_CHARACTERS:
        spans = [Span(markdown)]
    return [
        replace(span, text=_UNPRINTABLE_PATTERN.sub("\ufffd", span.text))
        for span in merge_spans(spans)
    ]


def _try_parse_spans(markdown: str) -> list[Span] | None:
    try:
        return _convert_tokens(_get_parser().parse(markdown))
    except RecursionError:
        # Emphasis inside an image's label is not subject to `maxNesting`.
        return None


def _convert_tokens(tokens: list[Token]) -> list[Span] | None:
    inline_tokens = [child for token in tokens for child in token.children or ()]
    if len(tokens) + len(inline_tokens) > _MAX_TOKENS:
        return None
    # The parser silently drops tokens nested deeper than `maxNesting`.
    if any(token.level >= _MAX_NESTING - 1 for token in tokens + inline_tokens):
        return None
    return _convert_blocks(SyntaxTreeNode(tokens).children, Span(""), "", "\n\n")


def _restore_surplus_cells(state: StateCore) -> None:
    """Append the cells beyond the header's column count, which GFM drops, to a row's last cell."""
    lines = state.src.split("\n")
    cells: list[Token] = []
    source_row = ""
    for token in state.tokens:
        if token.type == "tr_open" and token.map:
            cells, source_row = [], lines[token.map[0]]
        elif token.type == "inline":
            cells.append(token)
        elif token.type == "th_open":
            source_row = ""  # A header has no surplus cells, and may follow a list marker.
        elif token.type == "tr_close":
            source_cells = _CELL_SEPARATOR_PATTERN.split(_ROW_PREFIX_PATTERN.sub("", source_row))
            surplus = (cell.strip().replace("\\|", "|") for cell in source_cells[len(cells) :])
            cells[-1].content = " | ".join([cells[-1].content, *filter(None, surplus)])


def _convert_blocks(
    nodes: Sequence[SyntaxTreeNode], style: Span, indent: str, separator: str
) -> list[Span]:
    spans: list[Span] = []
    for node in nodes:
        block_spans = _convert_block(node, style, indent)
        if not to_plain_text(block_spans):
            continue
        if spans:
            # A code block ends the enclosing quote: no platform nests the two.
            is_same_block = spans[-1].block == block_spans[0].block == style.block
            spans.append(replace(style, text=separator) if is_same_block else Span(separator))
            if block_spans[0].block == style.block and node.type == "paragraph":
                spans.append(replace(style, text=indent))
        spans += block_spans
    return spans


def _convert_block(node: SyntaxTreeNode, style: Span, indent: str) -> list[Span]:
    match node.type:
        case "paragraph":
            return list(_convert_inline_nodes(node, style))
        case "heading":
            return list(_convert_inline_nodes(node, replace(style, bold=True)))
        case "blockquote":
            return _convert_blocks(node.children, replace(style, block="quote"), "", "\n\n")
        case "bullet_list" | "ordered_list":
            return join_spans(_convert_list_items(node, style, indent), replace(style, text="\n"))
        case "fence" | "code_block":
            code, label = node.content.removesuffix("\n"), node.info.strip()
            if _LANGUAGE_PATTERN.fullmatch(label) and code.strip():
                return [Span(code, block="code", language=label)]
            return [Span(f"{label}\n{code}".strip(), block="code")]
        case "table":
            rows = [row for section in node.children for row in section.children]
            cells = [
                [list(_convert_inline_nodes(cell, style)) for cell in row.children] for row in rows
            ]
            return lay_out_table(cells, style)
        case _:
            return [replace(style, text="———")]


def _convert_list_items(node: SyntaxTreeNode, style: Span, indent: str) -> Iterator[list[Span]]:
    # Keep the source's numbers, which users refer to, unless all items have the same number.
    should_renumber = len({item.info for item in node.children}) == 1
    for index, item in enumerate(node.children):
        marker = "•"
        if node.type == "ordered_list":
            marker = f"{int(item.info) + index if should_renumber else item.info}."
        body = _convert_blocks(item.children, style, indent + _INDENT, "\n")
        prefix = [replace(style, text=f"{indent}{marker} ")]
        if body and (body[0].block != style.block or item.children[0].type.endswith("_list")):
            prefix.append(Span("\n"))
        yield prefix + body


def _convert_inline_nodes(parent: SyntaxTreeNode, style: Span) -> Iterator[Span]:
    for node in parent.children:
        match node.type:
            case "inline":
                yield from _convert_inline_nodes(node, style)
            case "strong":
                yield from _convert_inline_nodes(node, replace(style, bold=True))
            case "em":
                yield from _convert_inline_nodes(node, replace(style, italic=True))
            case "s":
                yield from _convert_inline_nodes(node, replace(style, strike=True))
            case "code_inline":
                yield replace(style, text=node.content, code=True)
            case "softbreak" | "hardbreak":
                yield replace(style, text="\n")
            case "link" | "image":
                yield from _convert_link(node, style)
            case _:
                yield replace(style, text=node.content)


def _convert_link(node: SyntaxTreeNode, style: Span) -> Iterator[Span]:
    """Convert an image to a link too, so that clients do not fetch it automatically."""
    url = str(node.attrs.get("href") or node.attrs.get("src") or "")
    link_style = replace(style, link=url) if is_safe_link(url) else style
    label = list(_convert_inline_nodes(node, link_style))
    yield from label if to_plain_text(label).strip() else [replace(link_style, text=url)]
    if title := node.attrs.get("title"):
        yield replace(style, text=f" ({title})")
