"""Estimates the probability that the top passages answer the question.

There is a lexical and a semantic logistic model. Their weights are rounded from a fit on the data
sets that docs/search.md credits.
"""

import math
import statistics
from collections.abc import Sequence

from knowledge.search.query import Query
from knowledge.search.ranking import Match
from knowledge.stores.vocabulary import Vocabulary

COMPARED_MATCH_COUNT = 10
SMALL_COLLECTION_PASSAGES = 30
LARGE_COLLECTION_PASSAGES = 1000
# The score of an unrelated passage: the baseline if there are too few matches to compare.
UNRELATED_SCORE = 0.4


def compute_confidence(
    matches: Sequence[Match], similarities: Sequence[float], query: Query, vocabulary: Vocabulary
) -> tuple[float, bool]:
    """Return the higher of the two estimates, and whether it is the semantic one."""
    if not matches or not (query.keywords or query.context):
        return 0.0, False
    lexical_logit, semantic_logit = (
        _compute_lexical_logit(matches, query, vocabulary),
        _compute_semantic_logit(similarities, vocabulary),
    )
    return 1 / (1 + math.exp(-max(lexical_logit, semantic_logit))), semantic_logit > lexical_logit


def _compute_semantic_logit(similarities: Sequence[float], vocabulary: Vocabulary) -> float:
    """Score how far the best similarity exceeds the median, for questions with few shared terms.

    The margin weighs more than the absolute similarity, because a model rates all texts as similar
    in a language that it does not know.
    """
    max_similarity = max(similarities)
    return (
        12.5 * (max_similarity - statistics.median(similarities))
        + 2.6 * max_similarity
        # Among many passages, a high margin occurs by chance.
        - 0.6 * math.log(max(1, vocabulary.passage_count / SMALL_COLLECTION_PASSAGES))
        - 3.3
    )


def _compute_lexical_logit(matches: Sequence[Match], query: Query, vocabulary: Vocabulary) -> float:
    best, top_matches = matches[0], matches[:3]
    baseline_score = (
        matches[COMPARED_MATCH_COUNT - 1].score
        if len(matches) >= COMPARED_MATCH_COUNT
        else UNRELATED_SCORE
    )
    max_missing_idf = min(
        max(
            (idf for term, idf in query.keywords.items() if term not in each.document.terms),
            default=0,
        )
        for each in top_matches
    )
    margin = 4.8 * (best.score - baseline_score) + 5.0 * best.context_score
    if query.keywords and query.context:
        # The history alone can cause the margin after the requester has changed the subject.
        matched_idf = sum(
            idf for term, idf in query.keywords.items() if term in best.document.terms
        )
        margin *= min(1, 2 * matched_idf / sum(query.keywords.values()))
    return (
        5.7 * max(each.semantic_score for each in matches[:COMPARED_MATCH_COUNT])
        + 4.5 * max(each.bigram_score for each in top_matches)
        + margin
        - 1.6 * max_missing_idf / vocabulary.max_idf
        # Among few passages, a match is less likely to be chance.
        + 0.2 * math.log(max(1, LARGE_COLLECTION_PASSAGES / max(1, vocabulary.passage_count)))
        - 5.0
    )
