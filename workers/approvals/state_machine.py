"""Pure transitions from a stored approval request to its next state and its effects."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

from adapters.core.events import ActionFinished, PlatformUser
from adapters.queues.inbox import Inbox
from workers.approvals import cards
from workers.approvals.editing import Arguments
from workers.approvals.execution import AttemptResult
from workers.approvals.models import Approval, ApprovalState
from workers.approvals.votes import VoteRules
from workers.cases.account_directory import Accounts
from workers.cases.base import SECONDS_PER_DAY, Change, Effect
from workers.errors import OperationRejectedError
from workers.jobs.queues import JobQueues
from workers.settings import ApprovalSettings

RUN_JOB = "run_action"
LEASE_SECONDS = 6.0
"""The worker of a run whose lease is not renewed within this time is presumed dead."""
_MIN_REQUEUE_SECONDS = 3.0
_MAX_REQUEUE_SECONDS = 30.0

ApprovalChange = Change[Approval]


@dataclass(frozen=True)
class ApprovalStateMachine:
    """The caller has already authorized the user and checked the version."""

    settings: ApprovalSettings
    queues: JobQueues
    inbox: Inbox
    now: Callable[[], float]

    def add_vote(
        self, approval: Approval, user: PlatformUser, accounts: Accounts
    ) -> ApprovalChange:
        self._require_pending(approval)
        rules = VoteRules(self.settings, accounts, approval)
        warning = rules.check_requester(user)
        rules.check_editor(user)
        recounted = rules.recount_votes()
        votes = recounted.votes
        if len(votes) < recounted.required:
            rules.check_other_voters(user, votes)
            votes += (user,)
        linked_ids = recounted.linked_voter_ids + ((user.id,) if warning else ())
        voted = recounted.copy_with(votes=votes, linked_voter_ids=linked_ids)
        detail = f"{len(votes)} of {voted.required}" + (f". {warning}" if warning else "")
        if len(votes) < voted.required:
            return Change(voted, "approved", user, detail)
        now = self.now()
        approved = voted.copy_with_state(
            "approved", not_before=now, wake_at=now + _MIN_REQUEUE_SECONDS
        )
        return Change(
            approved, "approved", user, detail, effects=[self._build_enqueue_effect(approval)]
        )

    def reject_request(self, approval: Approval, user: PlatformUser, reason: str) -> ApprovalChange:
        self._require_pending(approval)
        return self._close_request(approval, "rejected", user, reason)

    def edit_arguments(
        self, approval: Approval, user: PlatformUser, arguments: Arguments
    ) -> ApprovalChange:
        self._require_pending(approval)
        if arguments == approval.arguments:
            raise OperationRejectedError("invalid", "Nothing was changed.")
        version = approval.version + 1
        edited = approval.copy_with(arguments=arguments, version=version, votes=(), edited_by=user)
        return Change(edited, "edited", user)

    def cancel_request(self, approval: Approval, user: PlatformUser) -> ApprovalChange:
        if not approval.is_cancellable:
            raise self._build_closed_error(approval)
        return self._close_request(approval, "cancelled", user)

    def resolve_unknown_outcome(
        self, approval: Approval, user: PlatformUser, happened: bool, accounts: Accounts
    ) -> ApprovalChange:
        if approval.state != "unknown":
            raise self._build_closed_error(approval)
        warning = VoteRules(self.settings, accounts, approval).check_requester(user)
        closed = self._close_request(approval, "done" if happened else "failed", user)
        detail = closed.case.state + (f". {warning}" if warning else "")
        return replace(closed, action="settled", detail=detail)

    def drop_invalid_votes(self, approval: Approval, accounts: Accounts) -> ApprovalChange | None:
        """Return None if every vote still counts, or if a run has begun."""
        if not approval.is_cancellable:
            return None
        recounted = VoteRules(self.settings, accounts, approval).recount_votes()
        dropped_ids = [voter.id for voter in approval.votes if voter not in recounted.votes]
        if not dropped_ids:
            return None
        sends = []
        if approval.state == "approved" and len(recounted.votes) < recounted.required:
            recounted = recounted.copy_with_state("pending", wake_at=approval.expires_at)
            sends = approval.build_channel_notifications(
                f"Request {approval.id} needs approval again."
            )
        return Change(recounted, "vote_dropped", detail=", ".join(dropped_ids), sends=sends)

    def flag_revoked_requester(
        self, approval: Approval, accounts: Accounts
    ) -> ApprovalChange | None:
        revoked = accounts.is_revoked_since(approval.asker.id, approval.created_at)
        if not revoked or approval.requester_revoked or not approval.is_open:
            return None
        return Change(
            approval.copy_with(requester_revoked=True), "flagged", detail=cards.REVOKED_WARNING
        )

    def start_attempt(
        self, approval: Approval, run_id: str, accounts: Accounts, *, repeatable: bool
    ) -> ApprovalChange | None:
        """Return None for a duplicate job, or one that runs before `not_before`."""
        now = self.now()
        if approval.state != "approved" or (approval.attempts and now < approval.not_before):
            return None
        recounted = VoteRules(self.settings, accounts, approval).recount_votes()
        if not approval.attempts and len(recounted.votes) < recounted.required:
            reopened = recounted.copy_with_state("pending", wake_at=approval.expires_at)
            notice = approval.build_channel_notifications(
                f"Request {approval.id} needs approval again."
            )
            return Change(reopened, "reopened", detail="The policy changed.", sends=notice)
        running = approval.copy_with_state(
            "running", run=run_id, repeatable=repeatable, result="", wake_at=now + LEASE_SECONDS
        )
        if approval.maybe_ran and not repeatable:
            unknown = AttemptResult("unknown", "The tool no longer honours its idempotency key.")
            return self._apply_attempt_result(running.copy_with(run=None), unknown)
        attempt = approval.attempts + 1
        return Change(running.copy_with(attempts=attempt), "started", detail=f"attempt {attempt}")

    def renew_lease(self, approval: Approval, run_id: str) -> ApprovalChange | None:
        if approval.state != "running" or approval.run != run_id:
            return None
        return Change(approval.copy_with(wake_at=self.now() + LEASE_SECONDS))

    def finish_attempt(
        self, approval: Approval, run_id: str, attempt: AttemptResult
    ) -> ApprovalChange | None:
        if approval.run != run_id:
            return None
        reported = approval.copy_with(run=None)
        if approval.state == "running":
            return self._apply_attempt_result(reported, attempt)
        # The lease expired, and the worker now reports the actual outcome.
        is_outcome_known = attempt.state == "done" or (
            attempt.state == "failed" and not approval.maybe_ran
        )
        if is_outcome_known and approval.state != attempt.state:
            return self._close_request(reported, attempt.state, result=attempt.text)
        return None

    def handle_timer(self, approval: Approval) -> ApprovalChange | None:
        """Expire, remind, enqueue again or time out the request, depending on its state."""
        now = self.now()
        if not approval.is_due(now):
            return None
        match approval.state:
            case "pending" if now >= approval.expires_at:
                return self._close_request(approval, "expired")
            case "pending":
                text = f"Request {approval.id} is still waiting: {cards.format_state(approval)}."
                reminded = approval.copy_with(wake_at=approval.expires_at)
                return Change(reminded, sends=approval.build_channel_notifications(text))
            case "approved":
                # The job was lost, or the backoff has elapsed. A duplicate job is a no-op.
                waited_seconds = max(now - approval.not_before, _MIN_REQUEUE_SECONDS)
                rescheduled = approval.copy_with(
                    wake_at=now + min(waited_seconds, _MAX_REQUEUE_SECONDS)
                )
                return Change(rescheduled, effects=[self._build_enqueue_effect(approval)])
            case "running":
                return self._apply_attempt_result(
                    approval, AttemptResult("unknown", "Its worker stopped mid-run.")
                )
        return None

    def is_same_user(self, first: PlatformUser, second: PlatformUser) -> bool:
        return self.settings.get_canonical_account(first.id) == self.settings.get_canonical_account(
            second.id
        )

    def _apply_attempt_result(self, approval: Approval, attempt: AttemptResult) -> ApprovalChange:
        if attempt.state == "done":
            return self._close_request(approval, "done", result=attempt.text)
        maybe_ran = approval.maybe_ran or attempt.state == "unknown"
        if approval.repeatable and not attempt.final and approval.attempts < self.settings.attempts:
            retry_at = self.now() + 2 ** (approval.attempts - 1)
            waiting = approval.copy_with_state(
                "approved", run=None, maybe_ran=maybe_ran, result=attempt.text
            ).copy_with(not_before=retry_at, wake_at=retry_at)
            return Change(waiting, "retrying", detail=_get_audit_detail(waiting))
        return self._close_request(
            approval, "unknown" if maybe_ran else "failed", result=attempt.text
        )

    def _close_request(
        self,
        approval: Approval,
        state: ApprovalState,
        user: PlatformUser | None = None,
        result: str = "",
    ) -> ApprovalChange:
        """Move the request to the final or unknown `state`, with its notifications."""
        delete_at = (
            None if state == "unknown" else self.now() + self.settings.keep_days * SECONDS_PER_DAY
        )
        closed = approval.copy_with_state(state, closed_by=user, result=result, wake_at=delete_at)
        sends, effects = [], []
        if state != "cancelled":  # A cancellation only updates the status message.
            to = closed.origin
            if closed.personal_result and state != "rejected" and not to.conversation.is_private:
                to = to.model_copy(update={"only_for": closed.asker})
            sends.append(closed.build_notification("outcome", to, cards.render_outcome(closed)))
        if state == "unknown":
            sends += closed.build_channel_notifications(
                f"The outcome of {closed.id} is unknown. Please check."
            )
        if state == "done" and closed.resume is not None:
            effects.append(
                partial(
                    self.inbox.add_to_pipeline, event=_build_finished_event(closed, closed.resume)
                )
            )
        return Change(closed, state, user, _get_audit_detail(closed), sends, effects)

    def _build_enqueue_effect(self, approval: Approval) -> Effect:
        return partial(
            self.queues.add_to_pipeline, queue="actions", job=RUN_JOB, payload={"id": approval.id}
        )

    def _require_pending(self, approval: Approval) -> None:
        if approval.state != "pending":
            raise self._build_closed_error(approval)
        if self.now() >= approval.expires_at:
            raise self._build_closed_error(approval.copy_with_state("expired"))

    def _build_closed_error(self, approval: Approval) -> OperationRejectedError:
        state = cards.format_state(approval).lower()
        return OperationRejectedError(
            "closed", f"That changed nothing. Request {approval.id}: {state}."
        )


def _get_audit_detail(approval: Approval) -> str:
    return "" if approval.personal_result and approval.state != "rejected" else approval.result


def _build_finished_event(approval: Approval, resume: str) -> ActionFinished:
    conversation = approval.origin.conversation
    result = approval.result or "It took effect."
    if (approval.personal_result or approval.personal) and not conversation.is_private:
        # The crew's next reply is visible to everyone in the conversation.
        result = "It took effect. The result was sent to the asker privately."
    return ActionFinished(
        id=f"worker:{approval.id}",
        sender=approval.asker,
        conversation=conversation,
        message=approval.origin.in_reply_to,
        resume=resume,
        tool=approval.tool,
        result=result,
    )
