"""Learned answers: drafted from a ticket, approved for a collection, offered to the indexer."""

from collections.abc import Awaitable, Callable, Sequence

from adapters.core.events import ButtonPressed, PlatformUser
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import Outbox, SendReply
from crew.masking import mask_text
from knowledge.sources.source import Source
from workers.cases.base import SECONDS_PER_DAY, Change, add_private_card, derive_case_id
from workers.cases.context import CaseContext
from workers.cases.formatting import validate_required_text
from workers.cases.roles import is_admin, is_reviewer
from workers.cases.service import CaseService
from workers.errors import OperationRejectedError
from workers.jobs.error_handling import log_and_suppress_errors
from workers.learned_answers import cards
from workers.learned_answers.models import LearnedAnswer, LearnedAnswerSource, RegressionQuestion
from workers.tickets.masking import mask_name
from workers.tickets.models import Ticket
from workers.tickets.service import TicketService

_DRAFT_TTL_SECONDS = 30 * SECONDS_PER_DAY
# A tombstone outlives the gateway's record of its card, so that the versions keep increasing if
# the answer is drafted again.
_TOMBSTONE_TTL_SECONDS = 100 * SECONDS_PER_DAY
_NOTIFY_RETRY_SECONDS = 5.0

LearnedAnswerChange = Change[LearnedAnswer]


