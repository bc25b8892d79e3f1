"""The approval service, used by chat, the console, the API and the workers."""

import asyncio
import secrets
from collections.abc import Callable

from adapters.core.events import ButtonPressed, Event, PlatformUser
from adapters.core.replies import Destination, Reply
from adapters.queues.inbox import Inbox
from adapters.queues.outbox import FINAL_VERSION, SendReply, build_reply_key
from adapters.transport.background_tasks import run_background_tasks
from crew.outcomes import Proposal
from crew.request import Requester
from crew.tools.registry import ToolRegistry
from crew.tools.tool import Tool, ToolArgumentsError
from workers.approvals import cards
from workers.approvals.editing import Arguments, apply_form_values, require_serializable_arguments
from workers.approvals.execution import AttemptResult, execute_attempt
from workers.approvals.models import Approval
from workers.approvals.state_machine import LEASE_SECONDS, ApprovalChange, ApprovalStateMachine
from workers.cases.audit import AuditEntry
from workers.cases.base import Change, derive_case_id
from workers.cases.context import CaseContext
from workers.cases.formatting import validate_required_text
from workers.cases.roles import is_reviewer
from workers.cases.service import CaseService
from workers.errors import OperationRejectedError
from workers.jobs.error_handling import log_and_suppress_errors, retry_on_redis_error
from workers.jobs.queues import JobPayload, JobQueues
from workers.settings import ApprovalSettings

MAX_PENDING_PER_USER = 100


