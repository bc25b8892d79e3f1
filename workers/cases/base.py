"""The base models of a case: an approval request, a ticket or a learned answer."""

import base64
import hashlib
import secrets
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import ClassVar, Literal

from pydantic import BaseModel, Field
from redis.asyncio.client import Pipeline

from adapters.core.events import ButtonPressed, Conversation, PlatformUser
from adapters.core.replies import Button, Destination, Form, Reply
from adapters.queues.outbox import SendReply
from workers.cases.store import Record

SECONDS_PER_DAY = 24 * 3600
_MAX_PRIVATE_CARDS = 20

Effect = Callable[[Pipeline], object]
"""Adds commands to the transaction that stores a change."""


class PrivateCard(BaseModel, frozen=True):
    """A card that was sent to one reviewer privately. It is updated with the case."""

    person: PlatformUser
    key: str
    to: Destination
    restricted: bool = False
    """The reviewer lacks one of `Case.document_collections`, so document text is omitted."""


class Case(Record, frozen=True):
    action_prefix: ClassVar[str]
    """The first segment of its button actions."""

    version: int = 1
    """Incremented when the content under review changes. A click on another version is rejected."""
    collections: tuple[str, ...] = ()
    """The collections that a channel or a limited token needs in order to read the case."""
    scope: tuple[str, ...] = ()
    """The requester's collections. The case belongs to each of them."""
    personal: bool = False
    """The text derives from a personal tool result, which no channel may read."""
    channel: str | None = None
    concealed: bool = False
    """`channel` may not read the case, so its card is redacted to the id and the state."""
    copies: tuple[PrivateCard, ...] = ()
    handled: tuple[str, ...] = ()
    """The ids of the latest events that changed the case, for deduplication."""
    seal: str = Field(default_factory=lambda: secrets.token_hex(8))
    """A nonce appended to the action of a button with a form. Anyone who knows an action can open
    its form, which may be prefilled with case text, so the id alone must not determine it."""

    @property
    def card_key(self) -> str:
        return f"card:{self.id}"

    @property
    def document_collections(self) -> tuple[str, ...]:
        """The collections whose document text the case may contain."""
        return self.collections

    def is_within_collections(self, collections: Collection[str] | None) -> bool:
        """Return whether a credential limited to `collections` may see the case."""
        if collections is None:
            return True
        overlaps = not self.scope or not set(self.scope).isdisjoint(collections)
        return overlaps and set(self.collections) <= set(collections)

    def build_button(
        self,
        label: str,
        verb: str,
        style: Literal["plain", "primary", "danger"] = "plain",
        form: Form | None = None,
    ) -> Button:
        action = f"{self.action_prefix}:{verb}:{self.id}:{self.version}" + (
            f":{self.seal}" if form else ""
        )
        return Button(label=label, action=action, style=style, form=form)

    def build_notification(self, name: str, to: Destination, reply: Reply) -> SendReply:
        """Build a new message for this revision. Unlike an edit, it notifies its recipients."""
        return SendReply(key=f"{name}:{self.id}:{self.revision}", to=to, reply=reply)

    def build_channel_notifications(self, text: str) -> list[SendReply]:
        """`text` may contain the id and the state, but nothing that `channel` may not read."""
        if self.channel is None:
            return []
        reply = Reply(markdown=text, buttons=(self.build_button("Show", "show"),))
        return [self.build_notification("reminder", build_chat_destination(self.channel), reply)]


class RequesterCase(Case, frozen=True):
    """A case whose requester has a status message that is updated with its state."""

    asker: PlatformUser
    origin: Destination
    status_key: str | None = None
    status_version: int = 0
    """The first version of the status message. Lower versions were progress updates."""
    preface: str = ""

    def is_from(self, user: PlatformUser) -> bool:
        """Return whether `user` filed it, rather than an earlier owner of their account name."""
        return self.asker.id == user.id and self.created_at >= user.holder_since

    def render_redacted_card(self, title: str, state: str) -> Reply:
        """Render the card for a channel that may not read the case."""
        return Reply(
            title=title,
            markdown=f"**{state}**",
            footer="This channel may not read the details. Reviewers can see them privately.",
            buttons=(self.build_button("Show", "show"),),
        )


@dataclass(frozen=True)
class Change[C: Case]:
    """The next state of a case, with everything that is committed in the same transaction."""

    case: C
    action: str = ""
    """The action in the audit log. Empty for a change that is not audited."""
    actor: PlatformUser | None = None
    detail: str = ""
    sends: Sequence[SendReply] = ()
    effects: Sequence[Effect] = ()


def derive_case_id(prefix: str, seed: str) -> str:
    """Hash `seed`. A counter would make old buttons valid again after Redis is wiped."""
    return f"{prefix}-{base64.b32encode(hashlib.sha256(seed.encode()).digest())[:10].decode()}"


def build_chat_destination(chat_id: str) -> Destination:
    return Destination(conversation=Conversation.from_chat_id(chat_id))


def add_private_card[C: Case](case: C, event: ButtonPressed) -> C:
    """Replace the sender's previous private card, which may have been an ephemeral message."""
    to = Destination.from_event(event, privately=True)
    card = PrivateCard(person=event.sender, key=f"copy:{case.id}:{event.id}", to=to)
    others = [other for other in case.copies if other.person.id != card.person.id]
    return case.copy_with(copies=(*others, card)[-_MAX_PRIVATE_CARDS:])
