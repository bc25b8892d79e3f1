"""Builds weighted search terms from a question and its conversation history."""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from knowledge.embedding.embedder import Embedder
from knowledge.results import Turn
from knowledge.search.spelling import correct_spelling
from knowledge.search.stopwords import STOP_WORDS
from knowledge.stores.vocabulary import Vocabulary
from knowledge.text import extract_terms, truncate_middle

MAX_QUESTION_CHARACTERS = 2000
MAX_KEYWORDS = 48
MAX_HISTORY_TURNS = 8
MAX_TURN_CHARACTERS = 400
TURN_DECAY = 0.8
MAX_CONTEXT_KEYWORDS = 16
QUESTION_BOOST = 3
_FOLLOW_UP_CUE = re.compile(
    r"\W*(?:(?:and|what about|how about)\b"
    r"|(?:wh\w+|how|is|are|do|does|can|will)\b.*\b(?:it|ones?|they|them)\b)",
    re.IGNORECASE,
)


class Query(NamedTuple):
    text: str
    """The question, after spelling correction."""
    history_text: str
    """The first 100 characters of each of the requester's last two messages."""
    keywords: dict[str, float]
    """The question's terms except stop words, with their IDF."""
    pairs: dict[str, float]
    """The question's bigrams, joined by a space, with their summed IDF."""
    context: dict[str, float]
    """The history's terms with their IDF, decayed by `TURN_DECAY`, in descending order."""
    passage_count: int
    """Of the collection that the weights come from."""

    @property
    def is_follow_up(self) -> bool:
        """Whether the question has no subject of its own, as in "how long does it take?"."""
        return bool(
            self.history_text and len(self.keywords) <= 2 and _FOLLOW_UP_CUE.match(self.text)
        )

    def build_store_terms(self) -> list[str]:
        return [*self.keywords] * QUESTION_BOOST + [*self.context][:MAX_CONTEXT_KEYWORDS]


def build_query(
    question: str, history: Sequence[Turn], vocabulary: Vocabulary, embedder: Embedder
) -> Query:
    text = correct_spelling(
        truncate_middle(question, MAX_QUESTION_CHARACTERS), vocabulary, embedder.is_known_word
    )
    words = extract_terms(text)
    compute_idf = vocabulary.compute_idf
    context: dict[str, float] = {}
    for age, turn in enumerate(reversed(history[-MAX_HISTORY_TURNS:])):
        for term in extract_terms(turn.text[:MAX_TURN_CHARACTERS]):
            if term not in STOP_WORDS and vocabulary.document_frequencies[term]:
                context.setdefault(term, TURN_DECAY**age * compute_idf(term))
    # In a long question, terms that are not in the vocabulary must not displace those that are.
    keywords = sorted(
        (word for word in dict.fromkeys(words) if word not in STOP_WORDS),
        key=lambda word: (not vocabulary.document_frequencies[word], -compute_idf(word)),
    )
    user_messages = [turn.text[:100] for turn in reversed(history) if turn.role == "user"]
    return Query(
        text=text,
        history_text=" ".join(user_messages[:2]),
        keywords={word: compute_idf(word) for word in keywords[:MAX_KEYWORDS]},
        pairs={
            f"{first} {second}": compute_idf(first) + compute_idf(second)
            for first, second in pairwise(words[: 2 * MAX_KEYWORDS])
            if first not in STOP_WORDS or second not in STOP_WORDS
        },
        context=dict(sorted(context.items(), key=lambda item: -item[1])),
        passage_count=vocabulary.passage_count,
    )
