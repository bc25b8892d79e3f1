"""The context of one event: the event, its requester and the destinations of its reply."""

from collections.abc import Collection
from dataclasses import dataclass

from adapters.core.events import Event, MessageReceived, PlatformUser
from adapters.core.protocols import Capabilities
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import FINAL_VERSION, Outbox, SendReply, build_reply_key
from bot.auth.access import AccessControl
from bot.storage.chat_store import ChatStore
from crew.request import Requester


def build_requester(
    user: PlatformUser, collections: tuple[str, ...], *, chat_id: str = "", private: bool = True
) -> Requester:
    return Requester(
        id=user.id,
        name=user.name,
        member=user.member,
        groups=user.groups,
        chat=chat_id,
        private=private,
        collections=collections,
    )


@dataclass(frozen=True)
class PendingTicket:
    """A ticket of the requester in this conversation that does not contain this message."""

    id: str
    is_draft: bool = False


@dataclass(frozen=True)
class EventContext:
    event: Event
    requester: Requester
    is_admin: bool
    administered_collections: tuple[str, ...]
    """All collections, unless the sender's token restricts them."""
    capabilities: Capabilities
    outbox: Outbox
    pending_ticket: PendingTicket | None = None
    is_confidential: bool = False
    """The chat is shared, but its other members have not seen the event's text."""

    @property
    def is_in_own_thread(self) -> bool:
        return self.capabilities.own_threads and self.event.conversation.thread is not None

    @property
    def memory_key(self) -> str:
        """The key of history and uploads. Outside a thread, a shared chat has one per user."""
        conversation = self.event.conversation
        if conversation.is_private or self.is_in_own_thread:
            return conversation.key
        return f"{conversation.key}:{self.requester.id}"

    @property
    def reply_destination(self) -> Destination:
        return Destination.from_event(self.event)

    @property
    def ephemeral_destination(self) -> Destination:
        """Visible to the sender only if the platform supports that. Not for secrets."""
        is_supported = self.capabilities.ephemeral and not isinstance(self.event, MessageReceived)
        return Destination.from_event(self.event, privately=is_supported)

    @property
    def private_destination(self) -> Destination:
        return Destination.from_event(self.event, privately=True)

    @property
    def no_access_message(self) -> str:
        conversation = self.event.conversation
        principal = self.requester.id if conversation.is_private else conversation.chat_id
        return (
            "I have not been given any documents to answer from here. "
            f"To change that, give an admin this id: `{principal}`"
        )

    async def send_reply(self, reply: Reply | str, to: Destination | None = None) -> None:
        await self.outbox.enqueue_entries(self.build_reply_entry(reply, to))

    async def send_rejection(self, reason: str) -> None:
        """Reply at low priority in a shared chat, so that other users' replies are not delayed."""
        entry = self.build_reply_entry(reason)
        is_shared = not self.event.conversation.is_private
        await self.outbox.enqueue_entries(entry.model_copy(update={"gives_way": is_shared}))

    def build_reply_entry(self, reply: Reply | str, to: Destination | None = None) -> SendReply:
        """Build the event's final reply. A string is Markdown, and must contain no user text."""
        if isinstance(reply, str):
            reply = Reply(markdown=reply)
        key = build_reply_key(self.event)
        return SendReply(
            to=to or self.ephemeral_destination, key=key, reply=reply, version=FINAL_VERSION
        )


@dataclass(frozen=True)
class ContextFactory:
    access: AccessControl
    chats: ChatStore
    outbox: Outbox
    collection_names: Collection[str]

    async def create_context(self, event: Event) -> EventContext:
        sender, conversation = event.sender, event.conversation
        collections = await self.access.get_allowed_collections(sender, conversation)
        is_restricted = sender.collections is not None
        return EventContext(
            event=event,
            requester=build_requester(
                sender, collections, chat_id=conversation.chat_id, private=conversation.is_private
            ),
            is_admin=self.access.is_admin(sender),
            administered_collections=collections if is_restricted else tuple(self.collection_names),
            capabilities=await self.chats.get_capabilities(conversation.platform),
            outbox=self.outbox,
        )
