"""FastAPI dependencies that give routes single services. Routes never read the `Container`."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Depends, Request
from redis.asyncio import Redis

from adapters.queues.inbox import Inbox
from adapters.web.transcript_store import TranscriptStore
from bot.chat import factory
from bot.chat.confirmation import CaseSubmitter
from bot.chat.context import ContextFactory
from bot.chat.erasure import Eraser
from bot.chat.revocation import Revoker
from bot.config.settings import Settings
from bot.container import Container
from bot.web.chat_service import ChatService
from bot.web.notifications import ChangeNotifier
from crew.memory.references import ReferenceChecker
from workers.analytics.gaps import GapStore
from workers.approvals.service import ApprovalService
from workers.cases.audit import AuditLog
from workers.indexing.requests import ReindexRequestStore
from workers.tickets.service import TicketService

if TYPE_CHECKING:
    from knowledge.knowledge_base import KnowledgeBase


def _create_dependency(select: Callable[[Container], object]) -> Any:
    async def get_service(request: Request) -> object:
        return select(request.app.state.container)

    return Depends(get_service)


async def _get_notifier(request: Request) -> ChangeNotifier:
    notifier: ChangeNotifier = request.app.state.notifier
    return notifier


async def _create_chat_service(request: Request) -> ChatService:
    container: Container = request.app.state.container
    return ChatService(container.redis, container.inbox, await _get_notifier(request))


RedisDep = Annotated[Redis, _create_dependency(lambda container: container.redis)]
SettingsDep = Annotated[Settings, _create_dependency(lambda container: container.settings)]
InboxDep = Annotated[Inbox, _create_dependency(lambda container: container.inbox)]
GapsDep = Annotated[GapStore, _create_dependency(lambda container: container.gaps)]
TranscriptsDep = Annotated[
    TranscriptStore, _create_dependency(lambda container: TranscriptStore(container.redis))
]
ReferencesDep = Annotated[
    ReferenceChecker, _create_dependency(lambda container: container.references)
]
ReindexRequestsDep = Annotated[
    ReindexRequestStore, _create_dependency(lambda container: container.reindex_requests)
]
ApprovalsDep = Annotated[
    ApprovalService, _create_dependency(lambda container: container.case_manager.approvals)
]
TicketsDep = Annotated[
    TicketService, _create_dependency(lambda container: container.case_manager.tickets)
]
AuditDep = Annotated[AuditLog, _create_dependency(lambda container: container.case_manager.audit)]
KnowledgeBaseLoaderDep = Annotated[
    Callable[[], "KnowledgeBase"],
    _create_dependency(lambda container: lambda: container.knowledge_base),
]
"""The first call imports the search libraries. Blocking; call it in a worker thread."""
ContextFactoryDep = Annotated[ContextFactory, _create_dependency(factory.create_context_factory)]
SubmitterDep = Annotated[CaseSubmitter, _create_dependency(factory.create_case_submitter)]
EraserDep = Annotated[Eraser, _create_dependency(factory.create_eraser)]
RevokerDep = Annotated[Revoker, _create_dependency(factory.create_revoker)]
NotifierDep = Annotated[ChangeNotifier, Depends(_get_notifier)]
ChatServiceDep = Annotated[ChatService, Depends(_create_chat_service)]
