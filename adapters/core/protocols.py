"""The protocols of a platform adapter and of the gateway that hosts it."""

from collections.abc import Sequence
from typing import Protocol

from pydantic import BaseModel

from adapters.core.events import Attachment, Conversation, Event
from adapters.core.replies import Destination, Form, Reply


class Capabilities(BaseModel, frozen=True):
    """Platform features that chat logic branches on instead of the platform's name."""

    command_prefix: str
    """The text before a command's name: `/deskcrew ` or `/`."""
    own_threads: bool
    """Each request has its own thread, so the requester's next message there addresses the bot."""
    ephemeral: bool = False
    """A reply to a command or click can be visible to only one user of a shared chat."""
    shows_grounds: bool = False
    """The platform displays answer metadata: the decision, citations and claims."""


class CommandHelp(BaseModel, frozen=True):
    """A chat command, for platforms that list them."""

    name: str
    summary: str
    arguments: str = ""


class CheckResult(BaseModel, frozen=True):
    """One line of `deskcrew doctor`. If `ok` is False, `detail` states the fix."""

    subject: str
    ok: bool
    detail: str


class Host(Protocol):
    @property
    def commands(self) -> Sequence[CommandHelp]: ...

    @property
    def groups(self) -> frozenset[str]:
        """Qualified ids in the policy. Membership of other groups need not be looked up."""

    async def enqueue_event(self, event: Event) -> None:
        """Store `event`, once per id. Acknowledge it to the platform only after this returns."""

    async def is_following(self, conversation: Conversation) -> bool:
        """Return whether to ingest messages in `conversation` that do not address the bot."""

    async def get_form(self, action: str) -> Form | None:
        """Return the form of the button with `action`, which may predate a restart."""

    async def set_state(self, key: str, value: str, ttl_seconds: int) -> None:
        """Store adapter state for `ttl_seconds`, across restarts."""

    async def get_state(self, key: str) -> str | None: ...

    async def migrate_chat(self, old_chat: str, new_chat: str) -> None:
        """Apply the state and policy of `old_chat` to its new id, `new_chat`."""

    def report_connection_state(self, connected: bool) -> None:
        """Report the connection as established, or as lost or unresponsive."""


class Adapter[Part](Protocol):
    """Methods raise only the errors of `adapters.core.errors`, and never retry a send.

    A `Part` is one message in the platform's format, and is opaque outside its adapter.
    """

    @property
    def platform(self) -> str: ...

    @property
    def capabilities(self) -> Capabilities: ...

    async def run(self, host: Host) -> None:
        """Receive events until cancelled, reconnecting as needed, then close every connection.

        Except for `render_reply` and `check_configuration`, the methods below are called only while
        this runs, and only after it has reported a connection.
        """

    def render_reply(self, reply: Reply) -> Sequence[Part]:
        """Split a reply into messages that the platform accepts. Buttons go on the last."""

    async def post_message(self, to: Destination, part: Part, key: str, *, maybe_sent: bool) -> str:
        """Send one message and return its handle.

        `key` is the same on every attempt. If `maybe_sent`, an earlier attempt's result was lost:
        look that message up instead of resending it, if the platform allows.
        """

    async def update_message(
        self, to: Destination, handle: str, part: Part, *, transient: bool
    ) -> str:
        """Replace a message, buttons included, and return its handle, which may be new.

        A `transient` update is progress: skip it where edits are scarce or impossible.
        """

    async def delete_message(self, to: Destination, handle: str) -> None: ...

    async def set_typing_indicator(self, to: Destination, is_typing: bool) -> None:
        """Show or hide the platform's typing indicator or its nearest equivalent."""

    async def download_attachment(self, attachment: Attachment) -> bytes:
        """Raise `UndeliverableError` if the file exceeds `MAX_ATTACHMENT_BYTES`."""

    async def describe_chat(self, chat: str) -> Conversation:
        """Return the top-level conversation of `chat`, with its server and current audience."""

    async def get_display_name(self, unqualified_id: str) -> str | None:
        """Return the name of a user, group or chat, or None if the platform has none."""

    async def check_configuration(self, chats: Sequence[str]) -> Sequence[CheckResult]:
        """Check tokens, permissions and `chats` on a separate connection. Post nothing."""
