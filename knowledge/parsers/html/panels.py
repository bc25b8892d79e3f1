"""Recognizes elements that are hidden only until a visitor opens them or the page has loaded."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

_TARGET_ATTRIBUTES = ("aria-controls", "data-target", "data-bs-target", "data-tab", "onclick")
_WIDGET_NAME = re.compile(
    r"accordion|collaps|expand|toggle|spoiler|carousel|(?:read|show)-?more|faq"
    r"|(?<![a-z])(?:tab(?:s|bed|pane|panel|content|item)?|answer|panel|pane|slide|step)(?![a-z])"
)
# Unlike `faq-item` or `panel`, these name the part of a widget that is collapsed by default.
_PANEL_NAME = re.compile(
    r"(?:accordion|faq|toggle|expand\w*)[-_]*(?:item[-_]*)?(?:body|content|panel|text)"
    r"|collaps|spoiler|carousel|(?:read|show)-?more"
    r"|(?<![a-z])(?:tab(?:pane|panel|content|item)?|answer|pane|slide|step)(?![a-z])"
)
_TAB_CONTAINER_NAME = re.compile(r"(?<![a-z])(?:tabs|tabbed|tab-?(?:content|panels)|slides)\b")
_HEADER_NAME = re.compile(r"question|title|head|toggle|trigger")
_ANIMATION_NAME = re.compile(r"animat|elementor-invisible|\bwow\b")
_HEADER_TAGS = frozenset({"h2", "h3", "h4", "h5", "h6", "dt", "a", "label", "strong", "b"})
_PANEL_ATTRIBUTES = frozenset({"x-show", "x-cloak", "v-show", "v-cloak", "ng-cloak", "data-aos"})
_TOGGLE = "[aria-expanded], [data-toggle], [data-bs-toggle], [role=tab]"
_TOGGLE_LABEL = re.compile(r"[?？+▾▼]|\b(?:show|more|details|expand|view|reveal|answer)\b", re.I)
_OWN_HEADER = ":is(h2, h3, h4, h5, h6, summary, dt, [class*=question])"
# React streams the parts of a page in hidden elements, which a script moves into position.
_STREAMED_ID = re.compile(r"S:[\da-f]+")


def get_names(node: LexborNode | None) -> str:
    """Return the `id` and `class` of `node` in lower case, with camel case hyphenated."""
    if node is None or not node.is_element_node:
        return ""
    names = f"{node.attrs.get('id') or ''} {node.attrs.get('class') or ''}"
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "-", names).lower()


class PanelDetector:
    def __init__(self, page: LexborHTMLParser) -> None:
        self._target_ids = {
            target
            for attribute in _TARGET_ATTRIBUTES
            for control in page.css(f"[{attribute}]")
            for target in re.findall(r"[\w:-]+", control.attrs[attribute] or "")
        }
        self._linked_ids: set[str] = set()
        for link in page.css("a[href^='#']:not(.headerlink, .anchor, [href='#'])"):
            ids = self._target_ids if _is_widget_control(link) else self._linked_ids
            ids.add((link.attrs["href"] or "")[1:])
        self._option_names = {
            name.strip().lower()
            for option in page.css("select option, input[type=radio]")
            for name in (option.attrs.get("value") or "", option.text())
        } - {""}
        # A script shows a hidden wrapper of the whole page once it has loaded.
        self._wrapper_ids: set[int] = set()
        landmarks = page.css("main") or page.css("h1")
        node = landmarks[0] if len(landmarks) == 1 and page.css_first("script") else None
        while node is not None:
            self._wrapper_ids.add(node.mem_id)
            node = node.parent

    def can_be_shown(self, node: LexborNode) -> bool:
        attributes = node.attributes
        names = get_names(node)
        return bool(
            node.tag in ("html", "body")
            or node.mem_id in self._wrapper_ids
            or (attributes.get("hidden") or "").lower() == "until-found"
            or attributes.get("role") == "tabpanel"
            or (attributes.get("role") == "region" and "aria-labelledby" in attributes)
            or not _PANEL_ATTRIBUTES.isdisjoint(attributes)
            or node.id in self._target_ids
            or _STREAMED_ID.fullmatch(node.id or "")
            # Following a link can override a style, through `:target`, but not the attribute.
            or (node.id in self._linked_ids and "hidden" not in attributes)
            or self._is_selected_by_option(node)
            or _PANEL_NAME.search(names)
            or _ANIMATION_NAME.search(names)
            or _is_tab(node)
            or _follows_toggle(node)
        )

    def _is_selected_by_option(self, node: LexborNode) -> bool:
        """Return whether an option's value or label is the `id` of `node`, or a part of it."""
        element_id = (node.id or "").lower()
        return not self._option_names.isdisjoint([element_id, *re.split(r"[-_]", element_id)])


def _is_widget_control(control: LexborNode) -> bool:
    """Return whether `control` has toggle attributes, or it or a near ancestor a widget's name."""
    parent = control.parent
    return control.css_first(_TOGGLE) is not None or any(
        _WIDGET_NAME.search(get_names(node)) for node in (control, parent, parent and parent.parent)
    )


def _is_tab(node: LexborNode) -> bool:
    """Whether `node` is in a tab container whose children are all panels or navigation."""
    parent = node.parent
    return (
        parent is not None
        and node.tag in ("div", "section", "li")
        and bool(_TAB_CONTAINER_NAME.search(get_names(parent)))
        and not any(sibling.tag == "p" for sibling in parent.iter())
    )


def _follows_toggle(node: LexborNode) -> bool:
    header = node.prev
    while header is not None and not header.is_element_node:
        header = header.prev
    if header is None:
        return False
    label = header.text(strip=True)
    toggle = header.css_first(f"{_TOGGLE}, [onclick], button")
    if toggle is not None and toggle.text(strip=True) == label:
        return bool(
            _is_widget_control(toggle)
            or _WIDGET_NAME.search(get_names(node))
            or _TOGGLE_LABEL.search(label)
            or re.search("toggle|next|show", toggle.attrs.get("onclick") or "", re.I)
        )
    if header.tag not in _HEADER_TAGS and not _HEADER_NAME.search(get_names(header)):
        return False
    # An entry that is hidden together with its own question has nothing left to click.
    if node.css_first(_OWN_HEADER) is not None and _WIDGET_NAME.search(get_names(node)):
        return False
    return (
        header.tag == "dt"
        or _is_widget_control(header)
        or bool(_HEADER_NAME.search(get_names(header)) and _WIDGET_NAME.search(get_names(node)))
    )
