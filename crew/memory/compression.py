"""Replaces the oldest turns of a conversation with a summary, in a background task."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence

from redis.asyncio.client import Pipeline

from crew.llm.tokens import truncate_middle
from crew.memory.conversation_records import (
    ConversationRecord,
    ConversationSummary,
    References,
    TurnPair,
    select_newest_pairs,
)
from crew.memory.expiring_store import ExpiringStore
from crew.memory.withdrawal_filter import WithdrawalFilter
from knowledge.results import Turn

logger = logging.getLogger(__name__)

SummarizeFunction = Callable[[str, Sequence[Turn], int], Awaitable[str]]
"""Takes the previous summary, the turns to add and a token limit. Returns the new summary."""

# Fractions of the token budget: the usage threshold, the verbatim turns and the summary.
_COMPRESSION_LEVELS = ((1.0, 0.2, 0.12), (0.75, 0.35, 0.2))


class HistoryCompressor:
    def __init__(
        self,
        store: ExpiringStore[ConversationRecord],
        withdrawal_filter: WithdrawalFilter,
        summarize: SummarizeFunction,
        token_budget: int,
    ) -> None:
        self._store = store
        self._withdrawal_filter = withdrawal_filter
        self._summarize = summarize
        self._token_budget = token_budget
        self._tasks: dict[str, asyncio.Task[None]] = {}

    def schedule_compression(self, key: str, token_count: int) -> None:
        """Start a task for `key` if `token_count` reaches a threshold and none is running."""
        if self._select_compression_level(token_count) and key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._compress_history(key))

    async def wait_for_tasks(self) -> None:
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def cancel_tasks(self) -> None:
        for task in self._tasks.values():
            task.cancel()

    def _select_compression_level(self, token_count: int) -> tuple[int, int] | None:
        """Return the token limits of the verbatim turns and the summary, or None if not due."""
        for threshold, verbatim, summary in _COMPRESSION_LEVELS:
            if token_count >= self._token_budget * threshold:
                return int(self._token_budget * verbatim), int(self._token_budget * summary)
        return None

    async def _compress_history(self, key: str) -> None:
        try:
            conversation = await self._store.read_record(key)
            if not (level := self._select_compression_level(conversation.token_count)):
                return
            verbatim_tokens, summary_tokens = level
            verbatim_count = len(select_newest_pairs(conversation.exchanges, verbatim_tokens))
            old_pairs = conversation.exchanges[:-verbatim_count]
            for collections in dict.fromkeys(pair.collections for pair in old_pairs):
                group = [pair for pair in old_pairs if pair.collections == collections]
                previous = conversation.find_summary(collections)
                summaries, pairs, is_checked = await self._withdrawal_filter.remove_withdrawn(
                    conversation, [previous] if previous else [], group
                )
                if not is_checked:
                    return
                turns = [turn for pair in pairs for turn in pair.turns]
                previous_text = summaries[0].text if summaries else ""
                if text := (await self._summarize(previous_text, turns, summary_tokens)).strip():
                    references = frozenset().union(
                        *(summary.references or () for summary in summaries),
                        *(pair.references or () for pair in pairs),
                    )
                    text = truncate_middle(text, summary_tokens * 1.5)
                    await self._replace_with_summary(key, previous, group, text, references)
        except Exception as error:
            logger.warning("Conversation summary failed with %s", type(error).__name__)
        finally:
            del self._tasks[key]

    async def _replace_with_summary(
        self,
        key: str,
        previous: ConversationSummary | None,
        group: list[TurnPair],
        text: str,
        references: References,
    ) -> None:
        user_ids = frozenset(pair.person for pair in group)
        summary = ConversationSummary(
            text=text,
            people=user_ids.union(previous.people if previous else ()),
            collections=group[0].collections,
            expires_at=(previous or group[0]).expires_at,
            references=references,
        )

        def replace_if_unchanged(record: ConversationRecord, _: Pipeline) -> None:
            # Turns that were deleted during the model call must not return in its summary.
            is_intact = all(pair in record.exchanges for pair in group)
            if is_intact and record.find_summary(summary.collections) == previous:
                record.exchanges = [pair for pair in record.exchanges if pair not in group]
                record.summaries = [other for other in record.summaries if other != previous]
                record.summaries.append(summary)

        await self._store.update_record(key, replace_if_unchanged)
