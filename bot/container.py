"""Builds services from the settings. Heavy ones load on first use, only where they are needed.

Only composition roots read the container; other code receives the services that it uses.
"""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from redis.asyncio import Redis

from adapters.queues.inbox import Inbox
from adapters.queues.outbox import Outbox
from bot.auth.access import AccessControl
from bot.auth.account_directory import AccountDirectory
from bot.config.settings import Settings
from bot.storage.answer_store import AnswerStore
from bot.storage.chat_store import ChatStore
from bot.storage.redis_connection import create_redis_client
from crew.memory.conversations import ConversationMemory
from crew.memory.preferences import PreferenceMemory
from crew.memory.references import ReferenceChecker
from crew.memory.uploads import UploadStore
from crew.tools.factory import open_tool_registry
from crew.tools.registry import ToolRegistry
from workers.analytics.gaps import GapStore
from workers.analytics.stats import StatsStore
from workers.case_manager import CaseManager
from workers.indexing.requests import ReindexRequestStore
from workers.ticket_tool import register_ticket_tool

if TYPE_CHECKING:
    from crew.responder import Responder
    from knowledge.embedding.embedder import Vectors
    from knowledge.knowledge_base import KnowledgeBase
    from knowledge.parsers.sandbox.pool import ParserPool


class Container:
    def __init__(self, settings: Settings, redis: Redis, exit_stack: AsyncExitStack) -> None:
        self.settings = settings
        self.policy = settings.policy
        self.redis = redis
        self.inbox = Inbox(redis)
        self.outbox = Outbox(redis)
        self.chats = ChatStore(redis)
        self.access = AccessControl(settings.policy, self.chats)
        self.reindex_requests = ReindexRequestStore(redis)
        self.stats = StatsStore(redis)
        self.gaps = GapStore(redis, self._embed_texts)
        self.preferences = PreferenceMemory(redis, self.policy.memory, self._embed_texts)
        self.uploads = UploadStore(redis, self.policy.memory)
        self.references = ReferenceChecker(lambda: self.knowledge_base)
        self.tool_registry = ToolRegistry([])
        self._exit_stack = exit_stack

    @cached_property
    def knowledge_base(self) -> KnowledgeBase:
        from bot.config.knowledge_base_factory import create_knowledge_base

        knowledge_base = create_knowledge_base(self.settings)
        self._exit_stack.callback(knowledge_base.close)
        return knowledge_base

    @cached_property
    def document_reader(self) -> ParserPool:
        from knowledge.parsers.sandbox.pool import ParserPool

        return self._exit_stack.enter_context(ParserPool())

    @cached_property
    def responder(self) -> Responder:
        return self._create_responder(self.redis)

    @cached_property
    def standalone_responder(self) -> Responder:
        """Works without Redis, so the daily spending cap covers only this process."""
        return self._create_responder(None)

    def select_responder(self, *, has_redis: bool) -> Responder:
        return self.responder if has_redis else self.standalone_responder

    def _create_responder(self, redis: Redis | None) -> Responder:
        from crew.responder import Responder

        responder = Responder(
            knowledge_base=self.knowledge_base,
            tool_registry=self.tool_registry,
            model=self.policy.model,
            anthropic=self.settings.anthropic,
            limits=self.policy.limits,
            voice=self.policy.voice,
            gate=self.policy.gate,
            verifier=self.policy.verifier,
            redis=redis,
        )
        self._exit_stack.push_async_callback(responder.close)
        return responder

    @cached_property
    def conversations(self) -> ConversationMemory:
        memory = ConversationMemory(
            self.redis,
            self.policy.memory,
            self.references,
            AnswerStore(self.redis).get_references,
            lambda *arguments: self.responder.summarize_conversation(*arguments),
        )
        self._exit_stack.push_async_callback(memory.close)
        return memory

    @cached_property
    def case_manager(self) -> CaseManager:
        return CaseManager(
            self.redis,
            tool_registry=self.tool_registry,
            approvals=self.policy.approvals,
            tickets=self.policy.tickets,
            admins=self.policy.admins,
            collections=list(self.policy.collections),
            get_readable_collections=self.access.get_chat_collections,
            on_learned=self.reindex_requests.request_learned_reindex,
            directory=AccountDirectory(self.redis, self.policy),
        )

    def _embed_texts(self, texts: Sequence[str]) -> Vectors:
        return self.knowledge_base.embed_texts(texts)


@asynccontextmanager
async def open_container(settings: Settings, *, tools: bool = True) -> AsyncIterator[Container]:
    """If `tools` is false, the tool registry is empty, and no MCP server is started."""
    async with AsyncExitStack() as exit_stack:
        redis = await exit_stack.enter_async_context(create_redis_client(settings.core))
        container = Container(settings, redis, exit_stack)
        if tools:
            container.tool_registry = await exit_stack.enter_async_context(
                open_tool_registry(
                    settings.policy.tools,
                    settings.smtp,
                    settings.core.data_dir,
                    sample=settings.is_serving_sample,
                )
            )
            register_ticket_tool(container.tool_registry, container.case_manager)
        yield container