class ApprovalService(CaseService[Approval]):
    display_name = "request"

    def __init__(
        self, context: CaseContext, settings: ApprovalSettings, tool_registry: ToolRegistry
    ) -> None:
        super().__init__(context, Approval)
        self._settings = settings
        self._tool_registry = tool_registry
        self._state_machine = ApprovalStateMachine(
            settings, JobQueues(context.redis), Inbox(context.redis), context.clock
        )
        context.redeliverer.add_failure_handler(self._report_undelivered)

    async def create_request(
        self, event: Event, proposal: Proposal, requester: Requester
    ) -> Approval:
        """Store `proposal`, post its card, and notify the requester. Idempotent per `event.id`."""
        approval_id = derive_case_id("A", event.id)
        if existing := await self._records.get_record(approval_id):
            return existing
        arguments = self._validate_arguments(proposal.tool, proposal.arguments, requester)
        if await self._records.count_records(f"pending:{event.sender.id}") >= MAX_PENDING_PER_USER:
            raise OperationRejectedError(
                "limit", f"You have {MAX_PENDING_PER_USER} requests waiting. Cancel one first."
            )
        policy, now = self._settings.resolve_tool_policy(proposal.tool), self._now()
        approval = Approval(
            id=approval_id,
            created_at=now,
            wake_at=now + 60 * min(policy.remind_minutes, policy.expire_minutes),
            expires_at=now + 60 * policy.expire_minutes,
            collections=proposal.collections,
            scope=requester.collections,
            personal=proposal.personal,
            channel=policy.channel,
            asker=event.sender,
            origin=Destination.from_event(event, privately=proposal.personal),
            status_key=build_reply_key(event),
            status_version=FINAL_VERSION,
            preface=proposal.reply,
            tool=proposal.tool,
            arguments=arguments,
            reason=proposal.reason,
            on_behalf_of=requester,
            resume=proposal.resume,
            required=policy.required,
            reviewable=bool(policy.channel and policy.reviewers),
            personal_result=self._tool_registry.get_tool(proposal.tool).personal,
            idempotency_key=f"{approval_id}.{secrets.token_hex(12)}",
        )
        has_reader = await self._permissions.has_document_reader(approval, policy.reviewers)
        approval = approval.copy_with(has_reader=has_reader)
        return await self._create_case(Change(approval, "requested", event.sender, proposal.reason))

    async def approve_request(
        self, approval_id: str, version: int, user: PlatformUser, *, event_id: str | None = None
    ) -> Approval:
        """Add a vote. The vote that reaches the quorum enqueues the job in the same transaction."""
        accounts = await self._context.load_accounts()
        return await self._apply_reviewer_change(
            approval_id,
            version,
            user,
            event_id,
            lambda a: self._state_machine.add_vote(a, user, accounts),
        )

    async def reject_request(
        self,
        approval_id: str,
        version: int,
        user: PlatformUser,
        reason: str,
        *,
        event_id: str | None = None,
    ) -> Approval:
        def build_change(approval: Approval) -> ApprovalChange:
            stored_reason = (
                validate_required_text(reason, "reason") if reason.strip() else "None was given."
            )
            return self._state_machine.reject_request(approval, user, stored_reason)

        return await self._apply_reviewer_change(approval_id, version, user, event_id, build_change)

    async def edit_arguments(
        self, approval_id: str, version: int, user: PlatformUser, arguments: Arguments
    ) -> Approval:
        """Replace the arguments, clear the votes and increment the version."""
        return await self._apply_reviewer_change(
            approval_id,
            version,
            user,
            None,
            lambda a: self._build_edit_change(a, user, arguments),
        )

    async def resolve_unknown_outcome(
        self,
        approval_id: str,
        version: int,
        user: PlatformUser,
        *,
        happened: bool,
        event_id: str | None = None,
    ) -> Approval:
        """Record whether a run with an unknown outcome `happened`. The tool is not run again."""
        accounts = await self._context.load_accounts()

        def build_change(approval: Approval) -> ApprovalChange:
            return self._state_machine.resolve_unknown_outcome(approval, user, happened, accounts)

        return await self._apply_reviewer_change(approval_id, version, user, event_id, build_change)

    async def cancel_request(
        self, approval_id: str, user: PlatformUser, *, event_id: str | None = None
    ) -> Approval:
        """Cancel a request of `user`, at any time before its first attempt starts."""

        def build_change(approval: Approval) -> ApprovalChange:
            if user.collections is not None and not self._permissions.is_visible(approval, user):
                raise self._build_not_found_error()
            is_previous_owner = approval.created_at < user.holder_since
            if is_previous_owner or not self._state_machine.is_same_user(user, approval.asker):
                raise OperationRejectedError(
                    "not_allowed", "Only the person who asked can cancel this."
                )
            return self._state_machine.cancel_request(approval, user)

        return await self._apply_user_change(approval_id, user, event_id, build_change)

    async def handle_button_press(
        self, event: ButtonPressed, verb: str, case_id: str, version: int
    ) -> None:
        user = event.sender
        if verb == "cancel":
            await self.cancel_request(case_id, user, event_id=event.id)
            return
        await self._require_card_access(
            case_id, event, needs_document_text=verb in ("approve", "edit")
        )
        match verb:
            case "approve":
                await self.approve_request(case_id, version, user, event_id=event.id)
            case "reject":
                reason = event.values.get("reason", "")
                await self.reject_request(case_id, version, user, reason, event_id=event.id)
            case "happened" | "nothing":
                happened = verb == "happened"
                await self.resolve_unknown_outcome(
                    case_id, version, user, happened=happened, event_id=event.id
                )
            case "edit":

                def build_change(approval: Approval) -> ApprovalChange:
                    return self._build_edit_change(
                        approval, user, apply_form_values(approval.arguments, event.values)
                    )

                await self._apply_reviewer_change(case_id, version, user, event.id, build_change)
            case _:
                raise self._build_not_found_error()

    async def run_action(self, payload: JobPayload) -> None:
        """The RQ job: run the tool of request `payload["id"]`, unless another job started it."""
        approval = await self._records.get_record(str(payload["id"]))
        if approval is None:
            return
        tool, run_id = self._find_tool(approval.tool), secrets.token_hex(8)
        repeatable = tool is not None and tool.idempotent
        accounts = await retry_on_redis_error(self._context.load_accounts)
        approval = await self._apply_change_with_retry(
            approval.id,
            lambda a: self._state_machine.start_attempt(a, run_id, accounts, repeatable=repeatable),
        )
        if approval.run != run_id:
            return
        # The state is no longer "running" if a Redis outage has already outlasted the lease.
        attempt = AttemptResult("failed", "Redis was interrupted before the tool started.")
        if approval.state == "running":
            async with run_background_tasks(self._run_lease_renewal_loop(approval.id, run_id)):
                attempt = await execute_attempt(self._tool_registry, approval)
        await self._apply_change_with_retry(
            approval.id, lambda a: self._state_machine.finish_attempt(a, run_id, attempt)
        )

    async def recount_open_requests(self) -> None:
        """Drop invalid votes, and flag the requests of revoked users."""
        approvals = await self._records.list_records("open")
        accounts = await self._context.load_accounts()
        for approval in approvals:
            # A request that changed since it was read is left to the next call.
            for recount in (
                self._state_machine.drop_invalid_votes,
                self._state_machine.flag_revoked_requester,
            ):
                if change := recount(approval, accounts):
                    approval = await self._commit_change(approval, change) or approval

    async def find_request(self, approval_id: str) -> Approval | None:
        """Return the stored request without a permission check, for the tool that it runs."""
        return await self._records.get_record(approval_id)

    async def process_due_case(self, case_id: str) -> None:
        approval = await self._records.get_record(case_id)
        if approval is None or not approval.is_due(self._now()):
            return
        if approval.is_open:
            await self._apply_change(case_id, self._state_machine.handle_timer)
        else:
            await self._records.compare_and_swap(case_id, approval, None)

    def render_card(self, case: Approval) -> Reply:
        return cards.render_card(case)

    def render_restricted_card(self, case: Approval, reviewer_id: str) -> Reply:
        return cards.render_restricted_card(case, reviewer_id)

    def render_redacted_card(self, case: Approval) -> Reply:
        return cards.render_redacted_card(case)

    def render_status(self, case: Approval) -> Reply:
        return cards.render_status(case)

    def can_review(self, case: Approval, user: PlatformUser) -> bool:
        return is_reviewer(user, self._settings.resolve_tool_policy(case.tool).reviewers)

    async def _apply_reviewer_change(
        self,
        approval_id: str,
        version: int,
        user: PlatformUser,
        event_id: str | None,
        build_change: Callable[[Approval], ApprovalChange],
    ) -> Approval:
        def build_authorized_change(approval: Approval) -> ApprovalChange:
            self._permissions.require_reviewer(approval, user)
            self._require_version(approval, version)
            return build_change(approval)

        return await self._apply_user_change(approval_id, user, event_id, build_authorized_change)

    async def _apply_user_change(
        self,
        approval_id: str,
        user: PlatformUser,
        event_id: str | None,
        build_change: Callable[[Approval], ApprovalChange],
    ) -> Approval:
        try:
            return self._redact_for_user(
                await self._apply_change(approval_id, build_change, event_id), user
            )
        except OperationRejectedError:
            # If the request has expired, update its card now rather than at the next sweep.
            await self.process_due_case(approval_id)
            raise

    async def _report_undelivered(self, send: SendReply, is_final: bool) -> bool:
        """Notify the requester if `send` is the card of their pending request."""
        kind, _, approval_id = send.key.partition(":")
        approval = await self._records.get_record(approval_id) if kind == "card" else None
        if approval and approval.state == "pending":
            key = f"unposted:{approval.id}:{'final' if is_final else 'retrying'}"
            text = cards.format_delivery_failure(approval, is_final=is_final)
            await self._notify_requester(approval, key, text)
        return False

    def _build_edit_change(
        self, approval: Approval, user: PlatformUser, arguments: Arguments
    ) -> ApprovalChange:
        validated = self._validate_arguments(approval.tool, arguments, approval.on_behalf_of)
        return self._state_machine.edit_arguments(approval, user, validated)

    def _validate_arguments(
        self, tool: str, arguments: Arguments, requester: Requester
    ) -> Arguments:
        require_serializable_arguments(arguments)
        try:
            validated = self._tool_registry.validate_arguments(tool, arguments, requester)
        except ToolArgumentsError as error:
            raise OperationRejectedError("invalid", str(error)) from None
        # Validation may have parsed the text "nan" as a number.
        require_serializable_arguments(validated)
        return validated

    def _find_tool(self, name: str) -> Tool | None:
        try:
            return self._tool_registry.get_tool(name)
        except ToolArgumentsError:
            return None

    async def _run_lease_renewal_loop(self, approval_id: str, run_id: str) -> None:
        while True:
            await asyncio.sleep(LEASE_SECONDS / 4)
            with log_and_suppress_errors(f"Renewing the lease of {approval_id}"):
                await self._apply_change(
                    approval_id, lambda a: self._state_machine.renew_lease(a, run_id)
                )

    async def _apply_change_with_retry(
        self, approval_id: str, build_change: Callable[[Approval], ApprovalChange | None]
    ) -> Approval:
        """Retry through a Redis restart: only this process knows whether its tool ran."""
        return await retry_on_redis_error(lambda: self._apply_change(approval_id, build_change))

    def _redact_for_user(self, case: Approval, user: PlatformUser) -> Approval:
        redacted = super()._redact_for_user(case, user).copy_with(resume=None, run=None)
        is_result_hidden = (
            case.personal_result and case.state != "rejected" and not case.is_from(user)
        )
        return redacted.copy_with(result="") if is_result_hidden else redacted

    def _build_audit_entry(self, change: ApprovalChange) -> AuditEntry:
        approval = change.case
        includes_arguments = change.action in ("requested", "edited", "started")
        update = {
            "tool": approval.tool,
            "arguments": approval.arguments if includes_arguments else None,
        }
        return super()._build_audit_entry(change).model_copy(update=update)
