"""Splits a reply into messages: title, Markdown, labeled values, sources, footer and buttons."""

from collections.abc import Callable
from dataclasses import dataclass

import regex
from markdown_it.common.normalize_url import normalizeLink

from adapters.core.replies import Button, CitedSource, LabeledValue, Reply
from adapters.markdown.parser import parse_markdown
from adapters.markdown.spans import File, Span, is_safe_link, join_spans, merge_spans
from adapters.markdown.splitter import FitPredicate, split_spans

_MAX_INLINE_VALUE_CHARACTERS = 80
_INVISIBLE_PATTERN = regex.compile(
    # Line feeds, tabs and the emoji variation selector cannot conceal text.
    r"(?![\n\t]|(?<=\p{Extended_Pictographic})\ufe0f)"
    r"[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}\p{Default_Ignorable_Code_Point}\u2800]"
)


@dataclass(frozen=True)
class Page:
    """One message. Its text is never blank."""

    spans: tuple[Span, ...]
    buttons: tuple[Button, ...] = ()

    @property
    def files(self) -> tuple[File, ...]:
        return tuple(dict.fromkeys(span.file for span in self.spans if span.file))


def paginate_reply(
    reply: Reply, fits: FitPredicate, *, can_render_verbatim: Callable[[str], bool] = lambda _: True
) -> list[Page]:
    """Return at least one page, with the buttons on the last.

    A labeled value is never split. It is attached as a file if it exceeds one message, or if
    `can_render_verbatim` returns False because the platform cannot render it verbatim as code.
    """
    labeled_values = [
        _render_labeled_value(labeled_value, number, fits, can_render_verbatim)
        for number, labeled_value in enumerate(reply.facts, 1)
    ]
    sections = [
        [Span(_collapse_whitespace(reply.title), bold=True)],
        parse_markdown(reply.markdown),
        join_spans(labeled_values, Span("\n")),
        join_spans(map(_render_source, reply.sources), Span("\n")),
        [Span(escape_invisible_characters(reply.footer).strip(), italic=True)],
    ]
    *leading_pages, last_page = split_spans(
        merge_spans(join_spans(sections, Span("\n\n"))), fits
    ) or [[Span("…")]]
    return [*(Page(tuple(spans)) for spans in leading_pages), Page(tuple(last_page), reply.buttons)]


def escape_invisible_characters(text: str) -> str:
    """Replace invisible and bidirectional control characters with escapes such as `⟨U+202E⟩`."""
    return _INVISIBLE_PATTERN.sub(lambda match: f"⟨U+{ord(match[0]):04X}⟩", text)


def _collapse_whitespace(text: str) -> str:
    return " ".join(escape_invisible_characters(text).split())


def _render_labeled_value(
    labeled_value: LabeledValue,
    number: int,
    fits: FitPredicate,
    can_render_verbatim: Callable[[str], bool],
) -> list[Span]:
    """Render the value as code, so that it cannot contain a link or imitate another label."""
    label, value = (
        Span(f"{_collapse_whitespace(labeled_value.label)}:", bold=True, keep=True),
        escape_invisible_characters(labeled_value.value),
    )
    if not value.strip():
        description = f"({len(value)} blank characters)" if value else "(empty)"
        return [label, Span(" ", keep=True), Span(description, italic=True, keep=True)]
    if len(value) <= _MAX_INLINE_VALUE_CHARACTERS and "\n" not in value and value == value.strip():
        spans = [label, Span(" ", keep=True), Span(value, code=True, keep=True)]
    else:
        spans = [label, Span("\n", keep=True), Span(value, block="code", keep=True)]
    if can_render_verbatim(value) and fits(spans):
        return spans
    stem = "-".join(regex.findall(r"[a-z0-9]+", labeled_value.label.lower()))[:40] or "value"
    file = File(f"{number}-{stem}.txt", value)
    description = f"{len(labeled_value.value):,} characters, attached whole as {file.name}"
    return [label, Span(" ", keep=True), Span(description, italic=True, keep=True, file=file)]


def sanitize_url(url: str | None) -> str | None:
    """Return the normalized `url`, or None if it could run a script or open an app."""
    link = normalizeLink(url or "")
    return link if is_safe_link(link) else None


def _render_source(source: CitedSource) -> list[Span]:
    link = sanitize_url(source.url)
    return [
        Span(f"[{source.number}] "),
        Span(_collapse_whitespace(source.title) or link or "", link=link),
    ]
