"""Renders replies as Discord Markdown, buttons and modals."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from io import BytesIO
from typing import Any
from urllib.parse import unquote

import discord

from adapters.core.replies import Button, Form, FormInput, Reply
from adapters.markdown.dialect import render_spans
from adapters.markdown.pagination import paginate_reply
from adapters.markdown.spans import File, Span

_MAX_CODE_POINTS = 2000
_MAX_FILES = 10
_MAX_URL_CHARACTERS = 1800
_MAX_BUTTONS_PER_ROW = 5
_BUTTON_STYLES = {
    "plain": discord.ButtonStyle.secondary,
    "primary": discord.ButtonStyle.primary,
    "danger": discord.ButtonStyle.danger,
}

_ZERO_WIDTH_SPACE = "\u200b"
_STYLE_BOUNDARY = "\0"
"""Temporary marker around styled text. Adjacent markers become a zero-width space."""
# Matches Markdown delimiters, the colon of a bare URL (which disables escapes) and list numbers.
_SPECIAL_CHARACTER_PATTERN = re.compile(r"[\\*_~`|<\[\]]|:(?=//)|(?<=\d)\.(?= |$)")
_LINE_PREFIX_PATTERN = re.compile(r"^(\s*)([#>+-])")


@dataclass(frozen=True)
class DiscordMessage:
    content: str
    buttons: tuple[Button, ...] = ()
    files: tuple[File, ...] = ()

    def build_send_options(self) -> dict[str, Any]:
        """Return keyword arguments for `send`, with mentions and link previews disabled."""
        options = self.build_edit_options()
        files = options.pop("attachments")
        return options | {"files": files, "suppress_embeds": True}

    def build_edit_options(self) -> dict[str, Any]:
        """Return keyword arguments for an edit.

        An edit keeps the message's flag that suppresses previews, but resets `allowed_mentions`.
        """
        return {
            "content": self.content,
            "allowed_mentions": discord.AllowedMentions.none(),
            "view": _build_view(self.buttons),
            "attachments": [
                discord.File(BytesIO(file.text.encode()), file.name) for file in self.files
            ],
        }


def render_reply(reply: Reply) -> list[DiscordMessage]:
    pages = paginate_reply(reply, _can_fit_message, can_render_verbatim=_can_render_verbatim)
    return [DiscordMessage(_render_content(page.spans), page.buttons, page.files) for page in pages]


def parse_action(custom_id: str) -> str:
    return custom_id.partition("|")[2]


def build_modal(form: Form, custom_id: str) -> discord.ui.Modal:
    """Return a stopped modal, which discord.py does not store: `custom_id` identifies a submit."""
    modal = discord.ui.Modal(title=form.title, custom_id=custom_id)
    for form_input in form.inputs:
        modal.add_item(
            discord.ui.Label(text=form_input.label, component=_build_text_input(form_input))
        )
    modal.stop()
    return modal


def _build_text_input(form_input: FormInput) -> discord.ui.TextInput[Any]:
    is_multiline = form_input.multiline or "\n" in form_input.initial
    return discord.ui.TextInput(
        custom_id=form_input.name,
        default=form_input.initial or None,
        required=form_input.required,
        style=discord.TextStyle.paragraph if is_multiline else discord.TextStyle.short,
    )


def _build_view(buttons: Sequence[Button]) -> discord.ui.View:
    """Return a stopped view, which discord.py does not store: `custom_id` identifies a press."""
    view = discord.ui.View(timeout=None)
    for index, button in enumerate(buttons):
        view.add_item(
            discord.ui.Button(
                label=button.label,
                custom_id=f"{index}|{button.action}",  # Must be unique per message.
                style=_BUTTON_STYLES[button.style],
                row=index // _MAX_BUTTONS_PER_ROW,
            )
        )
    view.stop()
    return view


def _render_content(spans: Sequence[Span]) -> str:
    return (
        render_spans(spans, _MarkdownDialect())
        .replace(_STYLE_BOUNDARY * 2, _ZERO_WIDTH_SPACE)
        .replace(_STYLE_BOUNDARY, "")
    )


def _can_fit_message(spans: Sequence[Span]) -> bool:
    files = {span.file for span in spans if span.file}
    return len(files) <= _MAX_FILES and len(_render_content(spans)) <= _MAX_CODE_POINTS


def _can_render_verbatim(value: str) -> bool:
    """Code has no escape syntax, and a code block drops leading and trailing blank lines."""
    return "``" not in value and value == value.strip("\n")


class _MarkdownDialect:
    def render_span(self, span: Span) -> str:
        return "\n".join(_apply_styles(line, span) for line in span.text.split("\n"))

    def render_quote(self, markup: str) -> str:
        return "\n".join(f"> {line}" for line in markup.split("\n"))

    def render_code_block(self, text: str, language: str) -> str:
        escaped = re.sub(r"`{3,}", lambda match: _ZERO_WIDTH_SPACE.join(match[0]), text)
        return f"```{language}\n{escaped}\n```"


def _apply_styles(line: str, span: Span) -> str:
    """Delimiters must be adjacent to the text, so surrounding whitespace stays outside them."""
    text = line.strip()
    if not text:
        return line
    markup = _render_inline_code(text) if span.code else _escape_markdown(text)
    if span.link:
        markup = _render_link(markup, text, span.link)
    for delimiter, enabled in (("*", span.italic), ("**", span.bold), ("~~", span.strike)):
        markup = f"{delimiter}{markup}{delimiter}" if enabled else markup
    if span.code or span.italic or span.bold or span.strike:
        markup = f"{_STYLE_BOUNDARY}{markup}{_STYLE_BOUNDARY}"
    before, _, after = line.partition(text)
    return before + markup + after


def _escape_markdown(text: str) -> str:
    return _LINE_PREFIX_PATTERN.sub(r"\1\\\2", _SPECIAL_CHARACTER_PATTERN.sub(r"\\\g<0>", text))


def _render_inline_code(text: str) -> str:
    if "`" not in text:
        return f"`{text}`"
    return f"`` {re.sub(r'`(?=`)', '`' + _ZERO_WIDTH_SPACE, text)} ``"


def _render_link(label: str, text: str, link: str) -> str:
    url = link.replace("(", "%28").replace(")", "%29")
    scheme, _, target = link.partition(":")
    if scheme.lower() == "mailto" or len(url) > _MAX_URL_CHARACTERS:
        return (
            label
            if target in text or unquote(target) in text
            else f"{label} ({_escape_markdown(target[: _MAX_URL_CHARACTERS // 2])})"
        )
    if text == link:
        return f"<{link}>"
    # Some clients display backslashes in a label, and an underscore within a word needs none.
    label = re.sub(r"(?<=[A-Za-z0-9])\\_(?=[A-Za-z0-9])", "_", label)
    # Discord does not render a masked link whose label contains a URL.
    return f"{label} (<{url}>)" if "://" in text else f"[{label}](<{url}>)"
