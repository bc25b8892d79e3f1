"""The entry point to approval requests, tickets and learned answers."""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Any

from redis.asyncio import Redis

from adapters.core.events import ButtonPressed, PlatformUser
from adapters.core.replies import MAX_BUTTONS, Destination, LabeledValue, Reply
from adapters.queues.outbox import Outbox, SendReply
from adapters.transport.background_tasks import run_background_tasks
from crew.tools.registry import ToolRegistry
from workers.approvals import cards as approval_cards
from workers.approvals.models import Approval
from workers.approvals.service import ApprovalService
from workers.approvals.state_machine import LEASE_SECONDS, RUN_JOB
from workers.cases.account_directory import Directory
from workers.cases.audit import AuditLog
from workers.cases.context import CaseContext
from workers.cases.formatting import build_error_reply, format_user
from workers.cases.redelivery import Redeliverer
from workers.cases.service import CaseService
from workers.errors import OperationRejectedError
from workers.jobs.error_handling import log_and_suppress_errors
from workers.jobs.queues import JobHandler
from workers.learned_answers.models import LearnedAnswer
from workers.learned_answers.service import LearnedAnswerService
from workers.settings import ApprovalSettings, TicketSettings
from workers.tickets import cards as ticket_cards
from workers.tickets.models import Ticket
from workers.tickets.service import TicketService

SWEEP_INTERVAL_SECONDS = 1.0
_RIGHTS_INTERVAL_SECONDS = 10.0
_CONCEAL_INTERVAL_SECONDS = 3600.0
_CONCEAL_FIRST_DELAY_SECONDS = 2.0
_MAX_LISTED_CASES = 50


