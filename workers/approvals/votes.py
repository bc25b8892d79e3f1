"""Which votes on a request count: one per person, and only from a current reviewer."""

from collections.abc import Sequence

from adapters.core.events import PlatformUser
from workers.approvals.cards import format_link_warning
from workers.approvals.identities import Conflict, Identities
from workers.approvals.models import Approval
from workers.cases.account_directory import Accounts
from workers.cases.roles import is_listed, is_reviewer
from workers.errors import OperationRejectedError
from workers.settings import ApprovalSettings


class VoteRules:
    """Each `check_` method raises `OperationRejectedError` with the remedy."""

    def __init__(self, settings: ApprovalSettings, accounts: Accounts, approval: Approval) -> None:
        self._rule = settings.resolve_tool_policy(approval.tool)
        self._accounts = accounts
        self._approval = approval
        self._identities = Identities(settings, accounts)
        self._requester_is_reviewer = any(
            is_listed(approval.asker, rule.reviewers)
            for rule in (settings, *map(settings.resolve_tool_policy, settings.tools))
        )

    def check_requester(self, voter: PlatformUser) -> str | None:
        """Return a warning if `voter` may decide only because no other reviewer exists."""
        conflict = self._find_requester_conflict(voter)
        if conflict and conflict.kind == "invited" and not self._has_independent_reviewer():
            return format_link_warning(voter.id)
        _raise_conflict(conflict, "This is your own request: someone else must decide.")
        return None

    def check_editor(self, voter: PlatformUser) -> None:
        conflict = self._find_editor_conflict(voter)
        _raise_conflict(conflict, "This is your own edit: someone else must approve.")

    def check_other_voters(self, voter: PlatformUser, votes: Sequence[PlatformUser]) -> None:
        conflict = self._find_voter_conflict(voter, votes)
        _raise_conflict(conflict, "You have approved this. It needs another person.")

    def recount_votes(self) -> Approval:
        """Return the request with the current quorum and only the votes that still count."""
        votes: list[PlatformUser] = []
        for voter in self._approval.votes:
            conflict = self._find_requester_conflict(voter)
            is_exempt = voter.id in self._approval.linked_voter_ids
            if (
                any(map(self._can_review, self._accounts.get_current_grants(voter)))
                and (conflict is None or (conflict.kind == "invited" and is_exempt))
                and not self._find_editor_conflict(voter)
                and not self._find_voter_conflict(voter, votes)
            ):
                votes.append(voter)
        linked_ids = tuple(v.id for v in votes if v.id in self._approval.linked_voter_ids)
        return self._approval.copy_with(
            votes=tuple(votes), linked_voter_ids=linked_ids, required=self._rule.required
        )

    def _can_review(self, user: PlatformUser) -> bool:
        listed = is_reviewer(user, self._rule.reviewers)
        return listed and self._approval.is_within_collections(user.collections)

    def _has_independent_reviewer(self) -> bool:
        """A chat entry may be a group, so it always counts. A web name needs a credential."""
        reviewers = [
            PlatformUser(id=id_) for id_ in self._rule.reviewers if not id_.startswith("web:")
        ]
        reviewers += (grant for grants in self._accounts.grants.values() for grant in grants)
        return any(
            self._can_review(reviewer)
            and not self._identities.find_conflict(
                reviewer, self._approval.asker, across_platforms=False
            )
            for reviewer in reviewers
        )

    def _find_requester_conflict(self, voter: PlatformUser) -> Conflict | None:
        if self._rule.self_approval:
            return None
        return self._identities.find_conflict(
            voter, self._approval.asker, across_platforms=self._requester_is_reviewer
        )

    def _find_editor_conflict(self, voter: PlatformUser) -> Conflict | None:
        editor = self._approval.edited_by
        if editor is None or self._rule.editor_approval:
            return None
        return self._find_voter_conflict(voter, [editor])

    def _find_voter_conflict(
        self, voter: PlatformUser, others: Sequence[PlatformUser]
    ) -> Conflict | None:
        conflicts = (
            self._identities.find_conflict(voter, other, across_platforms=True) for other in others
        )
        return next(filter(None, conflicts), None)


def _raise_conflict(conflict: Conflict | None, same_person_message: str) -> None:
    if conflict is None:
        return
    message = f"That did not count: {conflict.reason}, and may be one person. {conflict.remedy}"
    raise OperationRejectedError(
        "not_allowed", same_person_message if conflict.kind == "same" else message
    )
