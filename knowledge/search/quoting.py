"""Decides whether a search result answers the question, and which passages to quote.

The weights are rounded from a fit on the data sets that docs/search.md credits.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from knowledge.embedding.reranker import Reranker
from knowledge.results import Passage, SearchResult
from knowledge.search.confidence import SMALL_COLLECTION_PASSAGES
from knowledge.search.query import Query

MAX_RERANKED_PASSAGES = 8
MAX_QUOTATIONS = 3
# A passage that scores this much below the best one is considered unrelated.
MAX_SCORE_GAP = 0.45
# The search's confidence is too low where stemming and stop words are incomplete.
OTHER_LANGUAGE_LOGIT_OFFSET = 0.5
# In English text, most words are single tokens of the reranker.
MIN_KNOWN_PASSAGE_WORDS = 0.65
MIN_KNOWN_QUESTION_WORDS = 0.5


class Selection(NamedTuple):
    passages: list[Passage]
    """Best first."""
    confidence: float
    """The estimated probability that they answer the question."""


def select_quoted_passages(
    query: Query, result: SearchResult, reranker: Reranker | None
) -> Selection:
    """Use `reranker` if the question and passages are English, else only the search's scores."""
    passages = [each for each in result.passages[:MAX_RERANKED_PASSAGES] if each.text.strip()]
    if not passages or not result.confidence:
        return Selection([], 0.0)
    # If the match is semantic, a shared term is mostly coincidental.
    scores = [p.score / 2 + 2 * p.closeness if result.by_meaning else p.score for p in passages]
    logit = _convert_to_logit(result.confidence)
    texts = ["\n".join(filter(None, (p.title, p.location, p.text))) for p in passages]
    if reranker and _is_english(query.text, texts, reranker):
        reranker_logits = reranker.score_texts(query.text, texts)
        # The reranker does not see the history, which the search's scores include.
        weight = 0.03 if query.history_text else 0.05
        scores = [
            score + weight * each for score, each in zip(scores, reranker_logits, strict=True)
        ]
        closeness = max(passage.closeness for passage in passages)
        logit = _combine_logits(logit, max(reranker_logits), closeness, query.passage_count)
    elif reranker:
        logit += OTHER_LANGUAGE_LOGIT_OFFSET
    ranked = sorted(zip(scores, passages, strict=True), key=lambda pair: -pair[0])[:MAX_QUOTATIONS]
    return Selection(
        [passage for score, passage in ranked if score >= max(scores) - MAX_SCORE_GAP],
        1 / (1 + math.exp(-logit)),
    )


def _is_english(question: str, texts: Sequence[str], reranker: Reranker) -> bool:
    return (
        reranker.compute_known_word_share(" ".join(texts)) >= MIN_KNOWN_PASSAGE_WORDS
        and reranker.compute_known_word_share(question) >= MIN_KNOWN_QUESTION_WORDS
    )


def _convert_to_logit(probability: float) -> float:
    bounded = min(max(probability, 0.0025), 0.9975)
    return math.log(bounded / (1 - bounded))


def _combine_logits(
    search_logit: float, reranker_logit: float, closeness: float, passage_count: int
) -> float:
    """Interpolate between a fit for up to 30 passages and one for 240 or more."""
    size = min(1, math.log(max(1, passage_count / SMALL_COLLECTION_PASSAGES), 8))
    # A small collection seldom has the question's words. The reranker rates a paraphrase as low
    # as an unrelated text, so only its higher scores are evidence there.
    small_logit = 0.4 * min(max(reranker_logit, -5), 4) + 9.6 * closeness - 0.85
    large_logit = 0.14 * min(reranker_logit, 4) + 0.15
    return 0.61 * search_logit + (1 - size) * small_logit + size * large_logit
