"""Rejects deeply nested HTML before it is parsed, which takes time quadratic in the depth."""

import re
from collections import Counter

from selectolax.lexbor import LexborHTMLParser

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.limits import MAX_NESTING_DEPTH

_TAG = re.compile(r"<(/?)([A-Za-z][^\s/<>]*+)")
_TAGS_WITHOUT_REQUIRED_END = frozenset({
    "area", "base", "br", "col", "dd", "dt", "embed", "hr", "img", "input", "li", "link", "meta",
    "option", "p", "source", "tbody", "td", "th", "tr", "track", "wbr",
})  # fmt: skip


def check_depth(depth: int) -> None:
    if depth > MAX_NESTING_DEPTH:
        raise UnreadableDocumentError(
            f"it is nested deeper than the nesting limit of {MAX_NESTING_DEPTH} levels"
        )


def check_html_nesting(html: str) -> None:
    """Raise `UnreadableDocumentError` if `html` is nested far deeper than the limit.

    The count of unclosed tags overestimates the depth, since the parser closes many implicitly.
    It only selects the prefixes of `html` whose real depth is measured.
    """
    open_counts: Counter[str] = Counter()
    open_total, threshold = 0, 2 * MAX_NESTING_DEPTH
    for tag in _TAG.finditer(html):
        name = tag[2].lower()
        if name in _TAGS_WITHOUT_REQUIRED_END or (tag[1] and not open_counts[name]):
            continue
        change = -1 if tag[1] else 1
        open_counts[name] += change
        open_total += change
        if open_total > threshold:
            _check_tree_depth(LexborHTMLParser(html[: tag.start()]))
            threshold *= 2


def _check_tree_depth(page: LexborHTMLParser) -> None:
    level = [page.body] if page.body else []
    depth = 0
    while level := [child for node in level for child in node.iter()]:
        depth += 1
        check_depth(depth)