class LearnedAnswerService(CaseService[LearnedAnswer]):
    display_name = "learned answer"

    def __init__(
        self,
        context: CaseContext,
        tickets: TicketService,
        *,
        reviewers: Sequence[str],
        admins: Sequence[str],
        collections: Sequence[str],
        on_learned: Callable[[str], Awaitable[None]],
    ) -> None:
        super().__init__(context, LearnedAnswer)
        self._tickets = tickets
        self._reviewers = reviewers
        self._admins = admins
        self._collections = collections
        self._on_learned = on_learned

    async def create_draft(
        self,
        ticket_id: str,
        user: PlatformUser,
        *,
        reply: int | None = None,
        click: ButtonPressed | None = None,
    ) -> LearnedAnswer:
        """Draft from the message at index `reply`, or the latest reply. Idempotent per reply."""
        ticket = await self._tickets.get_ticket_for_reviewer(ticket_id, user)
        reply_index = ticket.last_reply_index if reply is None else reply
        if reply_index is None or not any(
            m.from_reviewer for m in ticket.messages[reply_index:][:1]
        ):
            raise OperationRejectedError(
                "invalid", f"Ticket {ticket.id} has no such reply to learn from."
            )
        now = self._now()
        learned_answer = LearnedAnswer(
            id=derive_case_id("L", f"{ticket.id}:{reply_index}"),
            created_at=now,
            wake_at=now + _DRAFT_TTL_SECONDS,
            collections=ticket.collections,
            scope=ticket.scope,
            question_collections=ticket.request_collections or (),
            personal=ticket.personal,
            channel=ticket.channel,
            question=_mask_text_and_requester_name(ticket.question, ticket),
            answer=_mask_text_and_requester_name(ticket.messages[reply_index].text, ticket),
        )
        if click:
            learned_answer = learned_answer.copy_with(handled=(click.id,))
            if (
                learned_answer.channel != click.conversation.chat_id
                or await self._permissions.is_redaction_required(learned_answer)
            ):
                learned_answer = add_private_card(learned_answer, click)
        await self._create_case(Change(learned_answer, "drafted", user, f"from {ticket.id}"))

        def build_repeat_change(existing: LearnedAnswer) -> LearnedAnswerChange | None:
            """On a repeated click, send the existing draft, or recreate it if it was discarded."""
            self._permissions.require_reviewer(existing, user)
            if existing.state == "removed" and not existing.unindexed:
                redrafted = learned_answer.copy_with(
                    version=existing.version + 1, copies=existing.copies
                )
                return Change(
                    add_private_card(redrafted, click) if click else redrafted, "drafted", user
                )
            return Change(add_private_card(existing, click), "shown", user) if click else None

        stored = await self._apply_change(
            learned_answer.id, build_repeat_change, click.id if click else None
        )
        return self._redact_for_user(stored, user)

    async def approve_answer(
        self,
        answer_id: str,
        version: int,
        user: PlatformUser,
        collection: str | None = None,
        *,
        event_id: str | None = None,
    ) -> LearnedAnswer:
        """Publish a draft: a reviewer to one of the requester's collections, an admin to any."""

        def build_change(learned_answer: LearnedAnswer) -> LearnedAnswerChange:
            if learned_answer.state != "draft":
                raise OperationRejectedError("closed", f"{learned_answer.id} is already approved.")
            choices = [
                name
                for name in self._collections
                if (name in learned_answer.scope or is_admin(user, self._admins))
                and (user.collections is None or name in user.collections)
            ]
            selected = collection or (
                learned_answer.scope[0] if len(learned_answer.scope) == 1 else None
            )
            if selected not in choices:
                raise OperationRejectedError(
                    "invalid", f"Choose one of these collections: {', '.join(choices) or 'none'}."
                )
            approved = learned_answer.copy_with(
                state="approved", collection=selected, collections=(selected,), scope=(selected,)
            )
            return Change(approved, "approved", user, f"for {selected}")

        return await self._apply_revision(answer_id, version, user, event_id, build_change)

    async def edit_answer(
        self,
        answer_id: str,
        version: int,
        user: PlatformUser,
        question: str,
        answer: str,
        *,
        event_id: str | None = None,
    ) -> LearnedAnswer:
        """An empty `question` or `answer` is left unchanged. Edits are not masked, so that an
        office phone number can be restored.
        """

        def build_change(learned_answer: LearnedAnswer) -> LearnedAnswerChange:
            edited = learned_answer.copy_with(
                question=validate_required_text(question or learned_answer.question, "question"),
                answer=validate_required_text(answer or learned_answer.answer, "answer"),
            )
            return Change(edited, "edited", user)

        return await self._apply_revision(answer_id, version, user, event_id, build_change)

    async def remove_answer(
        self, answer_id: str, version: int, user: PlatformUser, *, event_id: str | None = None
    ) -> LearnedAnswer:
        def build_change(learned_answer: LearnedAnswer) -> LearnedAnswerChange:
            return Change(
                learned_answer.copy_with(state="removed", question="", answer=""), "removed", user
            )

        return await self._apply_revision(answer_id, version, user, event_id, build_change)

    async def render_overview(self, user: PlatformUser, page: int = 1) -> Reply:
        """Render `page` of the drafts and approved answers. Send it privately to `user`."""
        if not self._can_manage(user):
            raise OperationRejectedError(
                "not_allowed", "Only admins and reviewers can list learned answers."
            )
        page_size, page = cards.PAGE_SIZE, max(page, 1)
        answers = await self.list_cases(
            user, open_only=False, limit=page_size + 1, offset=(page - 1) * page_size
        )
        return cards.render_overview(answers[:page_size], page, more=len(answers) > page_size)

    async def load_source(self, collection: str) -> Source:
        """Return a snapshot of the answers in `collection`. Call it when indexing starts."""
        return LearnedAnswerSource(await self._records.list_records(f"in:{collection}"))

    async def list_regression_questions(self, collection: str) -> Sequence[RegressionQuestion]:
        return [
            RegressionQuestion(question=item.question, source=item.source_name, answer=item.answer)
            for item in await self._records.list_records(f"in:{collection}")
        ]

    async def handle_button_press(
        self, event: ButtonPressed, verb: str, case_id: str, version: int
    ) -> None:
        user, values = event.sender, event.values
        if verb == "draft":
            await self.create_draft(case_id, user, reply=version, click=event)
            return
        if verb == "page":
            to = Destination.from_event(event, privately=True)
            page = await self.render_overview(user, version)
            await Outbox(self._context.redis).enqueue_entries(
                SendReply(key=f"page:{event.id}", to=to, reply=page)
            )
            return
        await self._require_card_access(case_id, event, needs_document_text=verb != "remove")
        match verb:
            case "approve":
                collection = values.get("collection", "").strip()
                await self.approve_answer(case_id, version, user, collection, event_id=event.id)
            case "edit":
                question, answer = values.get("question", ""), values.get("answer", "")
                await self.edit_answer(case_id, version, user, question, answer, event_id=event.id)
            case "remove":
                await self.remove_answer(case_id, version, user, event_id=event.id)
            case _:
                raise self._build_not_found_error()

    async def process_due_case(self, case_id: str) -> None:
        learned_answer = await self._records.get_record(case_id)
        if learned_answer is None or not learned_answer.is_due(self._now()):
            return
        if learned_answer.unindexed:
            await self._notify_indexer(learned_answer)
        elif learned_answer.state == "removed":
            await self._records.compare_and_swap(case_id, learned_answer, None)
        else:
            expired = self._build_next_version(
                learned_answer.copy_with(state="removed", question="", answer="")
            )
            await self._commit_change(learned_answer, Change(expired, "expired"))

    def render_card(self, case: LearnedAnswer) -> Reply:
        return cards.render_card(case)

    def render_restricted_card(self, case: LearnedAnswer, reviewer_id: str) -> Reply:
        return cards.render_restricted_card(case, reviewer_id)

    def render_redacted_card(self, case: LearnedAnswer) -> Reply:
        return cards.render_redacted_card(case)

    def can_review(self, case: LearnedAnswer, user: PlatformUser) -> bool:
        return self._can_manage(user)

    def _can_manage(self, user: PlatformUser) -> bool:
        return is_reviewer(user, self._reviewers) or is_admin(user, self._admins)

    async def _apply_revision(
        self,
        answer_id: str,
        version: int,
        user: PlatformUser,
        event_id: str | None,
        build_change: Callable[[LearnedAnswer], LearnedAnswerChange],
    ) -> LearnedAnswer:
        def build_authorized_change(learned_answer: LearnedAnswer) -> LearnedAnswerChange:
            self._permissions.require_reviewer(learned_answer, user)
            if learned_answer.state == "removed":
                raise self._build_not_found_error()
            self._require_version(learned_answer, version)
            change = build_change(learned_answer)
            return Change(self._build_next_version(change.case), change.action, user, change.detail)

        learned_answer = await self._apply_change(answer_id, build_authorized_change, event_id)
        if learned_answer.unindexed:
            with log_and_suppress_errors(
                f"Requesting a reindex for {learned_answer.id}"
            ):  # The sweeper retries.
                await self._notify_indexer(learned_answer)
        return self._redact_for_user(learned_answer, user)

    def _build_next_version(self, learned_answer: LearnedAnswer) -> LearnedAnswer:
        published = learned_answer.collection is not None
        ttl_seconds = (
            _TOMBSTONE_TTL_SECONDS if learned_answer.state == "removed" else _DRAFT_TTL_SECONDS
        )
        wake_at = self._now() + (_NOTIFY_RETRY_SECONDS if published else ttl_seconds)
        return learned_answer.copy_with(
            version=learned_answer.version + 1, unindexed=published, wake_at=wake_at
        )

    async def _notify_indexer(self, learned_answer: LearnedAnswer) -> None:
        if learned_answer.collection:
            await self._on_learned(learned_answer.collection)

        def mark_notified(case: LearnedAnswer) -> LearnedAnswerChange | None:
            if case.version != learned_answer.version:
                return None
            delete_at = self._now() + _TOMBSTONE_TTL_SECONDS if case.state == "removed" else None
            return Change(case.copy_with(unindexed=False, wake_at=delete_at))

        await self._apply_change(learned_answer.id, mark_notified)


def _mask_text_and_requester_name(text: str, ticket: Ticket) -> str:
    """`mask_text` detects no names, but the requester's is known and common in replies."""
    return mask_name(mask_text(text), "" if ticket.asker.is_program else ticket.asker.name)
