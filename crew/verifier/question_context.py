"""The requester's question and recent turns, which an answer may repeat and must address."""

from collections.abc import Sequence

from crew.verifier.alignment import get_index_keys, get_lookup_keys
from crew.verifier.terms import Lexicon
from knowledge.results import Turn
from knowledge.text import truncate_middle

_MAX_HISTORY_TURNS = 3
_MAX_TURN_CHARACTERS = 600


class QuestionContext:
    def __init__(self, question: str, history: Sequence[Turn], lexicon: Lexicon) -> None:
        earlier = [turn.text for turn in reversed(history[-_MAX_HISTORY_TURNS:])]
        self.question, *turns = (
            lexicon.parse_sentence(truncate_middle(text, _MAX_TURN_CHARACTERS))
            for text in (question, *earlier)
        )
        self.question_and_history = (self.question, *turns)
        """The question, then the turns before it, the latest first."""
        user_turns = (turn.text for turn in history if turn.role == "user")
        self.user_text = "\n".join([*user_turns, question])
        """All that the requester wrote, which is the source of their own values."""
        roles = ["user", *(turn.role for turn in reversed(history))]
        self.user_keys = {
            key
            for one, role in zip(self.question_and_history, roles, strict=False)
            for term in one.terms
            for key in get_index_keys(term)
            if role == "user"
        }
        self.keys = {
            key
            for one in self.question_and_history
            for term in one.terms
            for key in get_lookup_keys(term)
        }
