"""Renders tickets. User text goes in labeled values, never in Markdown."""

from adapters.core.replies import Button, Form, FormInput, LabeledValue, Reply
from workers.cases.formatting import (
    build_withheld_field,
    format_conversation,
    format_timestamp,
    format_user,
)
from workers.tickets.models import Ticket, TicketMessage

_REPLY_FORM = Form(title="Reply to the asker", inputs=(FormInput(name="text", label="Your reply"),))
MESSAGES_ON_CARD = 4


def format_state(ticket: Ticket) -> str:
    state = "Waiting for a reviewer" if ticket.state == "open" else ticket.state.capitalize()
    return f"Urgent: {state.lower()}" if ticket.urgent and ticket.state != "resolved" else state


def render_card(ticket: Ticket) -> Reply:
    facts = [
        LabeledValue(label="Asked by", value=format_user(ticket.asker)),
        LabeledValue(label="Where", value=format_conversation(ticket.origin.conversation)),
        LabeledValue(label="Why", value=ticket.reason),
        LabeledValue(label="Question", value=ticket.question),
        LabeledValue(
            label="Summary", value="" if ticket.summary == ticket.question else ticket.summary
        ),
        *map(_build_message_field, ticket.messages[-MESSAGES_ON_CARD:]),
    ]
    if ticket.reviewer:
        facts.append(
            LabeledValue(
                label=f"{ticket.state.capitalize()} by", value=format_user(ticket.reviewer)
            )
        )
    omitted_count = len(ticket.messages) - MESSAGES_ON_CARD
    omitted_note = (
        f". Earlier messages, in the console: {omitted_count}" if omitted_count > 0 else ""
    )
    return Reply(
        title=f"Ticket {ticket.id}",
        markdown=f"**{format_state(ticket)}**",
        facts=tuple(fact for fact in facts if fact.value),
        footer=f"Opened {format_timestamp(ticket.created_at)}{omitted_note}",
        buttons=_build_buttons(ticket),
    )


def render_restricted_card(ticket: Ticket, reviewer_id: str) -> Reply:
    question = "" if ticket.request_collections else ticket.question
    card = render_card(ticket.copy_with(question=question, summary=""))
    withheld = build_withheld_field(
        "The summary" if question else "The request", ticket.document_collections, reviewer_id
    )
    return card.model_copy(update={"facts": (*card.facts, withheld)})


def format_delivery_failure(ticket: Ticket, *, is_final: bool) -> str:
    retry = "" if is_final else " and I keep trying"
    return (
        f"I could not deliver the latest of ticket {ticket.id} to the team's chat. It is "
        f"stored{retry}, but if it is urgent, contact the team another way."
    )


def render_redacted_card(ticket: Ticket) -> Reply:
    return ticket.render_redacted_card(f"Ticket {ticket.id}", format_state(ticket))


def format_confirmation(ticket: Ticket) -> str:
    return format_promise(ticket.id, staffed=ticket.staffed)


def format_promise(ticket_id: str, *, staffed: bool) -> str:
    """Promise a reply only if `staffed`."""
    if staffed:
        return f"I have passed this to the team as ticket {ticket_id}. Their reply will come here."
    return (
        f"I have recorded this as ticket {ticket_id}, but nobody is set up to receive tickets "
        "here. Please contact the team another way."
    )


def render_status(ticket: Ticket, office_hours: str) -> Reply:
    hours = (LabeledValue(label="Office hours", value=office_hours),) if office_hours else ()
    return Reply(markdown=f"{ticket.preface}\n\n{format_confirmation(ticket)}".strip(), facts=hours)


def render_message_to_requester(ticket: Ticket, message: TicketMessage) -> Reply:
    name = message.author.name or "a reviewer"
    fact = LabeledValue(label=f"Reply from {name}", value=message.text)
    # A reply claims an open ticket, and is then the requester's first notice of the claim.
    advice = f". {format_relay_instructions(ticket)}" if ticket.state == "open" else ""
    return Reply(facts=(fact,), footer=format_reference(ticket) + advice)


def format_relay_instructions(ticket: Ticket) -> str:
    if ticket.origin.conversation.is_private:
        return "I will stay quiet and pass your messages on to the reviewers and their channel."
    return "I will stay quiet and pass on what you write to me here, by reply or mention."


def render_relay_confirmation(ticket: Ticket) -> Reply:
    return Reply(
        markdown="I have passed that to the person who has your ticket. "
        "To ask me something instead, write `ask` and a question that ends in `?`.",
        footer=format_reference(ticket),
    )


def format_reference(ticket: Ticket) -> str:
    """Name the requester where the message is not a reply that identifies them."""
    origin = ticket.origin
    is_recipient_ambiguous = origin.in_reply_to is None and not origin.conversation.is_private
    return f"Ticket {ticket.id}" + (
        f", for {format_user(ticket.asker)}" if is_recipient_ambiguous else ""
    )


def render_message_to_reviewer(ticket: Ticket, message: TicketMessage) -> Reply:
    return Reply(
        title=f"Ticket {ticket.id}",
        facts=(_build_message_field(message),),
        footer="Only what you write after pressing Reply reaches the asker.",
        buttons=(_build_reply_button(ticket), ticket.build_button("Resolve", "resolve")),
    )


def render_history(ticket: Ticket) -> Reply:
    """Render all messages, for a claim of a ticket with more than `MESSAGES_ON_CARD`."""
    text = "\n\n".join(
        f"{fact.label}: {fact.value}" for fact in map(_build_message_field, ticket.messages)
    )
    return Reply(
        title=f"Ticket {ticket.id}", facts=(LabeledValue(label="Messages so far", value=text),)
    )


def _build_message_field(message: TicketMessage) -> LabeledValue:
    kind = "Reply" if message.from_reviewer else "Message"
    if message.undelivered:
        kind = "NOT DELIVERED: reply"
    return LabeledValue(label=f"{kind} from {format_user(message.author)}", value=message.text)


def _build_reply_button(ticket: Ticket) -> Button:
    return ticket.build_button("Reply", "reply", form=_REPLY_FORM)


def _build_buttons(ticket: Ticket) -> tuple[Button, ...]:
    buttons = []
    if ticket.state == "open":
        buttons.append(ticket.build_button("Claim", "claim", "primary"))
    if ticket.state != "resolved":
        buttons += [_build_reply_button(ticket), ticket.build_button("Resolve", "resolve")]
    if ticket.state == "claimed":
        buttons.append(ticket.build_button("Release", "release"))
    if ticket.last_reply_index is not None:
        action = f"learn:draft:{ticket.id}:{ticket.last_reply_index}"
        buttons.append(Button(label="Learn this answer", action=action))
    return tuple(buttons)
