"""The ticket service: opens, claims, relays, resolves and deletes tickets."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

from adapters.core.events import ButtonPressed, Conversation, Event, MessageReceived, PlatformUser
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import FINAL_VERSION, SendReply, build_reply_key
from crew.request import Requester
from workers.cases.base import Change, derive_case_id
from workers.cases.context import CaseContext
from workers.cases.formatting import validate_required_text
from workers.cases.roles import is_reviewer
from workers.cases.service import CaseService
from workers.errors import OperationRejectedError
from workers.settings import TicketSettings
from workers.tickets import cards
from workers.tickets.drafts import Drafts
from workers.tickets.masking import mask_secrets
from workers.tickets.models import Handover, Ticket
from workers.tickets.state_machine import (
    TicketChange,
    TicketStateMachine,
    remove_text,
    remove_user_messages,
)


class TicketService(CaseService[Ticket]):
    display_name = "ticket"

    def __init__(self, context: CaseContext, settings: TicketSettings) -> None:
        super().__init__(context, Ticket)
        self._settings = settings
        self._state_machine = TicketStateMachine(settings, context.clock)
        context.redeliverer.add_failure_handler(self._report_undelivered)

    @property
    def has_reviewers(self) -> bool:
        """Whether both a channel and reviewers are configured."""
        return bool(self._settings.channel and self._settings.reviewers)

    async def open_ticket(
        self,
        event: Event,
        requester: Requester,
        *,
        question: str,
        reason: str,
        summary: str = "",
        urgent: bool = False,
        preface: str = "",
        personal: bool = False,
        key: str | None = None,
        confirmed: bool = False,
    ) -> Ticket:
        """Store a ticket, post its card, and reply to `event`. Idempotent per `key`."""
        origin = Destination.from_event(event, privately=personal)
        question = await asyncio.to_thread(mask_secrets, question)
        ticket = self.build_ticket(
            key or build_reply_key(event),
            event.sender,
            origin,
            requester,
            question=question,
            reason=reason,
        )
        content = {
            "question": question,
            "reason": reason,
            "summary": summary,
            "preface": preface,
            "personal": personal,
            "confirmed": confirmed,
            "status_key": build_reply_key(event),
            "status_version": FINAL_VERSION,
        }
        stored = await self.submit_ticket(
            ticket.copy_with(urgent=urgent, opened_by=event.id, **content)
        )
        if not (stored.withheld and confirmed):
            return stored

        return await self._apply_change(
            stored.id, partial(self._state_machine.disclose_alert, content, event.sender)
        )

    async def open_alert(
        self, event: Event, requester: Requester, handover: Handover, *, question: str, reason: str
    ) -> Ticket:
        """File an urgent ticket with placeholder text, which a confirmed `open_ticket` replaces."""
        seed, origin = handover.key or build_reply_key(event), Destination.from_event(event)
        ticket = self.build_ticket(
            seed, event.sender, origin, requester, question=question, reason=reason
        )
        return await self.submit_ticket(
            ticket.copy_with(urgent=True, withheld=True, opened_by=event.id)
        )

    async def find_by_key(self, key: str) -> Ticket | None:
        return await self._records.get_record(derive_case_id("T", key))

    async def find_unclaimed(
        self, conversation: Conversation, sender: PlatformUser
    ) -> Ticket | None:
        """Return the newest ticket of `sender` in `conversation` that accepts details."""
        for ticket in await self._records.list_records(f"person:{sender.id}"):
            is_same_conversation = ticket.origin.conversation.key in (
                conversation.key,
                conversation.chat_id,
            )
            if is_same_conversation and ticket.asker.id == sender.id and ticket.accepts_details:
                return ticket
        return None

    async def add_details(self, ticket_id: str, event: MessageReceived) -> bool:
        """Append the requester's message to a ticket. Return False if it is resolved or full."""
        text = await _mask_message(event)
        if not text:
            return False
        concealed = await self._permissions.is_redaction_required(await self._load_case(ticket_id))

        def build_change(ticket: Ticket) -> TicketChange | None:
            return self._state_machine.add_message(
                ticket.copy_with(concealed=concealed), event.sender, text
            )

        stored = await self._apply_change(ticket_id, build_change, event.id)
        return event.id in stored.handled

    def build_ticket(
        self,
        seed: str,
        user: PlatformUser,
        origin: Destination,
        requester: Requester,
        *,
        question: str,
        reason: str,
    ) -> Ticket:
        """Build a ticket without storing it. Its id is derived from `seed`."""
        return Ticket(
            id=derive_case_id("T", seed),
            created_at=self._now(),
            collections=requester.collections,
            scope=requester.collections,
            channel=self._settings.channel,
            staffed=self.has_reviewers,
            asker=user,
            origin=origin,
            question=question,
            reason=reason,
        )

    async def submit_ticket(self, ticket: Ticket) -> Ticket:
        ticket = self._state_machine.unassign_reviewer(ticket)
        detail = "urgent" if ticket.urgent else ""
        return await self._create_case(Change(ticket, "opened", ticket.asker, detail))

    async def get_ticket_for_reviewer(self, ticket_id: str, user: PlatformUser) -> Ticket:
        """Return the ticket, or raise unless `user` is one of its reviewers."""
        ticket = await self._load_case(ticket_id)
        self._permissions.require_reviewer(ticket, user)
        return ticket

    async def find_claimed_ticket(
        self,
        conversation: Conversation,
        sender: PlatformUser | None = None,
        *,
        own_thread: bool = True,
        addressed: bool = False,
    ) -> Ticket | None:
        """Return the claimed ticket that receives the messages in `conversation`, if any.

        All members of a group or topic share one conversation, so without `own_thread` only a
        ticket of `sender` matches. A ticket that a command opened has no thread, and matches
        messages that are `addressed` to the bot anywhere in its chat.
        """
        keys = dict.fromkeys([conversation.key, *([conversation.chat_id] if addressed else [])])
        claimed = [
            ticket
            for key in keys
            for ticket in await self._records.list_records(f"claimed:{key}")
            if not ticket.is_due(self._now())
        ]
        own = [ticket for ticket in claimed if sender is None or ticket.asker.id == sender.id]
        shared = [
            ticket
            for ticket in claimed
            if own_thread and ticket.origin.conversation.thread and ticket.origin.only_for is None
        ]
        return next(iter(own or shared), None)

    async def relay_message(
        self, event: MessageReceived, *, own_thread: bool = True, addressed: bool = False
    ) -> bool:
        """Relay `event` to the reviewer who claimed its conversation. Return whether it was
        handled.
        """
        if not (own_thread or addressed) and event.to_others:
            return False
        ticket = await self.find_claimed_ticket(
            event.conversation, event.sender, own_thread=own_thread, addressed=addressed
        )
        if ticket is None:
            return False
        text = await _mask_message(event)
        is_claimant = ticket.reviewer is not None and ticket.reviewer.id == event.sender.id
        if not text or (is_claimant and event.sender.id != ticket.asker.id):
            return True  # The reviewer is writing to the requester directly.
        concealed = await self._permissions.is_redaction_required(ticket)

        build_change = partial(self._state_machine.relay_message, event, text, concealed)
        return event.id in (await self._apply_change(ticket.id, build_change, event.id)).handled

    async def claim_ticket(
        self, ticket_id: str, user: PlatformUser, *, click: ButtonPressed | None = None
    ) -> Ticket:
        return await self._apply_reviewer_change(
            ticket_id, user, click, lambda t: self._state_machine.claim_ticket(t, user, click)
        )

    async def send_reply(
        self, ticket_id: str, user: PlatformUser, text: str, *, click: ButtonPressed | None = None
    ) -> Ticket:
        """Send `text` to the requester. Replying to an unclaimed ticket claims it."""
        text = validate_required_text(text, "reply")
        masked_text = await asyncio.to_thread(mask_secrets, text)
        return await self._apply_reviewer_change(
            ticket_id,
            user,
            click,
            lambda t: self._state_machine.add_reply(t, user, click, text, masked_text),
        )

    async def release_ticket(
        self, ticket_id: str, user: PlatformUser, *, click: ButtonPressed | None = None
    ) -> Ticket:
        """Reopen a claimed ticket. Any reviewer may, so that an absent claimant cannot block it."""

        def build_change(ticket: Ticket) -> TicketChange:
            if ticket.state != "claimed":
                raise OperationRejectedError("closed", f"Nobody holds ticket {ticket.id}.")
            return self._state_machine.reopen_ticket(ticket, "released", user)

        return await self._apply_reviewer_change(ticket_id, user, click, build_change)

    async def release_claims(self, reviewer_id: str, actor: PlatformUser | None = None) -> int:
        """Reopen every ticket claimed by `reviewer_id`, and return their count."""

        def is_claimed(ticket: Ticket) -> bool:
            reviewer = ticket.reviewer
            return ticket.state == "claimed" and reviewer is not None and reviewer.id == reviewer_id

        def build_transition(ticket: Ticket) -> TicketChange | None:
            return (
                self._state_machine.reopen_ticket(ticket, "released", actor)
                if is_claimed(ticket)
                else None
            )

        tickets = list(filter(is_claimed, await self._records.list_records("open")))
        for ticket in tickets:
            await self._apply_change(ticket.id, build_transition)
        return len(tickets)

    async def release_invalid_claims(self) -> None:
        """Reopen the tickets of reviewers who were removed from the settings or revoked."""
        # Tickets are read before accounts, so the snapshot includes every claimant's credential.
        tickets = await self._records.list_records("open")
        accounts = await self._context.load_accounts()
        for ticket in tickets:
            reviewer = ticket.reviewer
            if reviewer and not self._permissions.list_reviewer_grants(ticket, reviewer, accounts):
                await self.release_claims(reviewer.id)

    async def resolve_ticket(
        self, ticket_id: str, user: PlatformUser, *, click: ButtonPressed | None = None
    ) -> Ticket:
        return await self._apply_reviewer_change(
            ticket_id, user, click, lambda t: self._state_machine.resolve_ticket(t, user)
        )

    async def delete_user_data(self, user: PlatformUser) -> int:
        """Delete the drafts and resolved tickets of `user`, and their messages in other resolved
        tickets. Return the number of deleted tickets.
        """
        await Drafts(self._context.redis).delete(user.id)
        deleted_count = 0
        while tickets := [
            ticket
            for ticket in await self._records.list_records(f"person:{user.id}")
            if ticket.state == "resolved"
        ]:
            for ticket in tickets:
                if ticket.asker.id == user.id:
                    cleared = await self._apply_change(ticket.id, remove_text)
                    deleted_count += await self._records.compare_and_swap(ticket.id, cleared, None)
                else:
                    await self._apply_change(ticket.id, partial(remove_user_messages, user))
        return deleted_count

    async def handle_button_press(
        self, event: ButtonPressed, verb: str, case_id: str, version: int
    ) -> None:
        await self._require_card_access(case_id, event, needs_document_text=False)
        handlers = {
            "claim": self.claim_ticket,
            "release": self.release_ticket,
            "resolve": self.resolve_ticket,
        }
        if verb == "reply":
            await self.send_reply(case_id, event.sender, event.values.get("text", ""), click=event)
        elif verb in handlers:
            await handlers[verb](case_id, event.sender, click=event)
        else:
            raise self._build_not_found_error()

    async def process_due_case(self, case_id: str) -> None:
        ticket = await self._records.get_record(case_id)
        if ticket is None or not ticket.is_due(self._now()):
            return
        if ticket.state == "resolved":
            await self._records.compare_and_swap(case_id, ticket, None)
        else:
            await self._apply_change(case_id, self._state_machine.handle_timer)

    def render_card(self, case: Ticket) -> Reply:
        return cards.render_card(case)

    def render_restricted_card(self, case: Ticket, reviewer_id: str) -> Reply:
        return cards.render_restricted_card(case, reviewer_id)

    def render_redacted_card(self, case: Ticket) -> Reply:
        return cards.render_redacted_card(case)

    def render_status(self, case: Ticket) -> Reply:
        return cards.render_status(case, self._settings.office_hours)

    def can_review(self, case: Ticket, user: PlatformUser) -> bool:
        return is_reviewer(user, self._settings.reviewers or ())

    async def _apply_reviewer_change(
        self,
        ticket_id: str,
        user: PlatformUser,
        click: ButtonPressed | None,
        build_transition: Callable[[Ticket], TicketChange],
    ) -> Ticket:
        def build_authorized_change(ticket: Ticket) -> TicketChange:
            self._permissions.require_reviewer(ticket, user)
            if ticket.state == "resolved":
                raise OperationRejectedError("closed", f"Ticket {ticket.id} is already resolved.")
            change = build_transition(ticket)
            is_new_claim = ticket.state == "open" and change.case.state == "claimed"
            # A claim in the console has no destination, and the console lists every message.
            to = change.case.reviewer_at
            if to and is_new_claim and len(change.case.messages) > cards.MESSAGES_ON_CARD:
                history = ticket.build_notification(
                    "history", to, cards.render_history(change.case)
                )
                return replace(change, sends=[*change.sends, history])
            return change

        ticket = await self._apply_change(
            ticket_id, build_authorized_change, click.id if click else None
        )
        return self._redact_for_user(ticket, user)

    async def _report_undelivered(self, send: SendReply, is_final: bool) -> bool:
        """Notify the author of the refused `send`. Return True if it must not be retried."""
        kind, _, suffix = send.key.partition(":")
        ticket = await self._records.get_record(suffix.partition(":")[0])
        if ticket is None:
            return False
        if kind == "answer":
            with suppress(OperationRejectedError):  # The ticket may be deleted by now.
                build_transition = partial(self._state_machine.mark_undelivered, send.key)
                await self._apply_change(ticket.id, build_transition, f"undelivered:{send.key}")
            return True
        if kind in ("card", "relay", "reminder") and ticket.state != "resolved":
            # One key per message count, so that repeated refusals produce one notice.
            key = f"unposted:{ticket.id}:{len(ticket.messages)}"
            await self._notify_requester(
                ticket, key, cards.format_delivery_failure(ticket, is_final=is_final)
            )
        return False

    def _redact_for_user(self, case: Ticket, user: PlatformUser) -> Ticket:
        return super()._redact_for_user(case, user).copy_with(reviewer_at=None)


async def _mask_message(event: MessageReceived) -> str:
    files = (f"[A file that is not passed on: {file.name}]" for file in event.attachments)
    return await asyncio.to_thread(mask_secrets, "\n".join((event.text, *files)).strip())
