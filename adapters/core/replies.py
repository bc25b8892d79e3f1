"""Platform-neutral outgoing replies. Adapters do the escaping and splitting."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

from adapters.core.events import Conversation, Event, PlatformUser

MAX_BUTTONS = 10
MAX_INPUTS = 5
MAX_INITIAL_CHARACTERS = 3000

# Telegram's callback data has the lowest limit: 64 bytes.
Action = Annotated[str, Field(pattern=r"^[A-Za-z0-9:_.-]{1,64}$")]


class FormInput(BaseModel, frozen=True):
    name: str
    label: str = Field(max_length=45)
    initial: str = Field(default="", max_length=MAX_INITIAL_CHARACTERS)
    required: bool = True
    multiline: bool = True


class Form(BaseModel, frozen=True):
    """Input collected before `ButtonPressed` is emitted: a modal, or prompts without modals."""

    title: str = Field(max_length=24)
    inputs: tuple[FormInput, ...] = Field(min_length=1, max_length=MAX_INPUTS)


class Button(BaseModel, frozen=True):
    label: str = Field(max_length=40)
    action: Action
    """`owner:verb:id`. Identifies the button, never the user or the tool arguments."""
    style: Literal["plain", "primary", "danger"] = "plain"
    form: Form | None = None


class LabeledValue(BaseModel, frozen=True):
    """A value rendered untruncated as plain text, or attached if it exceeds one message."""

    label: str
    value: str


class CitedSource(BaseModel, frozen=True):
    """The source that `[number]` in the reply cites. `title` is plain text."""

    number: int
    title: str
    url: str | None = None


class Reply(BaseModel, frozen=True):
    """Rendered in field order. Only `markdown` is markup; every other field is plain text."""

    title: str = ""
    markdown: str = ""
    facts: tuple[LabeledValue, ...] = ()
    sources: tuple[CitedSource, ...] = ()
    footer: str = ""
    buttons: tuple[Button, ...] = Field(default=(), max_length=MAX_BUTTONS)


class Destination(BaseModel, frozen=True):
    conversation: Conversation
    in_reply_to: str | None = None
    reply_token: str | None = None
    only_for: PlatformUser | None = None
    """The sole recipient: send an ephemeral or direct message, never a public fallback."""
    asked_by: str | None = None
    """The sole recipient if the chat's audience is no longer `members` at delivery."""

    @classmethod
    def from_event(cls, event: Event, *, privately: bool = False) -> Destination:
        """Return the destination of a reply to `event`."""
        is_restricted = privately and not event.conversation.is_private
        return cls(
            conversation=event.conversation,
            in_reply_to=event.message,
            reply_token=event.reply_token,
            only_for=event.sender if is_restricted else None,
            asked_by=event.sender.id if event.conversation.audience == "members" else None,
        )
