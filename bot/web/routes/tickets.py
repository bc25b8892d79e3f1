"""Ticket routes."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from bot.web.authentication import Caller, RequesterOrReviewerCaller, ReviewerCaller
from bot.web.dependencies import TicketsDep
from bot.web.errors import StrictBody
from bot.web.routes.parameters import Limit, Offset
from workers.cases.formatting import format_conversation, format_user
from workers.tickets.models import Ticket
from workers.tickets.service import TicketService

router = APIRouter(prefix="/tickets", tags=["Tickets"])


class TicketMessageView(BaseModel):
    author: str
    from_reviewer: bool
    text: str
    at: float
    undelivered: bool = Field(description="The platform rejected this reply to the requester.")


class TicketView(BaseModel):
    id: str
    state: Literal["open", "claimed", "resolved"]
    urgent: bool
    question: str
    reason: str
    summary: str
    asker: str
    where: str
    reviewer: str | None = Field(description="Who holds it, or who resolved it.")
    messages: list[TicketMessageView]
    created_at: float
    may_work: bool = Field(description="Whether you are one of its reviewers.")


class TicketReply(StrictBody):
    text: str = Field(min_length=1, max_length=20_000)


@router.get("")
async def list_tickets(
    caller: RequesterOrReviewerCaller,
    tickets: TicketsDep,
    open_only: bool = True,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[TicketView]:
    """Those that you review or asked for, the newest first."""
    cases = await tickets.list_cases(caller.user, open_only=open_only, limit=limit, offset=offset)
    return [_build_ticket_view(tickets, caller, ticket) for ticket in cases]


@router.get("/{id}")
async def read_ticket(
    caller: RequesterOrReviewerCaller, tickets: TicketsDep, id: str
) -> TicketView:
    """With every message."""
    return _build_ticket_view(tickets, caller, await tickets.get_case(id, caller.user))


@router.post("/{id}/claim", name="claim")
async def claim_ticket(caller: ReviewerCaller, tickets: TicketsDep, id: str) -> TicketView:
    """The bot stops answering in that conversation, and adds its messages to the ticket."""
    return _build_ticket_view(tickets, caller, await tickets.claim_ticket(id, caller.user))


@router.post("/{id}/reply", name="reply")
async def send_reply(
    caller: ReviewerCaller, tickets: TicketsDep, id: str, body: TicketReply
) -> TicketView:
    """Send a reply to the requester's conversation, and claim the ticket."""
    return _build_ticket_view(tickets, caller, await tickets.send_reply(id, caller.user, body.text))


@router.post("/{id}/release", name="release")
async def release_ticket(caller: ReviewerCaller, tickets: TicketsDep, id: str) -> TicketView:
    """Put it back for another reviewer."""
    return _build_ticket_view(tickets, caller, await tickets.release_ticket(id, caller.user))


@router.post("/{id}/resolve", name="resolve")
async def resolve_ticket(caller: ReviewerCaller, tickets: TicketsDep, id: str) -> TicketView:
    """Close it. The bot answers in that conversation again."""
    return _build_ticket_view(tickets, caller, await tickets.resolve_ticket(id, caller.user))


def _build_ticket_view(tickets: TicketService, caller: Caller, ticket: Ticket) -> TicketView:
    return TicketView.model_validate(
        dict(ticket)
        | {
            "asker": ticket.asker.id,
            "where": format_conversation(ticket.origin.conversation),
            "reviewer": ticket.reviewer.id if ticket.reviewer else None,
            "messages": [
                dict(message) | {"author": format_user(message.author)}
                for message in ticket.messages
            ],
            "may_work": tickets.can_review(ticket, caller.user),
        }
    )
