"""Removes from a conversation the replies and summaries that cite withdrawn passages."""

import re
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from crew.memory.conversation_records import (
    MAX_EVENT_IDS,
    ConversationRecord,
    ConversationSummary,
    References,
    TurnPair,
)
from crew.memory.references import ReferenceChecker, ReferenceStatus

RecoverReferences = Callable[[str], Awaitable[References | None]]

_CITATION_MARKER = re.compile(r"\[\d+\]")


class FilteredHistory(NamedTuple):
    summaries: list[ConversationSummary]
    pairs: list[TurnPair]
    is_checked: bool
    """False if the search store could not be read."""


class WithdrawalFilter:
    """`recover_references` returns the cited passages by event id, for a record of format 1."""

    def __init__(self, checker: ReferenceChecker, recover_references: RecoverReferences) -> None:
        self._checker = checker
        self._recover_references = recover_references

    async def remove_withdrawn(
        self,
        conversation: ConversationRecord,
        summaries: list[ConversationSummary],
        pairs: list[TurnPair],
    ) -> FilteredHistory:
        """Drop the `summaries` and replies whose passages are gone. The user's own turns stay."""
        summaries = [await self._migrate_summary(summary, conversation) for summary in summaries]
        pairs = [await self._migrate_pair(pair) for pair in pairs]
        records: list[ConversationSummary | TurnPair] = [*summaries, *pairs]
        statuses = await self._checker.get_statuses(
            [record.references or frozenset() for record in records]
        )
        current = {
            record
            for record, status in zip(records, statuses, strict=True)
            if status is ReferenceStatus.CURRENT and record.references is not None
        }
        return FilteredHistory(
            [summary for summary in summaries if summary in current],
            [
                pair
                if pair in current
                else pair.model_copy(update={"turns": pair.user_turns, "references": frozenset()})
                for pair in pairs
            ],
            is_checked=ReferenceStatus.UNKNOWN not in statuses,
        )

    async def _migrate_pair(self, pair: TurnPair) -> TurnPair:
        if pair.references is not None:
            return pair
        replies = (turn.text for turn in pair.turns if turn.role == "assistant")
        has_citations = any(_CITATION_MARKER.search(reply) for reply in replies)
        references = await self._recover_references(pair.event) if has_citations else frozenset()
        return pair.model_copy(update={"references": references})

    async def _migrate_summary(
        self, summary: ConversationSummary, conversation: ConversationRecord
    ) -> ConversationSummary:
        if summary.references is not None or len(conversation.events) >= MAX_EVENT_IDS:
            return summary
        unsummarised = {pair.event for pair in conversation.exchanges}
        events = (event for event in conversation.events if event not in unsummarised)
        recovered = [await self._recover_references(event) for event in events]
        # Answers expire oldest first, so if the first is still stored, the later ones are too.
        if not recovered or recovered[0] is None:
            return summary
        references = frozenset().union(*filter(None, recovered))
        return summary.model_copy(update={"references": references})
