"""The web chat's message models. The page renders their fields as text, never as HTML."""

from dataclasses import asdict
from typing import Literal

from pydantic import BaseModel

from adapters.core.replies import Button, CitedSource, LabeledValue, Reply
from adapters.markdown.pagination import escape_invisible_characters, sanitize_url
from adapters.markdown.parser import parse_markdown
from adapters.markdown.spans import BlockKind


class TextRun(BaseModel, frozen=True):
    """Text in one style."""

    text: str
    bold: bool = False
    italic: bool = False
    strike: bool = False
    code: bool = False
    link: str | None = None
    block: BlockKind = "text"


class MessageBody(BaseModel, frozen=True):
    title: str = ""
    text: str = ""
    """The user's text, or the bot's Markdown."""
    runs: tuple[TextRun, ...] = ()
    """The bot's Markdown, parsed."""
    facts: tuple[LabeledValue, ...] = ()
    sources: tuple[CitedSource, ...] = ()
    footer: str = ""
    buttons: tuple[Button, ...] = ()
    files: tuple[str, ...] = ()
    """The file names of the user's attachments."""

    @property
    def is_progress(self) -> bool:
        """True for a progress update, which has only a footer."""
        return not (self.title or self.text or self.facts or self.buttons)


class Message(BaseModel, frozen=True):
    id: str
    author: Literal["person", "bot"]
    body: MessageBody
    in_reply_to: str | None = None
    only_for: str | None = None


def render_reply(reply: Reply) -> MessageBody:
    return MessageBody(
        title=escape_invisible_characters(reply.title),
        text=reply.markdown,
        runs=tuple(TextRun.model_validate(asdict(span)) for span in parse_markdown(reply.markdown)),
        facts=tuple(
            LabeledValue(
                label=escape_invisible_characters(fact.label),
                value=escape_invisible_characters(fact.value),
            )
            for fact in reply.facts
        ),
        sources=tuple(
            CitedSource(
                number=source.number,
                title=escape_invisible_characters(source.title),
                url=sanitize_url(source.url),
            )
            for source in reply.sources
        ),
        footer=escape_invisible_characters(reply.footer),
        buttons=reply.buttons,
    )
