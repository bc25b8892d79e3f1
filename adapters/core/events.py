"""Platform-neutral incoming events.

Events are JSON-serializable and contain no client or raw payload. An id that an operator may write
in `deskcrew.toml` is qualified by its platform, as in `slack:U01ADMIN`.
"""

from typing import Annotated, Literal

from pydantic import BaseModel, Field

MAX_ATTACHMENT_BYTES = 20 * 1024 * 1024


class PlatformUser(BaseModel, frozen=True):
    """A user authenticated by the platform or by a token."""

    id: str
    name: str = ""
    member: bool = False
    """True for a full member of the workspace, False for a guest or an external user."""
    groups: tuple[str, ...] = ()
    """Qualified ids of the user's Slack groups or Discord roles at the time of the event."""
    collections: tuple[str, ...] | None = None
    """The collections that the user's token names, if any. Overrides the access list."""
    may_review: bool = True
    may_administer: bool = True
    """Each is False if the token's scopes exclude the permission, regardless of the policy."""
    inviters: tuple[str, ...] = ()
    """The issuer of the user's web credential, that issuer's issuer, and so on."""
    holder_since: float = 0.0
    """Unix time at which the web name was reassigned to this user; 0 if it never was."""
    is_program: bool = False
    """True for an API token, whose client cannot confirm a preview."""


class Conversation(BaseModel, frozen=True):
    """The location of a message, and its audience."""

    platform: str
    chat: str
    """The platform's id for the channel, group or direct chat; for a thread, its parent."""
    thread: str | None = None
    server: str | None = None
    audience: Literal["private", "members", "mixed"] = "mixed"
    """One user, only full members, or anyone else (also the value for an unknown audience)."""

    @classmethod
    def from_chat_id(cls, chat_id: str) -> Conversation:
        """Return the top-level conversation of the chat with the qualified id `chat_id`."""
        platform, _, chat = chat_id.partition(":")
        return cls(platform=platform, chat=chat)

    @property
    def chat_id(self) -> str:
        return f"{self.platform}:{self.chat}"

    @property
    def is_private(self) -> bool:
        return self.audience == "private"

    @property
    def key(self) -> str:
        """The scope of ordering, history and uploads. A direct chat's threads share one key."""
        return (
            self.chat_id if self.is_private or not self.thread else f"{self.chat_id}:{self.thread}"
        )


class Attachment(BaseModel, frozen=True):
    """A reference to a file that is downloaded on demand."""

    name: str
    media_type: str = ""
    size: int = 0
    handle: str
    """The adapter's download reference. Never contains a bot token."""


class _Event(BaseModel, frozen=True):
    id: str
    """Qualified by platform, and identical for every redelivery of the event."""
    sender: PlatformUser
    conversation: Conversation
    message: str | None = None
    """The platform's id of the user's message, or of the message that contains the button."""
    reply_token: str | None = None
    """A short-lived token for replying to a command or click; opaque outside the adapter."""


class MessageReceived(_Event, frozen=True):
    kind: Literal["message"] = "message"
    text: str
    """The user's text, with platform escapes decoded and the bot's mention removed."""
    addressed: bool = True
    """True for a direct message, a mention of the bot or a reply to the bot."""
    to_others: bool = False
    """True if the message mentions or replies to another user."""
    forwarded: bool = False
    """True if `text` includes forwarded text, which must not be parsed as a command."""
    under_command: str | None = None
    """The event id of the command whose reply this message follows up."""
    attachments: tuple[Attachment, ...] = ()


class CommandReceived(_Event, frozen=True):
    kind: Literal["command"] = "command"
    text: str
    """The command's name and arguments, without slash or bot name: `do send_email to=…`."""


class ButtonPressed(_Event, frozen=True):
    kind: Literal["button"] = "button"
    action: str
    values: dict[str, str] = {}
    """The submitted form values by input name, if the button has a form."""


class ActionFinished(_Event, frozen=True):
    """Emitted by a worker after an approved action ran, so that the crew can resume."""

    kind: Literal["action_finished"] = "action_finished"
    resume: str
    """The proposal's own `resume` value, unchanged."""
    tool: str
    result: str


Event = Annotated[
    MessageReceived | CommandReceived | ButtonPressed | ActionFinished, Field(discriminator="kind")
]
