"""Renders spans as markup, for platforms that take a message as one string."""

from collections.abc import Iterable
from typing import Protocol

from adapters.markdown.spans import Span, group_blocks, to_plain_text


class Dialect(Protocol):
    """A platform's markup. Each method returns it complete, with every tag closed."""

    def render_span(self, span: Span) -> str:
        """Escape and style text outside code blocks. `span.text` may contain line breaks."""

    def render_quote(self, markup: str) -> str: ...

    def render_code_block(self, text: str, language: str) -> str: ...


def render_spans(spans: Iterable[Span], dialect: Dialect) -> str:
    rendered_blocks = []
    for block in group_blocks(spans):
        if block.kind == "code":
            rendered_blocks.append(
                dialect.render_code_block(to_plain_text(block.spans), block.spans[0].language)
            )
        else:
            markup = "".join(map(dialect.render_span, block.spans))
            rendered_blocks.append(
                dialect.render_quote(markup) if block.kind == "quote" else markup
            )
    return "".join(rendered_blocks)
