"""Renders replies as Telegram HTML. Rich messages are not used, as they embed remote images."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape, unescape
from urllib.parse import unquote

from aiogram.types import ForceReply, InlineKeyboardButton, InlineKeyboardMarkup

from adapters.core.replies import Button, Reply
from adapters.markdown.dialect import render_spans
from adapters.markdown.pagination import paginate_reply
from adapters.markdown.spans import File, Span

_MAX_CODE_POINTS = 4096
_MAX_BYTES = 32_768
# Telegram allows about 100 entities, including those it adds for URLs and hashtags.
_MAX_ENTITIES = 90
_MAX_ALERT_CHARACTERS = 200
_MAX_ROW_LABEL_CHARACTERS = 34
_BUTTON_STYLES = {"plain": None, "primary": "primary", "danger": "danger"}

_TAG_PATTERN = re.compile(r"<[^>]*>")
# A trailing "@" also matches, because the username may be in the next span.
_MENTION_PATTERN = re.compile(r"(?<![A-Za-z0-9])@(?:[A-Za-z0-9_]+|$)")


@dataclass(frozen=True)
class TelegramText:
    html: str
    markup: InlineKeyboardMarkup | ForceReply | None = None

    def to_alert_text(self) -> str | None:
        """Return the plain text for an alert, or None if it has links or buttons or is too long."""
        text = unescape(_TAG_PATTERN.sub("", self.html))
        return (
            None if self.markup or "<a " in self.html or len(text) > _MAX_ALERT_CHARACTERS else text
        )


TelegramPart = TelegramText | File


def render_reply(reply: Reply) -> list[TelegramPart]:
    """Place each page's files before its text, so that they are seen before the buttons."""
    parts: list[TelegramPart] = []
    for page in paginate_reply(reply, _can_fit_message):
        parts += page.files
        parts.append(
            TelegramText(render_spans(page.spans, _HtmlDialect()), _build_keyboard(page.buttons))
        )
    return parts


def escape_text(text: str) -> str:
    """Escape HTML and wrap each @username in `<code>`, where it triggers no notification."""
    return _MENTION_PATTERN.sub(r"<code>\g<0></code>", escape(text, quote=False))


def render_preformatted(text: str) -> str:
    return f"<pre>{escape(text, quote=False)}</pre>"


class _HtmlDialect:
    def render_span(self, span: Span) -> str:
        if span.link and not span.link.lower().startswith("mailto:"):
            html = f'<a href="{escape(span.link)}">{escape(span.text, quote=False)}</a>'
        elif span.code:  # Code cannot be combined with other styles.
            return f"<code>{escape(span.text, quote=False)}</code>"
        else:
            # `mailto:` links are unsupported, but Telegram detects email addresses in text.
            email_address = unquote((span.link or "").partition(":")[2])
            html = escape_text(
                span.text if email_address in span.text else f"{span.text} ({email_address})"
            )
        for tag, enabled in (("b", span.bold), ("i", span.italic), ("s", span.strike)):
            html = f"<{tag}>{html}</{tag}>" if enabled else html
        return html

    def render_quote(self, markup: str) -> str:
        return f"<blockquote>{markup}</blockquote>"

    def render_code_block(self, text: str, language: str) -> str:
        if not language:
            return render_preformatted(text)
        return f'<pre><code class="language-{language}">{escape(text, quote=False)}</code></pre>'


def _can_fit_message(spans: Sequence[Span]) -> bool:
    html = render_spans(spans, _HtmlDialect())
    return (
        html.count("</") <= _MAX_ENTITIES
        and len(html.encode()) <= _MAX_BYTES
        and len(unescape(_TAG_PATTERN.sub("", html))) <= _MAX_CODE_POINTS
    )


def _build_keyboard(buttons: Sequence[Button]) -> InlineKeyboardMarkup | None:
    """Fill rows by label length: buttons share a row equally, and phones truncate labels."""
    rows: list[list[InlineKeyboardButton]] = []
    for button in buttons:
        keyboard_button = InlineKeyboardButton(
            text=button.label, callback_data=button.action, style=_BUTTON_STYLES[button.style]
        )
        candidate_row = [*rows[-1], keyboard_button] if rows else []
        if (
            0 < len(candidate_row) <= 4
            and len(candidate_row) * max(len(k.text) for k in candidate_row)
            <= _MAX_ROW_LABEL_CHARACTERS
        ):
            rows[-1] = candidate_row
        else:
            rows.append([keyboard_button])
    return InlineKeyboardMarkup(inline_keyboard=rows) if rows else None
