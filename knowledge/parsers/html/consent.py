"""Finds cookie and consent banners. A cookie policy or a consent form is content."""

import re

from selectolax.lexbor import LexborHTMLParser, LexborNode

from knowledge.parsers.html.panels import get_names

_VENDOR_BANNERS = """
    #onetrust-consent-sdk, #onetrust-banner-sdk, #CybotCookiebotDialog, #usercentrics-root,
    #didomi-host, #truste-consent-track, #cookie-law-info-bar, #cmplz-cookiebanner-container,
    #BorlabsCookieBox, #iubenda-cs-banner, #cc-main, .cc-window, .cky-consent-container,
    .osano-cm-window, .qc-cmp2-container, .cli-modal
"""
_CANDIDATES = ", ".join(
    f"[{attribute}*={word} i]"
    for attribute in ("id", "class", "aria-label")
    for word in ("cookie", "consent", "gdpr")
)
_BANNER_NAME = re.compile(r"(?:cookies?|consent|gdpr)[\w-]*(?:banner|popup|modal|overlay)")
_TOPIC = re.compile(r"cookie|tracking|your privacy|куки", re.I)
_CONSENT_LABEL = re.compile(
    r"\W*(?:i |tout |alle )?(?:accept|agree|allow|reject|decline|got it|ok(?:ay)?\b|dismiss|close"
    r"|understand|akzept|zustimm|ablehn|einverstanden|verstanden|j.accepte|acept|aceit|accett)",
    re.I,
)
_MAX_BANNER_CHARACTERS = 2_000


def find_consent_banners(page: LexborHTMLParser) -> list[LexborNode]:
    return [*page.css(_VENDOR_BANNERS), *filter(_is_banner, page.css(_CANDIDATES))]


def _is_banner(node: LexborNode) -> bool:
    if node.tag in ("html", "body") or node.css_first("main, article, h1"):
        return False
    text = node.text(separator=" ", strip=True)
    if len(text) > _MAX_BANNER_CHARACTERS or not _TOPIC.search(text):
        return False
    if _BANNER_NAME.search(get_names(node)):
        return True
    if _is_inside_content(node):
        return False
    controls = node.css("button, [role=button], [onclick], a[href='#'], a[class], a:not([href])")
    return bool(
        any(_CONSENT_LABEL.match(control.text()) for control in controls)
        or (node.tag in ("div", "aside") and _is_beside_content(node))
    )


def _is_inside_content(node: LexborNode) -> bool:
    ancestor = node.parent
    while ancestor is not None and ancestor.is_element_node:
        if ancestor.tag in ("main", "article") or ancestor.attrs.get("role") == "main":
            return True
        ancestor = ancestor.parent
    return False


def _is_beside_content(node: LexborNode) -> bool:
    """Whether `node` has no heading, and is a child of `body` outside the page's `main`."""
    parent = node.parent
    return (
        parent is not None
        and parent.tag == "body"
        and parent.css_first("main") is not None
        and node.css_first("h2, h3") is None
    )
