"""The base service, which commits changes to a case together with its cards and audit entry.

A change is a pure function of the record. It is stored in one transaction with every card that it
alters, its audit entry and its other effects, so no card can disagree with its record.
"""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import partial
from typing import ClassVar

from adapters.core.events import ButtonPressed, PlatformUser
from adapters.core.replies import Reply
from adapters.queues.outbox import Outbox, SendReply
from workers.cases.audit import AuditEntry
from workers.cases.base import Case, Change, RequesterCase, add_private_card, build_chat_destination
from workers.cases.context import CaseContext
from workers.cases.permissions import CasePermissions
from workers.cases.store import RecordStore
from workers.errors import OperationRejectedError

_MAX_HANDLED_EVENT_IDS = 64
_PAGE_SIZE = 200


class CaseService[C: Case]:
    """Subclasses define the reviewers, the cards, the buttons and the timers of one case type."""

    display_name: ClassVar[str]

    def __init__(self, context: CaseContext, model: type[C]) -> None:
        self._context = context
        self._now = context.clock
        self._records = RecordStore(context.redis, model.action_prefix, model)
        self._permissions = CasePermissions(context, self.display_name, self.can_review)

    @abstractmethod
    def render_card(self, case: C) -> Reply:
        """Render the complete card."""

    @abstractmethod
    def render_restricted_card(self, case: C, reviewer_id: str) -> Reply:
        """Render the card without document text, for a reviewer who lacks its collections."""

    @abstractmethod
    def render_redacted_card(self, case: C) -> Reply:
        """Render only the id and the state, for a channel that may not read `case`."""

    def render_status(self, case: C) -> Reply | None:
        """Render the requester's status message, if this case type has one."""
        return None

    @abstractmethod
    def can_review(self, case: C, user: PlatformUser) -> bool:
        """Return whether the current settings list `user` as a reviewer of `case`."""

    @abstractmethod
    async def handle_button_press(
        self, event: ButtonPressed, verb: str, case_id: str, version: int
    ) -> None: ...

    @abstractmethod
    async def process_due_case(self, case_id: str) -> None:
        """Handle the timer of the case if it is due. Safe to call concurrently."""

    async def process_due_cases(self) -> None:
        await self._records.process_due_records(self._now(), self.process_due_case)

    async def get_case(self, case_id: str, user: PlatformUser) -> C:
        """Raise `not_found` also for a case that `user` may not see."""
        case = await self._records.get_record(case_id)
        if case is None or not self._permissions.is_visible(case, user):
            raise self._build_not_found_error()
        return self._redact_for_user(case, user)

    async def list_cases(
        self, user: PlatformUser, *, open_only: bool = True, limit: int = 100, offset: int = 0
    ) -> Sequence[C]:
        """Return the cases that `user` reviews or requested, newest first."""
        index, start = "open" if open_only else "all", 0
        cases: list[C] = []
        while len(cases) < offset + limit and (
            page := await self._records.list_records(index, start, start + _PAGE_SIZE - 1)
        ):
            for case in page:
                # In a chat, approval requests and tickets are listed without their text.
                if self._permissions.is_visible(case, user) and (
                    isinstance(case, RequesterCase)
                    or await self._permissions.can_read_documents(case, user)
                ):
                    cases.append(case)
            start += _PAGE_SIZE
        return [self._redact_for_user(case, user) for case in cases[offset : offset + limit]]

    async def send_private_card(self, case_id: str, event: ButtonPressed) -> None:
        """Send the card privately to `event.sender`, who must be a reviewer."""

        def build_change(case: C) -> Change[C]:
            self._permissions.require_reviewer(case, event.sender)
            return Change(add_private_card(case, event), "shown", event.sender)

        await self._apply_change(case_id, build_change, event.id)

    async def conceal_denied_cards(self) -> None:
        """Update each posted card whose readers no longer have its collections."""
        directory, start = self._context.directory, 0
        while directory and (
            page := await self._records.list_records("all", start, start + _PAGE_SIZE - 1)
        ):
            start += _PAGE_SIZE
            for case in page:
                # An audience that the gateway has not reported yet is not a denial.
                if case.channel and not await directory.is_audience_known(case.channel):
                    continue
                concealed = case.concealed or await self._permissions.is_redaction_required(case)
                private_cards = await self._permissions.get_permitted_private_cards(case)
                if concealed != case.concealed or private_cards != case.copies:
                    await self._commit_change(case, Change(case.copy_with(concealed=concealed)))

    def _redact_for_user(self, case: C, user: PlatformUser) -> C:
        """Return `case` for an API response: without reply tokens, which can post as the bot."""
        redacted = case.copy_with(copies=(), handled=())
        if isinstance(case, RequesterCase):
            return redacted.copy_with(origin=case.origin.model_copy(update={"reply_token": None}))
        return redacted

    def _require_version(self, case: C, version: int) -> None:
        if version != case.version:
            raise OperationRejectedError(
                "outdated",
                f"{case.id} has changed since you saw it, so that did not count. Look at it again.",
            )

    async def _require_card_access(
        self, case_id: str, event: ButtonPressed, *, needs_document_text: bool
    ) -> None:
        await self._permissions.require_card_access(
            await self._load_case(case_id), event, needs_document_text=needs_document_text
        )

    def _build_not_found_error(self) -> OperationRejectedError:
        return self._permissions.build_not_found_error()

    async def _notify_requester(self, case: RequesterCase, key: str, text: str) -> None:
        """Send `text` outside a change. The outbox delivers each `key` once."""
        notice = SendReply(key=key, to=case.origin, reply=Reply(markdown=text))
        await Outbox(self._context.redis).enqueue_entries(notice)

    async def _load_case(self, case_id: str) -> C:
        if case := await self._records.get_record(case_id):
            return case
        raise self._build_not_found_error()

    async def _create_case(self, change: Change[C]) -> C:
        """Store a new case, or return the existing case with the same id."""
        while not (case := await self._records.get_record(change.case.id)):
            if case := await self._commit_change(None, change):
                break
        return case

    async def _apply_change(
        self,
        case_id: str,
        build_change: Callable[[C], Change[C] | None],
        event_id: str | None = None,
    ) -> C:
        """Apply a change atomically, once per `event_id`. `build_change` must be pure."""
        # A call without an event also needs an id, to detect its own write after a lost connection.
        event_id = event_id or secrets.token_hex(8)
        while True:
            case = await self._load_case(case_id)
            if event_id in case.handled or (change := build_change(case)) is None:
                return case
            if changed := await self._commit_change(case, change, event_id):
                return changed

    async def _commit_change(
        self, before: C | None, change: Change[C], event_id: str = ""
    ) -> C | None:
        """Return the stored case, or None if the compare-and-swap against `before` failed."""
        after = change.case.copy_with(revision=before.revision + 1 if before else 0)
        if before and change.action:
            after = after.copy_with(handled=(*before.handled, event_id)[-_MAX_HANDLED_EVENT_IDS:])
        after = await self._apply_permissions(before, after, is_audited=bool(change.action))
        previous = self._render_messages(before) if before else {}
        current = self._render_messages(after)
        cards = [
            send
            for key, send in current.items()
            if key not in previous or previous[key].reply != send.reply
        ]
        cards += (
            SendReply(
                key=card.key,
                to=card.to,
                reply=self.render_redacted_card(after),
                version=after.revision,
            )
            for card in change.case.copies
            if card.key not in current
        )
        effects = list(change.effects)
        effects += (
            partial(self._context.redeliverer.add_to_pipeline, send=send)
            for send in (*cards, *change.sends)
        )
        if change.action:
            effects.append(
                partial(self._context.audit.add_to_pipeline, entry=self._build_audit_entry(change))
            )
        is_stored = await self._records.compare_and_swap(after.id, before, after, effects)
        return after if is_stored else None

    async def _apply_permissions(self, before: C | None, after: C, *, is_audited: bool) -> C:
        """Return `after` with `concealed`, `copies` and `preface` matching the current settings."""
        permissions = self._permissions
        if is_audited or (
            before and not after.concealed and self.render_card(before) != self.render_card(after)
        ):
            after = after.copy_with(concealed=await permissions.is_redaction_required(after))
        after = after.copy_with(copies=await permissions.get_permitted_private_cards(after))
        if (
            before
            and isinstance(after, RequesterCase)
            and after.preface
            and not await permissions.has_collections(
                after, after.collections, after.asker, after.origin.conversation
            )
        ):
            return after.copy_with(preface="")
        return after

    def _render_messages(self, case: C) -> dict[str, SendReply]:
        """Render every message that mirrors `case`, by outbox key."""
        card, version = self.render_card(case), case.revision
        sends = [
            SendReply(
                key=private.key,
                to=private.to,
                reply=self.render_restricted_card(case, private.person.id)
                if private.restricted
                else card,
                version=version,
            )
            for private in case.copies
        ]
        if case.channel:
            reply = self.render_redacted_card(case) if case.concealed else card
            to = build_chat_destination(case.channel)
            sends.append(SendReply(key=case.card_key, to=to, reply=reply, version=version))
        if (
            isinstance(case, RequesterCase)
            and case.status_key
            and (status := self.render_status(case))
        ):
            version += case.status_version
            sends.append(
                SendReply(key=case.status_key, to=case.origin, reply=status, version=version)
            )
        return {send.key: send for send in sends}

    def _build_audit_entry(self, change: Change[C]) -> AuditEntry:
        case, actor = change.case, change.actor
        return AuditEntry(
            at=datetime.fromtimestamp(self._now(), UTC),
            subject=case.id,
            action=change.action,
            actor=actor.id if actor else "",
            actor_name=actor.name if actor else "",
            collections=case.collections or case.scope,
            version=case.version,
            detail=change.detail,
        )
