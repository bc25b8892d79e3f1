"""Parses HTML as Telegram does, independently of the adapter's renderer."""

import html
import re
from dataclasses import dataclass

_TOKEN = re.compile(r'<(/?)([a-z-]+)((?: [a-z]+="[^"<>]*")*)>|([^<>]+)|(.)', re.DOTALL)
_TAGS = {"b", "i", "u", "s", "a", "code", "pre", "blockquote", "tg-spoiler"}
_BARE_AMPERSAND = re.compile(r"&(?!(?:lt|gt|amp|quot|#\d+|#x[0-9a-fA-F]+);)")
_MENTION = re.compile(r"(?<!\w)@[A-Za-z0-9_]{2,32}")


class MarkupError(ValueError):
    pass


@dataclass(frozen=True)
class ParsedText:
    text: str
    links: tuple[str, ...]
    pings: bool


def parse_telegram_html(markup):
    """Raise `MarkupError` if Telegram would reject `markup` or silently corrupt it."""
    if len(markup.encode()) > 32_768:
        raise MarkupError("text is too long")
    if _BARE_AMPERSAND.search(markup):
        raise MarkupError("can't parse entities: unescaped ampersand")
    text, mention_text, links, open_tags, entity_count = "", "", [], [], 0
    for closing, tag, attributes, content, invalid_character in _TOKEN.findall(markup):
        if invalid_character or (tag and tag not in _TAGS):
            raise MarkupError(f'can\'t parse entities: Unsupported start tag "{tag}"')
        if content:
            content = html.unescape(content)
            text += content
            # Mentions are not detected inside code or links.
            skipped = {"code", "pre", "a"} & set(open_tags)
            mention_text += re.sub(r"\w", "é", content).replace("@", " ") if skipped else content
        elif closing:
            if not open_tags or open_tags.pop() != tag:
                raise MarkupError("can't parse entities: Unmatched end tag")
        else:
            names_language = tag == "code" and open_tags[-1:] == ["pre"]
            if tag in open_tags or ({"code", "pre"} & set(open_tags) and not names_language):
                raise MarkupError(f"can't parse entities: {tag} cannot be nested here")
            entity_count += not names_language
            open_tags.append(tag)
            if tag == "a":
                links.append(html.unescape(attributes.removeprefix(' href="').removesuffix('"')))
    if open_tags:
        raise MarkupError("can't parse entities: Can't find end tag")
    if entity_count > 100:
        raise MarkupError("ENTITIES_TOO_LONG")
    if not text.strip():
        raise MarkupError("message text is empty")
    if len(text) > 4096:
        raise MarkupError("message is too long")
    pings = bool(_MENTION.search(mention_text)) or any(link.startswith("tg:") for link in links)
    return ParsedText(text.strip(), tuple(links), pings)
