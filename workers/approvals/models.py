"""The approval request model and its state transitions."""

from collections.abc import Mapping
from typing import ClassVar, Literal

from pydantic import Field, JsonValue

from adapters.core.events import PlatformUser
from adapters.queues.outbox import get_trace_context
from crew.request import Requester
from workers.cases.base import RequesterCase

ApprovalState = Literal[
    "pending",
    "approved",
    "running",
    "done",
    "failed",
    "rejected",
    "expired",
    "cancelled",
    "unknown",
]

TRANSITIONS: Mapping[ApprovalState, frozenset[ApprovalState]] = {
    "pending": frozenset({"approved", "rejected", "expired", "cancelled"}),
    # Back to pending where an approver stopped being a reviewer before the run began.
    "approved": frozenset({"running", "cancelled", "pending"}),
    # Back to approved only for a tool that honours its idempotency key.
    "running": frozenset({"done", "failed", "unknown", "approved"}),
    "unknown": frozenset({"done", "failed"}),
    # A worker that was presumed dead may still report, which overrides a manual resolution.
    "done": frozenset({"failed"}),
    "failed": frozenset({"done"}),
    "rejected": frozenset(),
    "expired": frozenset(),
    "cancelled": frozenset(),
}

OPEN_STATES: frozenset[ApprovalState] = frozenset({"pending", "approved", "running", "unknown"})


class Approval(RequesterCase, frozen=True):
    action_prefix: ClassVar[str] = "approval"

    state: ApprovalState = "pending"
    tool: str
    arguments: dict[str, JsonValue]
    reason: str
    on_behalf_of: Requester
    """The verified requester, as passed to the tool."""
    resume: str | None = None
    required: int
    votes: tuple[PlatformUser, ...] = ()
    """The distinct users who approved this version."""
    linked_voter_ids: tuple[str, ...] = ()
    """Voters linked to the requester by an invitation, counted for lack of another reviewer."""
    requester_revoked: bool = False
    reviewable: bool = True
    """At creation, a channel and reviewers were configured."""
    has_reader: bool = True
    """At creation, at least one reviewer had `document_collections`."""
    expires_at: float
    edited_by: PlatformUser | None = None
    closed_by: PlatformUser | None = None
    """The user who rejected or cancelled the request, or resolved its unknown outcome."""
    result: str = ""
    """The tool's output, or the reason for a rejection."""
    personal_result: bool = False
    idempotency_key: str
    attempts: int = 0
    run: str | None = None
    """The id of the attempt that may report the outcome."""
    repeatable: bool = False
    """The tool honoured its idempotency key when the latest attempt began."""
    maybe_ran: bool = False
    """An earlier attempt may have taken effect."""
    not_before: float = 0.0
    trace: dict[str, str] = Field(default_factory=get_trace_context)
    """The trace context of the message that created the request."""

    @property
    def is_open(self) -> bool:
        return self.state in OPEN_STATES

    @property
    def is_cancellable(self) -> bool:
        return self.state in ("pending", "approved") and not self.attempts

    @property
    def indexes(self) -> frozenset[str]:
        names = {"all", "open"} if self.is_open else {"all"}
        if self.state == "pending":
            names.add(f"pending:{self.asker.id}")
        return frozenset(names)

    def copy_with_state(self, state: ApprovalState, **changes: object) -> Approval:
        """Return a copy in `state`. Raise `ValueError` unless `TRANSITIONS` allows it."""
        if state not in TRANSITIONS[self.state]:
            raise ValueError(f"Invalid transition of {self.id} from {self.state!r} to {state!r}")
        return self.copy_with(state=state, **changes)
