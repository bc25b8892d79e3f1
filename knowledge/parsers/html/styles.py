"""Resolves the CSS properties that hide or strike out text, from a page's own styles."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from selectolax.lexbor import LexborHTMLParser, LexborNode, SelectolaxError

_COMMENT = re.compile(r"/\*.*?(?:\*/|\Z)|<!--|-->", re.DOTALL)
_TOKEN = re.compile(r"""(?:"[^"\n]*+"|'[^'\n]*+'|[^{};])++|[{};]""")
_DECLARATION = re.compile(
    r"(?:^|;)\s*(display|visibility|opacity|font|text-decoration|transition|animation|transform)"
    r"(?:-line|-size|-name|-property)?\s*:([^;!]*)(!\s*important)?",
    re.I,
)
_SELECTOR = re.compile(r"(?:\([^()]*\)|\[[^\[\]]*\]|[^,])+")
_UNCONDITIONAL = re.compile(r"@layer\b.*|@media\s*(?:(?:only\s+)?screen|all)?", re.I)
_PRINT_ONLY = re.compile(r"@media\s+(?:only\s+)?print", re.I)
_PSEUDO_ELEMENT = re.compile(r"::|:(?:before|after|first-l)")
# The part of a selector that a click, the pointer or a script switches on.
_STATE = re.compile(
    r":(?:hover|focus[\w-]*|active|checked|target)\b|\[(?:open|aria-|data-state)[^\]]*\]"
    r"|\.(?:is-)?(?:active|open(?:ed)?|shown?|expanded|selected|current|visible|in)(?![\w-])"
)
_SPECIFICITY = [re.compile(pattern) for pattern in (r"#", r"[.\[:]", r"(?:^|[\s>+~])[A-Za-z]")]
_INLINE_SPECIFICITY = (1_000, 0, 0)
_HIDING_VALUES = frozenset({"none", "hidden", "collapse", "0"})
_ZERO = re.compile(r"0*\.?0+(?:[a-z]+|%)?")


type ComputedStyles = dict[int, tuple[LexborNode, dict[str, str]]]


class _Declaration(NamedTuple):
    is_important: bool
    specificity: tuple[int, ...]
    order: int
    value: str


def compute_styles(page: LexborHTMLParser) -> ComputedStyles:
    """Map `mem_id` to each element and its values of the properties in `_DECLARATION`.

    `font-size` is keyed as `font`, and zero in any unit is "0".
    An element that is visible at any screen size or in any interactive state counts as visible.
    """
    nodes: dict[int, LexborNode] = {}
    winners: dict[int, dict[str, _Declaration]] = {}
    for order, (matches, specificity, body, is_conditional) in enumerate(_match_rules(page)):
        for name, raw_value, important in _DECLARATION.findall(body):
            name, value = name.lower(), raw_value.strip().lower()
            value = "0" if _ZERO.fullmatch(value) else value
            if is_conditional and (value in _HIDING_VALUES or name == "text-decoration"):
                continue
            declaration = _Declaration(bool(important), specificity, order, value)
            for node in matches:
                nodes[node.mem_id] = node
                current = winners.setdefault(node.mem_id, {})
                current[name] = max(declaration, current.get(name, declaration))
    return {
        key: (nodes[key], {name: winner.value for name, winner in declarations.items()})
        for key, declarations in winners.items()
    }


def _match_rules(
    page: LexborHTMLParser,
) -> Iterator[tuple[list[LexborNode], tuple[int, ...], str, bool]]:
    """Yield the elements, specificity and declarations of each rule, and if it is conditional."""
    for sheet in page.css("style:not(noscript *)"):
        media = f"@media {sheet.attrs.get('media') or ''}".strip()
        for selectors, body, conditions in _parse_rules(sheet.text(), media):
            if not _DECLARATION.search(body) or any(map(_PRINT_ONLY.fullmatch, conditions)):
                continue
            is_conditional = not all(map(_UNCONDITIONAL.fullmatch, conditions))
            for selector in map(str.strip, _SELECTOR.findall(selectors)):
                specificity = tuple(len(pattern.findall(selector)) for pattern in _SPECIFICITY)
                yield _select(page, selector), specificity, body, is_conditional
                if stateless := _remove_state(selector):
                    yield _select(page, stateless), specificity, body, True
    for node in page.css("[style]"):
        yield [node], _INLINE_SPECIFICITY, _COMMENT.sub("", node.attrs["style"] or ""), False


def _parse_rules(css: str, media: str) -> Iterator[tuple[str, str, list[str]]]:
    """Yield the selectors, declarations and enclosing at-rules of each style rule."""
    preludes, text = [media], ""
    for token in _TOKEN.findall(_COMMENT.sub("", css)):
        if token == "{":  # noqa: S105
            preludes.append(text.strip())
        elif token in (";", "}") and len(preludes) > 1:
            if text and not preludes[-1].startswith("@"):
                yield preludes[-1], text, preludes[:-1]
            if token == "}":  # noqa: S105
                preludes.pop()
        text = "" if token in ("{", "}", ";") else token


def _remove_state(selector: str) -> str:
    """Return `selector` without its interactive state, or "" if it has none or nothing else."""
    stateless, state_count = _STATE.subn("\0", selector)
    stateless = re.sub(r"(?<![^\s>+~])\0+", "*", stateless).replace("\0", "")
    return stateless if state_count and not stateless.endswith("*") else ""


def _select(page: LexborHTMLParser, selector: str) -> list[LexborNode]:
    if not selector or _PSEUDO_ELEMENT.search(selector):
        return []
    try:
        return page.css(selector)
    except SelectolaxError:
        # Browsers also ignore a rule whose selector they cannot parse.
        return []
