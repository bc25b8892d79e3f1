"""Pure transitions from a stored ticket to its next state and its notifications."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from adapters.core.events import ButtonPressed, MessageReceived, PlatformUser
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import SendReply
from workers.cases.base import SECONDS_PER_DAY, Change
from workers.cases.formatting import format_user
from workers.cases.roles import is_reviewer
from workers.errors import OperationRejectedError
from workers.settings import TicketSettings
from workers.tickets import cards
from workers.tickets.models import Ticket, TicketMessage

MAX_MESSAGES = 500
_MAX_BACKOFF_EXPONENT = 4

TicketChange = Change[Ticket]


@dataclass(frozen=True)
class TicketStateMachine:
    """The caller has already authorized the user."""

    settings: TicketSettings
    now: Callable[[], float]

    def claim_ticket(
        self, ticket: Ticket, user: PlatformUser, click: ButtonPressed | None
    ) -> TicketChange:
        claimed = self._assign_reviewer(ticket, user, click)
        text = f"A person has taken this over. {cards.format_relay_instructions(ticket)}"
        sends = [_build_requester_notification(ticket, text)] if ticket.state == "open" else []
        return Change(claimed, "claimed", user, sends=sends)

    def add_reply(
        self,
        ticket: Ticket,
        user: PlatformUser,
        click: ButtonPressed | None,
        text: str,
        masked_text: str,
    ) -> TicketChange:
        claimed = self._assign_reviewer(ticket, user, click)
        if len(ticket.messages) >= MAX_MESSAGES:
            raise OperationRejectedError(
                "limit", f"A ticket holds {MAX_MESSAGES} messages. Resolve it."
            )
        message = TicketMessage(author=user, from_reviewer=True, text=text, at=self.now())
        send = ticket.build_notification(
            "answer", ticket.origin, cards.render_message_to_requester(ticket, message)
        )
        # Only the requester gets `text` unmasked: it may contain an account number that they need.
        stored = message.model_copy(update={"text": masked_text, "delivery_key": send.key})
        appended = claimed.copy_with(messages=(*ticket.messages, stored))
        return Change(appended, "replied", user, sends=[send])

    def add_message(self, ticket: Ticket, author: PlatformUser, text: str) -> TicketChange | None:
        """Append a non-reviewer's message. Return None if `ticket` is resolved or full."""
        if ticket.state == "resolved" or len(ticket.messages) >= MAX_MESSAGES:
            return None
        message = TicketMessage(author=author, from_reviewer=False, text=text, at=self.now())
        sends = self._build_relay_messages(ticket, message) if ticket.state == "claimed" else []
        appended = ticket.copy_with(messages=(*ticket.messages, message))
        return Change(appended, "relayed", author, sends=sends)

    def disclose_alert(
        self, content: Mapping[str, object], user: PlatformUser, alert: Ticket
    ) -> TicketChange | None:
        if not alert.withheld:
            return None
        disclosed = alert.copy_with(withheld=False, **content)
        if alert.state == "resolved":
            disclosed = self.unassign_reviewer(disclosed)
        sends = alert.build_channel_notifications(
            f"The asker has added their words to ticket {alert.id}."
        )
        return Change(disclosed, "disclosed", user, sends=sends)

    def relay_message(
        self, event: MessageReceived, text: str, concealed: bool, ticket: Ticket
    ) -> TicketChange | None:
        change = self.add_message(ticket.copy_with(concealed=concealed), event.sender, text)
        if ticket.state != "claimed" or change is None:
            return None
        if event.conversation.key == ticket.origin.conversation.key:
            return change
        # No earlier message in this thread explains why the bot does not answer.
        confirmation = ticket.build_notification(
            "passed", Destination.from_event(event), cards.render_relay_confirmation(ticket)
        )
        return replace(change, sends=[*change.sends, confirmation])

    def resolve_ticket(self, ticket: Ticket, user: PlatformUser) -> TicketChange:
        delete_at = self.now() + self.settings.keep_days * SECONDS_PER_DAY
        resolved = self._assign_reviewer(ticket, user, None).copy_with(
            state="resolved", wake_at=delete_at
        )
        send = _build_requester_notification(
            ticket, "The team has marked this as resolved. You can ask me again."
        )
        return Change(resolved, "resolved", user, sends=[send])

    def reopen_ticket(self, ticket: Ticket, action: str, user: PlatformUser | None) -> TicketChange:
        sends = [
            _build_requester_notification(
                ticket, "Your ticket is back in the team's queue. Meanwhile you can ask me."
            ),
            *ticket.build_channel_notifications(
                f"Ticket {ticket.id} is waiting for a reviewer again."
            ),
        ]
        reopened = self.unassign_reviewer(ticket.copy_with(reminders=0))
        return Change(reopened, action, user, sends=sends)

    def handle_timer(self, ticket: Ticket) -> TicketChange | None:
        """Expire an idle claim, or remind the channel of an unclaimed ticket."""
        if ticket.state == "resolved" or not ticket.is_due(self.now()):
            return None
        if ticket.state == "claimed":
            return self.reopen_ticket(ticket, "lapsed", None)
        label = "**Urgent** ticket" if ticket.urgent else "Ticket"
        sends = ticket.build_channel_notifications(
            f"{label} {ticket.id} is still waiting for a reviewer."
        )
        reminded = self.unassign_reviewer(ticket.copy_with(reminders=ticket.reminders + 1))
        return Change(reminded, sends=sends)

    def mark_undelivered(self, delivery_key: str, ticket: Ticket) -> TicketChange:
        messages = tuple(
            message.model_copy(update={"undelivered": True})
            if message.delivery_key == delivery_key
            else message
            for message in ticket.messages
        )
        text = (
            f"A reply to ticket {ticket.id} was **not delivered**: the asker's conversation is "
            "deleted, or refuses the bot's messages. Reach them another way."
        )
        sends = ticket.build_channel_notifications(text)
        if (to := ticket.reviewer_at) and to.conversation.chat_id != ticket.channel:
            sends.append(ticket.build_notification("failure", to, Reply(markdown=text)))
        return Change(ticket.copy_with(messages=messages), "undelivered", sends=sends)

    def unassign_reviewer(self, ticket: Ticket) -> Ticket:
        """Return `ticket` in the state "open", with its next reminder scheduled."""
        settings = self.settings
        minutes = settings.urgent_remind_minutes if ticket.urgent else settings.remind_minutes
        delay_seconds = 60 * minutes * 2 ** min(ticket.reminders, _MAX_BACKOFF_EXPONENT)
        remind_at = self.now() + delay_seconds if ticket.channel else None
        return ticket.copy_with(state="open", reviewer=None, reviewer_at=None, wake_at=remind_at)

    def _assign_reviewer(
        self, ticket: Ticket, user: PlatformUser, click: ButtonPressed | None
    ) -> Ticket:
        """Return `ticket` claimed by `user`, with the idle timeout restarted."""
        if ticket.reviewer and ticket.reviewer.id != user.id and not ticket.is_due(self.now()):
            raise OperationRejectedError(
                "not_allowed",
                f"{format_user(ticket.reviewer)} holds {ticket.id}. Release it to take over.",
            )
        return ticket.copy_with(
            state="claimed",
            reviewer=user,
            reviewer_at=Destination.from_event(click, privately=True) if click else None,
            wake_at=self.now() + 60 * self.settings.idle_minutes,
        )

    def _build_relay_messages(self, ticket: Ticket, message: TicketMessage) -> list[SendReply]:
        """Relay `message` publicly only in `ticket.channel`, and only if it is not redacted."""
        to, reply = ticket.reviewer_at, cards.render_message_to_reviewer(ticket, message)
        # A private message may be ephemeral, and a claim in the console has no destination.
        alert = ticket.build_channel_notifications(f"Ticket {ticket.id} has a new message.")
        reviewer = ticket.reviewer
        if not (to and reviewer and is_reviewer(reviewer, self.settings.reviewers or ())):
            return alert
        if ticket.concealed or to.conversation.chat_id != ticket.channel:
            return [ticket.build_notification("relay", to, reply), *(alert if to.only_for else ())]
        to = to.model_copy(update={"only_for": None, "reply_token": None})
        return [ticket.build_notification("relay", to, reply)]


def remove_text(ticket: Ticket) -> TicketChange:
    """Re-render the cards of `ticket` without the requester's text."""
    return Change(ticket.copy_with(question="", summary="", reason="", messages=()))


def remove_user_messages(user: PlatformUser, ticket: Ticket) -> TicketChange:
    remaining = (m for m in ticket.messages if m.from_reviewer or m.author.id != user.id)
    return Change(ticket.copy_with(messages=tuple(remaining)))


def _build_requester_notification(ticket: Ticket, text: str) -> SendReply:
    reply = Reply(markdown=text, footer=cards.format_reference(ticket))
    return ticket.build_notification("update", ticket.origin, reply)
