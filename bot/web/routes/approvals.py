"""Approval routes. `ApprovalService` enforces every rule, as it does for a click in a chat."""

from fastapi import APIRouter
from pydantic import BaseModel, Field, JsonValue

from adapters.web.messages import MessageBody, render_reply
from bot.web.authentication import Caller, RequesterOrReviewerCaller, ReviewerCaller
from bot.web.dependencies import ApprovalsDep
from bot.web.errors import StrictBody
from bot.web.routes.parameters import Limit, Offset
from workers.approvals.cards import list_warnings
from workers.approvals.models import Approval, ApprovalState
from workers.approvals.service import ApprovalService

router = APIRouter(prefix="/approvals", tags=["Approvals"])


class ApprovalView(BaseModel):
    id: str
    version: int
    state: ApprovalState
    tool: str
    arguments: dict[str, JsonValue]
    reason: str
    asker: str
    approved_by: list[str]
    required: int
    warnings: list[str] = Field(description="A revoked requester, or a voter linked to them.")
    result: str
    created_at: float
    expires_at: float
    may_decide: bool = Field(description="Whether you are one of its reviewers.")
    may_cancel: bool
    card: MessageBody = Field(description="As reviewers see it in a chat, without buttons.")


class VersionedBody(StrictBody):
    version: int = Field(description="The version that you read. Any other is a 409.")


class Rejection(VersionedBody):
    reason: str = Field("", max_length=3000)


class Edit(VersionedBody):
    arguments: dict[str, JsonValue] = Field(description="All of them.")


class Settlement(VersionedBody):
    happened: bool


@router.get("")
async def list_approvals(
    caller: RequesterOrReviewerCaller,
    approvals: ApprovalsDep,
    open_only: bool = True,
    limit: Limit = 100,
    offset: Offset = 0,
) -> list[ApprovalView]:
    """Those that you review or asked for, the newest first."""
    cases = await approvals.list_cases(caller.user, open_only=open_only, limit=limit, offset=offset)
    return [_build_approval_view(approvals, caller, approval) for approval in cases]


@router.get("/{id}")
async def read_approval(
    caller: RequesterOrReviewerCaller, approvals: ApprovalsDep, id: str
) -> ApprovalView:
    """With its exact arguments and, once it has run, its result."""
    return _build_approval_view(approvals, caller, await approvals.get_case(id, caller.user))


@router.post("/{id}/approve", name="approve")
async def approve_request(
    caller: ReviewerCaller, approvals: ApprovalsDep, id: str, body: VersionedBody
) -> ApprovalView:
    """Give your vote. After the last one that is needed, a worker runs the tool once."""
    return _build_approval_view(
        approvals, caller, await approvals.approve_request(id, body.version, caller.user)
    )


@router.post("/{id}/reject", name="reject")
async def reject_request(
    caller: ReviewerCaller, approvals: ApprovalsDep, id: str, body: Rejection
) -> ApprovalView:
    """The reason is sent to the requester."""
    return _build_approval_view(
        approvals,
        caller,
        await approvals.reject_request(id, body.version, caller.user, body.reason),
    )


@router.post("/{id}/edit", name="edit")
async def edit_arguments(
    caller: ReviewerCaller, approvals: ApprovalsDep, id: str, body: Edit
) -> ApprovalView:
    """Replace the arguments. That makes a new version, with no votes."""
    return _build_approval_view(
        approvals,
        caller,
        await approvals.edit_arguments(id, body.version, caller.user, body.arguments),
    )


@router.post("/{id}/settle", name="settle")
async def resolve_unknown_outcome(
    caller: ReviewerCaller, approvals: ApprovalsDep, id: str, body: Settlement
) -> ApprovalView:
    """Say whether a run with an unknown outcome took effect. It is not run again."""
    settled = await approvals.resolve_unknown_outcome(
        id, body.version, caller.user, happened=body.happened
    )
    return _build_approval_view(approvals, caller, settled)


@router.post("/{id}/cancel", name="cancel")
async def cancel_request(
    caller: RequesterOrReviewerCaller, approvals: ApprovalsDep, id: str
) -> ApprovalView:
    """Withdraw your own request, before it runs."""
    return _build_approval_view(approvals, caller, await approvals.cancel_request(id, caller.user))


def _build_approval_view(
    approvals: ApprovalService, caller: Caller, approval: Approval
) -> ApprovalView:
    return ApprovalView.model_validate(
        dict(approval)
        | {
            "asker": approval.asker.id,
            "approved_by": [voter.id for voter in approval.votes],
            "may_decide": approvals.can_review(approval, caller.user),
            "may_cancel": approval.is_cancellable and approval.is_from(caller.user),
            "warnings": list_warnings(approval),
            "card": render_reply(
                approvals.render_card(approval).model_copy(update={"buttons": ()})
            ),
        }
    )