class CaseManager:
    """Stateless: any number of processes may each have an instance."""

    def __init__(
        self,
        redis: Redis,
        *,
        tool_registry: ToolRegistry,
        approvals: ApprovalSettings,
        tickets: TicketSettings,
        admins: Sequence[str],
        collections: Sequence[str],
        get_readable_collections: Callable[[str], Awaitable[frozenset[str]]],
        on_learned: Callable[[str], Awaitable[None]],
        clock: Callable[[], float] = time.time,
        directory: Directory | None = None,
    ) -> None:
        """`get_readable_collections` takes a chat id. `on_learned` is called with
        each collection whose learned answers changed.
        """
        tickets = tickets.copy_with_defaults(approvals)
        self._outbox = Outbox(redis)
        self._redeliverer = Redeliverer(redis, clock)
        self.audit = AuditLog(redis)
        context = CaseContext(
            redis, self.audit, self._redeliverer, get_readable_collections, clock, directory
        )
        self.approvals = ApprovalService(context, approvals, tool_registry)
        self.tickets = TicketService(context, tickets)
        self.learned_answers = LearnedAnswerService(
            context,
            self.tickets,
            reviewers=tickets.reviewers or (),
            admins=admins,
            collections=collections,
            on_learned=on_learned,
        )
        self._services_by_prefix: Mapping[str, CaseService[Any]] = {
            Approval.action_prefix: self.approvals,
            Ticket.action_prefix: self.tickets,
            LearnedAnswer.action_prefix: self.learned_answers,
        }

    @property
    def handlers(self) -> Mapping[str, JobHandler]:
        """The job handlers of the `actions` queue, by name."""
        return {RUN_JOB: self.approvals.run_action}

    @staticmethod
    def can_handle_action(action: str) -> bool:
        return action.partition(":")[0] in (
            Approval.action_prefix,
            Ticket.action_prefix,
            LearnedAnswer.action_prefix,
        )

    async def handle_button_press(self, event: ButtonPressed) -> None:
        """Handle `event` once per event id. A rejection is sent privately to its sender."""
        try:
            parts = re.fullmatch(r"(\w+):(\w+):([\w-]+):(\d{1,9})(:\w+)?", event.action, re.ASCII)
            if parts is None or parts[1] not in self._services_by_prefix:
                raise OperationRejectedError("not_found", "That button no longer works.")
            service, verb, case_id = self._services_by_prefix[parts[1]], parts[2], parts[3]
            if verb == "show":
                await service.send_private_card(case_id, event)
            else:
                await service.handle_button_press(event, verb, case_id, int(parts[4]))
        except OperationRejectedError as rejection:
            to = Destination.from_event(event, privately=True)
            reply = build_error_reply(rejection)
            await self._outbox.enqueue_entries(
                SendReply(key=f"refusal:{event.id}", to=to, reply=reply)
            )

    async def render_pending_cases(self, user: PlatformUser) -> Reply:
        """List the open requests and tickets that `user` reviews or filed. Send it privately."""
        approvals = await self.approvals.list_cases(user, limit=_MAX_LISTED_CASES + 1)
        tickets = await self.tickets.list_cases(user, limit=_MAX_LISTED_CASES + 1)
        facts, buttons = [], []
        for approval in approvals[:_MAX_LISTED_CASES]:
            line = f"{approval_cards.format_flagged_state(approval)}: {approval.tool}"
            facts.append(
                LabeledValue(label=approval.id, value=f"{line}, for {format_user(approval.asker)}")
            )
            if self.approvals.can_review(approval, user):
                buttons.append(approval.build_button(f"Show {approval.id}", "show"))
            elif approval.is_cancellable:
                buttons.append(approval.build_button(f"Cancel {approval.id}", "cancel"))
        for ticket in tickets[:_MAX_LISTED_CASES]:
            line = ticket_cards.format_state(ticket)
            facts.append(
                LabeledValue(label=ticket.id, value=f"{line}, for {format_user(ticket.asker)}")
            )
            if self.tickets.can_review(ticket, user):
                buttons.append(ticket.build_button(f"Show {ticket.id}", "show"))
        is_truncated = max(len(approvals), len(tickets)) > _MAX_LISTED_CASES
        return Reply(
            title="Open requests and tickets",
            markdown="" if facts else "Nothing is waiting.",
            facts=tuple(facts),
            footer=f"These are the newest {_MAX_LISTED_CASES} of each. The console has all."
            if is_truncated
            else "",
            buttons=tuple(buttons[:MAX_BUTTONS]),
        )

    async def process_due_records(self) -> None:
        """Handle due timers, and retry lost jobs, expired leases and undelivered messages."""
        for service in self._services_by_prefix.values():
            await service.process_due_cases()
        await self._redeliverer.redeliver_due_messages()

    async def apply_current_rights(self) -> None:
        """Drop the votes and claims of former reviewers, and flag the requests of revoked users."""
        await self.approvals.recount_open_requests()
        await self.tickets.release_invalid_claims()

    async def conceal_denied_cards(self) -> None:
        for service in self._services_by_prefix.values():
            await service.conceal_denied_cards()

    def run_sweeper(self) -> AbstractAsyncContextManager[object]:
        """Run the timers, the rights check and card redaction until the block exits."""
        return run_background_tasks(
            self._poll_due_records(), self._poll_rights(), self._poll_cards()
        )

    async def _poll_due_records(self) -> None:
        while True:
            # After an outage, running tools get time to renew their leases first.
            delay_seconds = LEASE_SECONDS / 2
            with log_and_suppress_errors("The sweep"):
                await self.process_due_records()
                delay_seconds = SWEEP_INTERVAL_SECONDS
            await asyncio.sleep(delay_seconds)

    async def _poll_rights(self) -> None:
        while True:
            with log_and_suppress_errors("Applying current rights"):
                await self.apply_current_rights()
            await asyncio.sleep(_RIGHTS_INTERVAL_SECONDS)

    async def _poll_cards(self) -> None:
        # Frequent at first, while the gateway is still reporting the channels' audiences.
        delay_seconds = _CONCEAL_FIRST_DELAY_SECONDS
        while True:
            with log_and_suppress_errors("Redacting denied cards"):
                await self.conceal_denied_cards()
            await asyncio.sleep(delay_seconds)
            delay_seconds = min(4 * delay_seconds, _CONCEAL_INTERVAL_SECONDS)
