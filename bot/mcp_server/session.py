"""The operations of an MCP client. A risky tool only creates an approval request."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from redis.asyncio import Redis

from adapters.core.events import CommandReceived, PlatformUser
from adapters.web.transcript_store import PLATFORM, TranscriptStore, build_conversation
from bot.chat.context import build_requester
from bot.chat.rpc import AnswerFunction, choose_answer_function
from bot.config.settings import Settings
from bot.errors import SetupError
from bot.runtime.local_indexing import index_empty_collections
from bot.storage.redis_connection import require_redis
from crew.outcomes import Answer, Escalation, Proposal
from crew.request import Request, Requester
from crew.tools.registry import ToolRegistry
from crew.tools.tool import ToolContext
from knowledge.results import Turn
from workers.approvals import cards
from workers.approvals.models import Approval
from workers.approvals.service import ApprovalService
from workers.cases.base import SECONDS_PER_DAY
from workers.errors import OperationRejectedError

if TYPE_CHECKING:
    from knowledge.knowledge_base import KnowledgeBase

ResultFields = dict[str, Any]

_PASSAGE_FIELDS = {"collection", "source", "title", "location", "url", "text"}


def build_client_requester(user: PlatformUser) -> Requester:
    return build_requester(user, user.collections or ())


@dataclass
class McpSession:
    settings: Settings
    redis: Redis
    tools: ToolRegistry
    approvals: ApprovalService
    get_knowledge_base: Callable[[], KnowledgeBase]
    load_answer_function: Callable[[bool], AnswerFunction]
    """Loads this process's responder. Its argument is whether Redis is reachable."""
    _indexing_lock: asyncio.Lock = field(default_factory=asyncio.Lock, init=False)
    _is_indexed: bool = field(default=False, init=False)

    async def search_passages(self, user: PlatformUser, query: str) -> ResultFields:
        self._validate_length(query)
        knowledge_base, collections = (
            await self._load_indexed_knowledge_base(),
            user.collections or (),
        )
        result = await asyncio.to_thread(knowledge_base.search_passages, query, collections)
        included_fields = {*_PASSAGE_FIELDS, "score"}
        return {
            "passages": [passage.model_dump(include=included_fields) for passage in result.passages]
        }

    async def answer_question(
        self, user: PlatformUser, question: str, history: tuple[Turn, ...]
    ) -> ResultFields:
        for text in (question, *(turn.text for turn in history)):
            self._validate_length(text)
        answer_request = await choose_answer_function(
            self.settings, self.redis, self._load_local_responder
        )
        outcome = await answer_request(
            Request(
                id=secrets.token_hex(12),
                asker=build_client_requester(user),
                question=question,
                history=history,
            )
        )
        citations = outcome.citations if isinstance(outcome, Answer) else ()
        included_fields = {*_PASSAGE_FIELDS, "number"}
        fields: ResultFields = {
            "decision": outcome.decision,
            "reply": outcome.reply,
            "citations": [citation.model_dump(include=included_fields) for citation in citations],
        }
        if isinstance(outcome, Escalation):
            fields["note"] = "This needs a person, and nobody has been told."
        if isinstance(outcome, Proposal):
            # Further steps would continue in a chat that the client cannot read.
            fields["request"] = await self._request_approval(
                user, outcome.model_copy(update={"resume": None})
            )
            if outcome.resume:
                fields["note"] = "Steps remain after this one. Ask for them once it is done."
        return fields

    async def call_tool(
        self, user: PlatformUser, tool: str, raw_arguments: Mapping[str, object]
    ) -> ResultFields | str:
        tools, requester = self.tools, build_client_requester(user)
        arguments = tools.validate_arguments(tool, raw_arguments, requester)
        if tools.get_tool(tool).read_only:
            return await tools.run_read_only_tool(
                tool, raw_arguments, ToolContext(requester, secrets.token_hex(12))
            )
        proposal = Proposal(
            reply="",
            tool=tool,
            arguments=arguments,
            reason="Requested by an MCP client.",
            # The client may have copied any of them into the arguments.
            collections=requester.collections,
        )
        return await self._request_approval(user, proposal)

    async def get_request_status(self, user: PlatformUser, request_id: str) -> ResultFields:
        return _serialize_approval(await self._get_approval(user, request_id))

    async def cancel_request(self, user: PlatformUser, request_id: str) -> ResultFields:
        await self._get_approval(user, request_id)
        return _serialize_approval(await self.approvals.cancel_request(request_id, user))

    async def _get_approval(self, user: PlatformUser, request_id: str) -> Approval:
        await require_redis(self.redis, self.settings.core)
        return await self.approvals.get_case(request_id, user)

    async def _request_approval(self, user: PlatformUser, proposal: Proposal) -> ResultFields:
        """Create the request in a new web conversation of `user`, which will show its outcome."""
        try:
            await require_redis(self.redis, self.settings.core)
        except SetupError as error:
            raise SetupError(
                f"Nothing was filed and nothing has run: {proposal.tool} needs a reviewer's "
                f"approval, which needs the running service. {error}"
            ) from None
        transcripts, requester = TranscriptStore(self.redis), build_client_requester(user)
        ttl_seconds = self.settings.policy.console.conversation_days * SECONDS_PER_DAY
        chat = await transcripts.create_conversation(
            user, f"{proposal.tool}, through MCP", ttl_seconds
        )
        await transcripts.record_permissions(chat, user)
        event = CommandReceived(
            id=f"{PLATFORM}:{secrets.token_hex(12)}",
            sender=user,
            conversation=build_conversation(chat),
            text="",
        )
        try:
            return _serialize_approval(
                await self.approvals.create_request(event, proposal, requester)
            )
        except OperationRejectedError:
            await transcripts.delete_conversations(user.id, chat)
            raise

    async def _load_indexed_knowledge_base(self) -> KnowledgeBase:
        knowledge_base = self.get_knowledge_base()
        async with self._indexing_lock:
            if not self._is_indexed:
                await asyncio.to_thread(index_empty_collections, self.settings, knowledge_base)
                self._is_indexed = True
        return knowledge_base

    async def _load_local_responder(self, has_redis: bool) -> AnswerFunction:
        await self._load_indexed_knowledge_base()
        return self.load_answer_function(has_redis)

    def _validate_length(self, text: str) -> None:
        if len(text) > (limit := self.settings.policy.limits.question_characters):
            raise OperationRejectedError("limit", f"That is over {limit:,} characters. Shorten it.")


def _serialize_approval(approval: Approval) -> ResultFields:
    if approval.state == "pending" and approval.reviewable:
        message = "Nothing has run. It waits for a reviewer; look it up with request_status."
    elif approval.state == "pending":
        message = cards.render_status(approval).markdown
    elif approval.state == "cancelled":
        message = "Cancelled. Nothing ran."
    elif approval.state in ("approved", "running"):
        message = "Approved, but not finished. Look it up again shortly."
    else:
        message = cards.render_outcome(approval).markdown
    return {
        "id": approval.id,
        "tool": approval.tool,
        "arguments": approval.arguments,
        "state": approval.state,
        "message": message,
        "result": approval.result or None,
    }
