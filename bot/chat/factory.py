"""Composition root of the chat handlers: the only module here that reads the `Container`."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING

from adapters.core.events import Event
from adapters.web.transcript_store import TranscriptStore
from adapters.web.upload_store import PendingUploadStore
from bot.chat.addressing import AddressingTracker
from bot.chat.attachments import AttachmentReader
from bot.chat.button_handler import ButtonHandler
from bot.chat.commands.admin import AdminCommands
from bot.chat.commands.dispatcher import CommandDispatcher
from bot.chat.commands.invite import InviteCommand
from bot.chat.commands.reports import ReportCommands
from bot.chat.commands.requests import RequestCommands
from bot.chat.commands.user_data import UserDataCommands
from bot.chat.confirmation import CaseSubmitter
from bot.chat.context import ContextFactory
from bot.chat.emergency_handler import EmergencyHandler
from bot.chat.erasure import Eraser, UserDataStore
from bot.chat.outcome_handler import OutcomeHandler
from bot.chat.question_handler import QuestionHandler
from bot.chat.rate_limits import RateLimiter
from bot.chat.results import ResultWriter
from bot.chat.revocation import Revoker
from bot.chat.router import EventRouter
from bot.chat.ticket_relay import TicketRelay
from bot.container import Container
from bot.storage.answer_store import AnswerStore
from workers.tickets.drafts import Drafts

if TYPE_CHECKING:
    from crew.responder import Responder


def create_event_handler(container: Container) -> Callable[[Event], Awaitable[None]]:
    """The responder and the parser pool load on first use, so clicks do not wait for them."""

    def get_responder() -> Responder:
        return container.responder

    redis, policy, cases = container.redis, container.policy, container.case_manager
    outcomes = create_outcome_handler(container)
    emergencies = EmergencyHandler(redis, get_responder, outcomes)
    questions = QuestionHandler(
        get_responder=get_responder,
        attachments=AttachmentReader(
            redis=redis,
            uploads=container.uploads,
            parse_document=lambda name, data: container.document_reader.parse_document(name, data),
            can_read_images=lambda: get_responder().has_model and policy.model.can_read_images,
        ),
        outcomes=outcomes,
        answers=outcomes.answers,
        conversations=container.conversations,
        preferences=container.preferences,
        uploads=container.uploads,
    )
    requests = RequestCommands(
        questions, emergencies, outcomes.submitter, container.tool_registry, container.conversations
    )
    user_data = UserDataCommands(container.preferences, container.uploads, create_eraser(container))
    router = EventRouter(
        contexts=create_context_factory(container),
        chats=container.chats,
        addressing=AddressingTracker(container.chats, container.access),
        rate_limiter=RateLimiter(
            redis=redis,
            inbox=container.inbox,
            user_requests_per_minute=policy.limits.person_per_minute,
            chat_requests_per_minute=policy.limits.chat_per_minute,
            max_pending_events=policy.limits.waiting,
        ),
        cases=cases,
        buttons=ButtonHandler(
            answers=outcomes.answers,
            references=container.references,
            stats=container.stats,
            gaps=container.gaps,
            tickets=cases.tickets,
            submitter=outcomes.submitter,
        ),
        commands=_create_command_dispatcher(container, requests, user_data),
        user_data=user_data,
        questions=questions,
        emergencies=emergencies,
        relay=TicketRelay(cases.tickets, Drafts(redis), emergencies, outcomes.results),
        max_question_characters=policy.limits.question_characters,
    )
    return router.route_event


def create_context_factory(container: Container) -> ContextFactory:
    return ContextFactory(
        container.access, container.chats, container.outbox, container.policy.collections
    )


def create_case_submitter(container: Container) -> CaseSubmitter:
    return CaseSubmitter(
        redis=container.redis,
        policy=container.policy,
        tickets=container.case_manager.tickets,
        approvals=container.case_manager.approvals,
        drafts=Drafts(container.redis),
        stats=container.stats,
        results=ResultWriter(TranscriptStore(container.redis)),
    )


def create_outcome_handler(container: Container) -> OutcomeHandler:
    submitter = create_case_submitter(container)
    return OutcomeHandler(
        redis=container.redis,
        submitter=submitter,
        results=submitter.results,
        answers=AnswerStore(container.redis),
        conversations=container.conversations,
        gaps=container.gaps,
        stats=container.stats,
        reindex_requests=container.reindex_requests,
        has_reviewers=submitter.tickets.has_reviewers,
    )


def create_eraser(container: Container) -> Eraser:
    core = container.settings.core
    return Eraser(
        redis=container.redis,
        inbox=container.inbox,
        memory_stores=_list_memory_stores(container),
        conversations=container.conversations,
        uploads=container.uploads,
        gaps=container.gaps,
        tickets=container.case_manager.tickets,
        embedded_redis_directory=core.data_dir / "redis" if core.redis_url is None else None,
    )


def create_revoker(container: Container) -> Revoker:
    return Revoker(
        container.redis, _list_memory_stores(container), container.case_manager.apply_current_rights
    )


def _list_memory_stores(container: Container) -> list[UserDataStore]:
    pending_uploads = PendingUploadStore(container.redis)
    return [container.preferences, container.conversations, container.uploads, pending_uploads]


def _create_command_dispatcher(
    container: Container, requests: RequestCommands, user_data: UserDataCommands
) -> CommandDispatcher:
    redis, policy = container.redis, container.policy
    reports = ReportCommands(
        redis=redis,
        policy=policy,
        chats=container.chats,
        access=container.access,
        inbox=container.inbox,
        reindex_requests=container.reindex_requests,
        cases=container.case_manager,
        learned_answers=container.case_manager.learned_answers,
        gaps=container.gaps,
        stats=container.stats,
    )
    admin = AdminCommands(
        redis, policy, container.chats, container.access, container.reindex_requests
    )
    groups = (requests, reports, user_data, admin, InviteCommand(redis, container.settings))
    return CommandDispatcher(
        handlers={name: handler for group in groups for name, handler in group.handlers.items()},
        tools=container.tool_registry,
        collection_names=policy.collections,
    )
