"""Removes from an HTML tree what its author hid, and flags what they struck out."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from knowledge.parsers.builder import DocumentBuilder
from knowledge.parsers.html.consent import find_consent_banners
from knowledge.parsers.html.panels import PanelDetector
from knowledge.parsers.html.styles import ComputedStyles, compute_styles

STRUCK_ATTRIBUTE = "data-deskcrew-struck"
HIDDEN_ATTRIBUTE = "data-deskcrew-hidden"
_INVISIBLE_ATTRIBUTE = "data-deskcrew-invisible"
# The utility classes of Bootstrap and Tailwind, whose style sheets are not in the page.
_HIDDEN_BY_DEFAULT = "[hidden], .hidden, .is-hidden, .d-none"
_INVISIBLE_BY_DEFAULT = ".invisible:not([class*=':visible']), .is-invisible"
_ANIMATION_PROPERTIES = frozenset({"transition", "animation", "transform"})
_RESPONSIVE_CLASS = re.compile(r"(?::|\bd-(?:sm|md|lg|x+l)-)(?:block|flex|grid|inline|table)")
_UNRENDERED_TAGS = frozenset({"head", "title", "script", "style", "link", "meta", "svg"})


def flag_elements(page: LexborHTMLParser) -> None:
    """Set attributes on hidden and struck-out elements. Selectors need the unmodified tree."""
    styles = compute_styles(page)
    struck = page.css("del, s, strike, .line-through, .text-decoration-line-through")
    hidden = [
        node
        for node in page.css(_HIDDEN_BY_DEFAULT)
        if not _RESPONSIVE_CLASS.search(node.attrs.get("class") or "")
        and ("hidden" in node.attrs or "display" not in styles.get(node.mem_id, (node, {}))[1])
    ]
    panels = PanelDetector(page)
    for node, style in styles.values():
        if style.get("display") == "none":
            hidden.append(node)
        elif (
            style.get("visibility") in ("hidden", "collapse") or _is_transparent(node, style)
        ) and not panels.can_be_shown(node):
            _flag_invisible(node, styles)
        elif style.get("font") == "0":
            _flag_zero_font_size(node, styles)
        if "line-through" in style.get("text-decoration", ""):
            struck.append(node)
    for node in page.css(_INVISIBLE_BY_DEFAULT):
        if not panels.can_be_shown(node):
            _flag_invisible(node, styles)
    for node in hidden:
        if node.tag not in _UNRENDERED_TAGS and not panels.can_be_shown(node):
            node.attrs[HIDDEN_ATTRIBUTE] = "hidden text"
    for node in find_consent_banners(page):
        node.attrs[HIDDEN_ATTRIBUTE] = "a cookie banner"
    for node in struck:
        for descendant in node.css("*"):
            descendant.attrs[STRUCK_ATTRIBUTE] = ""


def _is_transparent(node: LexborNode, style: dict[str, str]) -> bool:
    """A fade-in also starts at `opacity: 0`. Webflow marks its animations with `data-w-id`."""
    is_animated = "data-w-id" in node.attrs or not _ANIMATION_PROPERTIES.isdisjoint(style)
    return style.get("opacity") == "0" and not is_animated


def _flag_zero_font_size(node: LexborNode, styles: ComputedStyles) -> None:
    """Layouts set `font-size: 0` on a container and restore it in the children, often by class."""
    node.attrs[_INVISIBLE_ATTRIBUTE] = ""
    for child in node.iter():
        style = styles.get(child.mem_id, (child, {}))[1]
        if child.is_element_node and "font" not in style and "class" not in child.attrs:
            _flag_zero_font_size(child, styles)


def _flag_invisible(node: LexborNode, styles: ComputedStyles) -> None:
    """Unlike `display`, `visibility` keeps a cell's position, and descendants can override it."""
    node.attrs[_INVISIBLE_ATTRIBUTE] = ""
    for child in node.iter():
        style = styles.get(child.mem_id, (child, {}))[1]
        if child.is_element_node and style.get("visibility") != "visible":
            _flag_invisible(child, styles)


def remove_hidden(root: LexborNode, builder: DocumentBuilder) -> None:
    """Remove the elements under `root` that `flag_elements` flagged as hidden, with a warning."""
    if any(_is_worded_comment(node) for node in root.traverse(include_text=True)):
        builder.warn_omitted("comments")
    if root.css_first("template"):
        builder.warn_omitted("templates")
    for node in root.css(f"[{_INVISIBLE_ATTRIBUTE}]"):
        if node.tag == "img":
            node.attrs["alt"] = ""
        for child in list(node.iter(include_text=True)):
            if child.is_text_node and child.text(strip=True):
                builder.warn_omitted("hidden text")
                child.replace_with(" ")
    for node in reversed(root.css(f"[{HIDDEN_ATTRIBUTE}]")):
        if node.text(strip=True):
            builder.warn_omitted(node.attrs[HIDDEN_ATTRIBUTE] or "")
        node.decompose()


def _is_worded_comment(node: LexborNode) -> bool:
    """Frameworks emit comments without words, such as `<!--$-->`, as markers."""
    return node.is_comment_node and any(map(str.isalpha, node.comment_content or ""))
