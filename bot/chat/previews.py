"""Renders a draft: its preview, and the text that replaces the preview after a decision."""

from redis.asyncio import Redis

from adapters.core.events import Event
from adapters.core.replies import Button, Destination, LabeledValue, Reply
from adapters.queues.outbox import SendReply, build_reply_key
from bot.storage.display_names import format_names
from crew.outcomes import Proposal
from workers.approvals.editing import format_argument
from workers.cases.base import derive_case_id
from workers.cases.formatting import format_user
from workers.tickets import cards
from workers.tickets.drafts import Draft
from workers.tickets.models import Handover

ACTION_PREFIX = "draft"

_PRIVATE_CHAT_NOTICE = (
    "Until a reviewer takes the ticket, a later message is added only if you press Add to ticket."
)
_SHARED_CHAT_NOTICE = (
    "Everyone in this chat sees the reviewers' replies. "
    "Details that you write to me here after sending are added to the ticket."
)


def derive_ticket_id(event: Event, handover: Handover) -> str:
    return derive_case_id("T", handover.key or build_reply_key(event))


def derive_approval_id(event: Event) -> str:
    return derive_case_id("A", event.id)


def build_preview_entry(draft: Draft, reply: Reply, version: int) -> SendReply:
    """Build the outbox entry that posts or replaces the preview of `draft`.

    In a private conversation it has the event's reply key, so the case's status replaces it. In a
    shared chat the status is public, so the preview is a separate message for the sender only.
    """
    event = draft.event
    key = build_reply_key(event) + ("" if event.conversation.is_private else ":preview")
    destination = Destination.from_event(event, privately=True)
    return SendReply(to=destination, key=key, reply=reply, version=version)


async def render_preview(redis: Redis, draft: Draft, *, has_reviewers: bool) -> Reply:
    content, readers = draft.content, draft.readers
    facts = {}
    if readers.channels:
        facts["Read by everyone in"] = await format_names(redis, readers.channels)
    if readers.reviewers:
        facts["Read by the reviewers"] = await format_names(redis, readers.reviewers)
    facts |= {"From": format_user(draft.event.sender), "Why": content.reason}
    status = "**Nothing has been sent yet.** Check who will read this, then press Send."
    if isinstance(content, Proposal):
        preface = content.reply
        facts["Tool"] = content.tool
        facts |= {
            f"Argument {name}": format_argument(value) for name, value in content.arguments.items()
        }
        footer = "Admins can also read it, in the audit log. Nothing runs until it is approved."
    else:
        preface = content.preface
        facts["Question"] = content.question
        facts["Summary"] = "" if content.summary == content.question else content.summary
        is_private = draft.event.conversation.is_private
        footer = (
            f"{_PRIVATE_CHAT_NOTICE if is_private else _SHARED_CHAT_NOTICE} "
            "A reviewer may publish the question, without your name, as a learned answer."
        )
        if content.urgent:
            ticket_id = derive_ticket_id(draft.event, content)
            status = (
                f"{cards.format_promise(ticket_id, staffed=has_reviewers)} "
                "That ticket has your name, but not your words. To add them, press Send."
            )
    return Reply(
        markdown=f"{preface}\n\n{status}".strip(),
        facts=tuple(
            LabeledValue(label=label, value=value) for label, value in facts.items() if value
        ),
        footer=footer,
        buttons=(
            Button(label="Send", action=f"{ACTION_PREFIX}:send:{draft.id}", style="primary"),
            Button(label="Cancel", action=f"{ACTION_PREFIX}:cancel:{draft.id}"),
        ),
    )


def render_cancellation(draft: Draft) -> Reply:
    content = draft.content
    if isinstance(content, Proposal):
        return Reply(markdown="Cancelled. Nothing was sent, and nothing ran.")
    status = "Cancelled. Nothing was sent."
    if content.urgent:
        status = f"Ticket {derive_ticket_id(draft.event, content)} stays open, without your words."
    return Reply(markdown=f"{content.preface}\n\n{status}".strip())
