"""Stores and loads a conversation's recent turns and rolling summary, within a token budget."""

from collections.abc import Iterable, Sequence
from datetime import timedelta

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from crew.llm.tokens import count_tokens, truncate_middle
from crew.memory.compression import HistoryCompressor, SummarizeFunction
from crew.memory.conversation_records import (
    MAX_EVENT_IDS,
    ConversationRecord,
    TurnPair,
    select_newest_pairs,
)
from crew.memory.expiring_store import ExpiringStore
from crew.memory.references import ReferenceChecker, build_references
from crew.memory.settings import MemorySettings
from crew.memory.withdrawal_filter import RecoverReferences, WithdrawalFilter
from crew.outcomes import Evidence
from knowledge.results import Turn

_MAX_SUMMARY_FRACTION = 0.3
_MAX_TURN_PAIR_FRACTION = 0.6
_MAX_STORED_BUDGET_MULTIPLE = 3


class ConversationHistory(BaseModel, frozen=True):
    summary: str = ""
    turns: tuple[Turn, ...] = ()
    cited_collections: frozenset[str] = frozenset()
    """The collections that the replies in `turns` and `summary` cite."""


class ConversationMemory:
    """Without `summarize`, or while it fails, turns beyond the token budget are dropped.

    A reply or summary is withheld while `checker` finds that a passage that it cites is gone.
    """

    def __init__(
        self,
        redis: Redis,
        settings: MemorySettings,
        checker: ReferenceChecker,
        recover_references: RecoverReferences,
        summarize: SummarizeFunction | None = None,
    ) -> None:
        ttl = timedelta(days=settings.conversation_days)
        self._store = ExpiringStore(redis, "turns", ConversationRecord, ttl)
        self._token_budget = settings.conversation_tokens
        self._withdrawal_filter = WithdrawalFilter(checker, recover_references)
        self._compressor = (
            HistoryCompressor(self._store, self._withdrawal_filter, summarize, self._token_budget)
            if summarize
            else None
        )

    async def load_history(self, key: str, collections: Iterable[str]) -> ConversationHistory:
        """Return the part of conversation `key` that drew only on `collections`."""
        allowed = frozenset(collections)
        conversation = await self._store.read_record(key)
        summaries, pairs, _ = await self._withdrawal_filter.remove_withdrawn(
            conversation,
            [summary for summary in conversation.summaries if summary.collections <= allowed],
            [pair for pair in conversation.exchanges if pair.collections <= allowed],
        )
        summary_text = truncate_middle(
            "\n".join(summary.text for summary in summaries),
            self._token_budget * _MAX_SUMMARY_FRACTION,
        )
        recent = select_newest_pairs(pairs, self._token_budget - count_tokens(summary_text))
        references = [summary.references for summary in summaries]
        references += [pair.references for pair in recent]
        return ConversationHistory(
            summary=summary_text,
            turns=tuple(turn for pair in recent for turn in pair.turns),
            cited_collections=frozenset(
                reference.collection for group in references for reference in group or ()
            ),
        )

    async def append_turns(
        self,
        key: str,
        event_id: str,
        user_id: str,
        turns: Sequence[Turn],
        collections: Iterable[str],
        citations: Iterable[Evidence] = (),
    ) -> None:
        """Store a message and its reply, once per `event_id`, and summarise in the background.

        `collections` are all that the reply could draw on, since it may repeat earlier turns.
        """
        if not turns:
            return
        max_turn_tokens = self._token_budget * _MAX_TURN_PAIR_FRACTION / len(turns)
        pair = TurnPair(
            event=event_id,
            person=user_id,
            collections=frozenset(collections),
            turns=tuple(
                Turn(role=turn.role, text=truncate_middle(turn.text, max_turn_tokens))
                for turn in turns
            ),
            expires_at=self._store.compute_expiry_time(),
            references=build_references(citations),
        )

        def add_turn_pair(record: ConversationRecord, _: Pipeline) -> int:
            if event_id not in record.events:
                record.events = [*record.events, event_id][-MAX_EVENT_IDS:]
                record.exchanges = select_newest_pairs(
                    [*record.exchanges, pair], self._token_budget * _MAX_STORED_BUDGET_MULTIPLE
                )
            return record.token_count

        token_count = await self._store.update_record(key, add_turn_pair, user_id=user_id)
        if self._compressor:
            self._compressor.schedule_compression(key, token_count)

    async def clear_history(self, key: str) -> None:
        def clear_record(record: ConversationRecord, _: Pipeline) -> None:
            record.exchanges, record.summaries = [], []

        await self._store.update_record(key, clear_record)

    async def delete_user_data(self, user_id: str) -> int:
        """Delete the user's turn pairs and the summaries that include them. Return the count."""

        def remove_user_turns(record: ConversationRecord, _: Pipeline) -> int:
            previous_count = len(record.exchanges) + len(record.summaries)
            record.exchanges = [pair for pair in record.exchanges if pair.person != user_id]
            record.summaries = [
                summary for summary in record.summaries if user_id not in summary.people
            ]
            return previous_count - len(record.exchanges) - len(record.summaries)

        return await self._store.erase_user_data(user_id, remove_user_turns)

    async def wait_for_summaries(self) -> None:
        """Wait for the running summary tasks."""
        if self._compressor:
            await self._compressor.wait_for_tasks()

    async def close(self) -> None:
        """Cancel the summary tasks. No data is lost: turns stay until their summary is stored."""
        if self._compressor:
            self._compressor.cancel_tasks()
        await self.wait_for_summaries()
