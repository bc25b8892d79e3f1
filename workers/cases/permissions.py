"""Who may see a case, review it, and read the document text in it.

A listed reviewer may always read what users wrote. Only text from documents needs its collections.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass

from adapters.core.events import ButtonPressed, Conversation, PlatformUser
from workers.cases.account_directory import Accounts
from workers.cases.base import Case, PrivateCard, RequesterCase
from workers.cases.context import CaseContext
from workers.cases.formatting import format_access_remedy
from workers.errors import OperationRejectedError
from workers.jobs.error_handling import log_and_suppress_errors


@dataclass(frozen=True)
class CasePermissions[C: Case]:
    context: CaseContext
    display_name: str
    can_review: Callable[[C, PlatformUser], bool]

    def build_not_found_error(self) -> OperationRejectedError:
        return OperationRejectedError(
            "not_found", f"There is no such {self.display_name}, or not any more."
        )

    def is_visible(self, case: C, user: PlatformUser) -> bool:
        is_own = isinstance(case, RequesterCase) and case.is_from(user)
        return case.is_within_collections(user.collections) and (
            is_own or self.can_review(case, user)
        )

    def require_reviewer(self, case: C, user: PlatformUser) -> None:
        if user.collections is not None and not self.is_visible(case, user):
            raise self.build_not_found_error()
        if not self.can_review(case, user):
            raise OperationRejectedError(
                "not_allowed",
                f"Only a reviewer can do that. To become one, give an admin your id: {user.id}",
            )

    async def require_card_access(
        self, case: C, event: ButtonPressed, *, needs_document_text: bool
    ) -> None:
        """Raise unless the sender is a reviewer who was sent a card with the text they need."""
        user = event.sender
        self.require_reviewer(case, user)
        if needs_document_text and not await self.can_read_documents(
            case, user, event.conversation
        ):
            raise OperationRejectedError(
                "not_allowed",
                f"{case.id} draws on a collection that you may not read. "
                + format_access_remedy(case.document_collections, user.id),
            )
        if case.concealed and not any(
            card.person.id == user.id and not (needs_document_text and card.restricted)
            for card in case.copies
        ):
            raise OperationRejectedError("not_allowed", f"Press Show and read {case.id} first.")

    def list_reviewer_grants(
        self, case: C, user: PlatformUser, accounts: Accounts
    ) -> list[PlatformUser]:
        """Return the current grants of the stored `user` that allow reviewing `case`."""
        return [
            grant
            for grant in accounts.get_current_grants(user)
            if self.can_review(case, grant) and case.is_within_collections(grant.collections)
        ]

    async def can_read_documents(
        self, case: C, user: PlatformUser, conversation: Conversation | None = None
    ) -> bool:
        return await self.has_collections(case, case.document_collections, user, conversation)

    async def has_collections(
        self,
        case: C,
        collections: Collection[str],
        user: PlatformUser,
        conversation: Conversation | None,
    ) -> bool:
        """Return whether `user` has `collections`. A reviewer also has those of `case.channel`."""
        directory = self.context.directory
        if directory is None or not collections:
            return True
        conversation = conversation or Conversation.from_chat_id(user.id)
        missing = set(collections) - await directory.get_collections(user, conversation)
        if missing and case.channel and user.collections is None and self.can_review(case, user):
            missing -= await self.context.get_readable_collections(case.channel)
        return not missing

    async def has_document_reader(self, case: C, reviewer_ids: Collection[str]) -> bool:
        """Return whether any of `reviewer_ids` may read the document text in `case`."""
        if not case.document_collections:
            return True
        accounts = await self.context.load_accounts()
        # Only an event reveals workspace membership, so assume it for a chat reviewer.
        reviewers = [
            PlatformUser(id=id_, member=True) for id_ in reviewer_ids if not id_.startswith("web:")
        ]
        reviewers += (grant for grants in accounts.grants.values() for grant in grants)
        for reviewer in reviewers:
            if (
                self.can_review(case, reviewer)
                and case.is_within_collections(reviewer.collections)
                and await self.can_read_documents(case, reviewer)
            ):
                return True
        return False

    async def get_permitted_private_cards(self, case: C) -> tuple[PrivateCard, ...]:
        """Return `case.copies` without those of former reviewers, and with `restricted` updated."""
        accounts = await self.context.load_accounts() if case.copies else Accounts()
        cards = []
        for card in case.copies:
            if grants := self.list_reviewer_grants(case, card.person, accounts):
                conversation = card.to.conversation
                readable = [await self.can_read_documents(case, g, conversation) for g in grants]
                cards.append(card.model_copy(update={"restricted": not any(readable)}))
        return tuple(cards)

    async def is_redaction_required(self, case: C) -> bool:
        """Return whether `case.channel` may not read `case`. True if the lookup fails."""
        if case.personal or case.channel is None or not case.collections:
            return case.personal
        with log_and_suppress_errors(f"Loading the collections of {case.channel}"):
            readable = await self.context.get_readable_collections(case.channel)
            return not set(case.collections) <= readable
        return True
