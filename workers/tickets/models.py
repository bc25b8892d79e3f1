"""The models of a ticket: a conversation that was escalated to reviewers."""

from typing import ClassVar, Literal

from pydantic import BaseModel

from adapters.core.events import PlatformUser
from adapters.core.replies import Destination
from workers.cases.base import RequesterCase


class TicketMessage(BaseModel, frozen=True):
    author: PlatformUser
    from_reviewer: bool
    text: str
    at: float
    delivery_key: str = ""
    """The outbox key of a reviewer's reply."""
    undelivered: bool = False


class Handover(BaseModel, frozen=True):
    """The content of a ticket that is not filed yet."""

    question_id: str
    """The id under which the question is counted in the statistics."""
    question: str
    reason: str
    summary: str = ""
    urgent: bool = False
    preface: str = ""
    personal: bool = False
    key: str | None = None
    """Determines the ticket's id. By default, each event has its own."""


class Ticket(RequesterCase, frozen=True):
    action_prefix: ClassVar[str] = "ticket"

    state: Literal["open", "claimed", "resolved"] = "open"
    question: str
    reason: str
    summary: str = ""
    opened_by: str = ""
    """The id of the event that opened the ticket."""
    urgent: bool = False
    staffed: bool = True
    """At creation, a channel and reviewers were configured."""
    confirmed: bool = False
    """The requester saw its readers in a preview, and pressed Send."""
    withheld: bool = False
    """An urgent ticket from a private conversation, with placeholders for the requester's text."""
    reviewer: PlatformUser | None = None
    """The reviewer who claimed or resolved the ticket."""
    reviewer_at: Destination | None = None
    """Where `reviewer` last pressed a button. The requester's messages are relayed there."""
    messages: tuple[TicketMessage, ...] = ()
    reminders: int = 0
    request_collections: tuple[str, ...] | None = None
    """For a ticket from `create_ticket`: the collections that its arguments may quote."""

    @property
    def document_collections(self) -> tuple[str, ...]:
        """Except in a ticket from `create_ticket`, the bot writes only `summary`."""
        if self.request_collections is not None:
            return self.request_collections
        return () if self.summary in ("", self.question) else self.collections

    @property
    def accepts_details(self) -> bool:
        """Whether the requester's next messages may be added before a reviewer claims it."""
        is_permitted = self.confirmed or not self.origin.conversation.is_private
        return self.state == "open" and self.staffed and is_permitted

    @property
    def last_reply_index(self) -> int | None:
        """The index in `messages` of the latest reply from a reviewer."""
        return max((i for i, item in enumerate(self.messages) if item.from_reviewer), default=None)

    @property
    def indexes(self) -> frozenset[str]:
        authors = [self.asker, *(item.author for item in self.messages if not item.from_reviewer)]
        names = {"all", *(f"person:{user.id}" for user in authors)}
        if self.state != "resolved":
            names.add("open")
        if self.state == "claimed":
            names.add(f"claimed:{self.origin.conversation.key}")
        return frozenset(names)
