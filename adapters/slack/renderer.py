"""Replies as Block Kit.

Text goes in `rich_text` blocks. They carry style beside the text instead of in it, so nothing
needs escaping and nothing can turn into a mention, whereas mrkdwn has no escape for `*` or `_`.
"""

import hashlib
import html
import json
from collections.abc import Sequence
from dataclasses import dataclass

from adapters.core.replies import Button, Form, Reply
from adapters.markdown.pagination import Page, paginate_reply
from adapters.markdown.spans import File, Span, group_blocks, to_plain_text
from adapters.slack.client import Json

# chat.update's limit, which is tighter than posting's. Any message may be edited later.
_MAX_TEXT_BYTES = 4000
_MAX_BLOCK_CHARACTERS = 12_000
_ELEMENT_TYPES = {
    "text": "rich_text_section",
    "quote": "rich_text_quote",
    "code": "rich_text_preformatted",
}


@dataclass(frozen=True)
class SlackMessage:
    text: str
    """The same words without style, for notifications and screen readers."""
    blocks: list[Json]
    links: frozenset[str]
    files: tuple[File, ...]

    @property
    def digest(self) -> str:
        return hashlib.sha256(json.dumps(self.blocks).encode()).hexdigest()[:24]


def render_reply(reply: Reply) -> list[SlackMessage]:
    return [_render_page(page) for page in paginate_reply(reply, _can_fit_message)]


def render_notice(text: str) -> SlackMessage:
    """A short line of the adapter's own."""
    return _render_page(Page((Span(text, italic=True),)))


def build_modal(form: Form, private_metadata: str) -> Json:
    return {
        "type": "modal",
        "callback_id": "form",
        "title": _build_label(form.title),
        "submit": _build_label("Send"),
        "close": _build_label("Cancel"),
        "private_metadata": private_metadata,
        "blocks": [
            {
                "type": "input",
                "block_id": field.name,
                "label": _build_label(field.label),
                "optional": not field.required,
                "element": {
                    "type": "plain_text_input",
                    "action_id": "value",
                    "multiline": field.multiline,
                    **({"initial_value": field.initial} if field.initial else {}),
                },
            }
            for field in form.inputs
        ],
    }


def _can_fit_message(spans: Sequence[Span]) -> bool:
    return (
        len(_render_fallback_text(spans).encode()) <= _MAX_TEXT_BYTES
        and len(json.dumps(_build_rich_text(spans), ensure_ascii=False)) <= _MAX_BLOCK_CHARACTERS
    )


def _render_page(page: Page) -> SlackMessage:
    content = [_build_rich_text(page.spans)]
    if page.buttons:
        buttons = [_build_button(button, position) for position, button in enumerate(page.buttons)]
        content.append({"type": "actions", "elements": buttons})
    links = frozenset(span.link for span in page.spans if span.link)
    return SlackMessage(_render_fallback_text(page.spans), content, links, page.files)


def _render_fallback_text(spans: Sequence[Span]) -> str:
    return html.escape(to_plain_text(spans), quote=False)


def _build_rich_text(spans: Sequence[Span]) -> Json:
    elements = []
    for position, block in enumerate(group_blocks(spans)):
        texts = [span.text for span in block.spans]
        if block.kind == "text" and position:
            # Slack starts a new line after a quotation or code by itself.
            texts[0] = texts[0].removeprefix("\n")
        children = [
            _build_element(*pair) for pair in zip(block.spans, texts, strict=True) if pair[1]
        ]
        if children:
            elements.append({"type": _ELEMENT_TYPES[block.kind], "elements": children})
    return {"type": "rich_text", "elements": elements}


def _build_element(span: Span, text: str) -> Json:
    element: Json = {"type": "link", "url": span.link} if span.link else {"type": "text"}
    element["text"] = text
    if style := {
        name: True for name in ("bold", "italic", "strike", "code") if getattr(span, name)
    }:
        element["style"] = style
    return element


def _build_button(button: Button, position: int) -> Json:
    return {
        "type": "button",
        "action_id": f"button-{position}",
        "text": _build_label(button.label),
        "value": button.action,
        **({} if button.style == "plain" else {"style": button.style}),
    }


def _build_label(text: str) -> Json:
    return {"type": "plain_text", "text": text.strip() or "…", "emoji": False}
