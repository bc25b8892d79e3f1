"""The stored form of a conversation. Field names are stored in Redis and must not change."""

from pydantic import BaseModel, Field

from crew.llm.tokens import count_tokens
from crew.memory.expiring_store import ExpiringRecord
from crew.memory.references import PassageReference
from knowledge.results import Turn

References = frozenset[PassageReference]
MAX_EVENT_IDS = 100


class TurnPair(BaseModel, frozen=True):
    """A user's message and the reply to it."""

    event: str
    person: str
    collections: frozenset[str]
    turns: tuple[Turn, ...]
    expires_at: float
    references: References | None = None
    """The passages that the reply cites. Format 1 did not store them."""

    @property
    def user_turns(self) -> tuple[Turn, ...]:
        return tuple(turn for turn in self.turns if turn.role == "user")

    @property
    def token_count(self) -> int:
        return sum(count_tokens(turn.text) for turn in self.turns)


class ConversationSummary(BaseModel, frozen=True):
    """Summarises the turns of one set of `collections`, so that it can be withheld with them."""

    text: str
    people: frozenset[str]
    collections: frozenset[str]
    expires_at: float
    """The expiry time of the oldest summarised turn."""
    references: References | None = None
    """The passages that the summarised replies cite. Format 1 did not store them."""


class ConversationRecord(ExpiringRecord):
    exchanges: list[TurnPair] = Field(default_factory=list)
    summaries: list[ConversationSummary] = Field(default_factory=list)
    events: list[str] = Field(default_factory=list)
    """The ids of the last `MAX_EVENT_IDS` events, for deduplication."""

    def drop_expired(self, now: float) -> None:
        self.exchanges = [pair for pair in self.exchanges if pair.expires_at > now]
        self.summaries = [summary for summary in self.summaries if summary.expires_at > now]

    def find_summary(self, collections: frozenset[str]) -> ConversationSummary | None:
        matches = (summary for summary in self.summaries if summary.collections == collections)
        return next(matches, None)

    @property
    def token_count(self) -> int:
        summary_tokens = sum(count_tokens(summary.text) for summary in self.summaries)
        return summary_tokens + sum(pair.token_count for pair in self.exchanges)


def select_newest_pairs(pairs: list[TurnPair], max_tokens: float) -> list[TurnPair]:
    """Return the last of `pairs` that fit in `max_tokens`, and at least one."""
    selected: list[TurnPair] = []
    remaining_tokens = max_tokens
    for pair in reversed(pairs):
        remaining_tokens -= pair.token_count
        if selected and remaining_tokens < 0:
            break
        selected.append(pair)
    return selected[::-1]
