"""Ranks a store's candidates, identically for both stores.

The weights are rounded from a fit on the public question sets that docs/search.md credits.
"""

import math
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from knowledge.embedding.embedder import Vectors
from knowledge.search.query import Query
from knowledge.stores.protocols import PassageRow
from knowledge.stores.vocabulary import Vocabulary, compute_bm25_saturation


@dataclass
class DocumentFeatures:
    """Features aggregated over all candidates from one document."""

    terms: set[str] = field(default_factory=set)
    keyword_score: float = 0.0
    history_similarity: float = -1.0


@dataclass
class Match:
    """The features of one candidate. Each score is between about 0 and 1."""

    row: PassageRow
    document: DocumentFeatures
    semantic_score: float
    keyword_score: float
    context_score: float
    sentence_score: float
    """The weighted fraction of the keywords that its best sentence contains."""
    bigram_score: float
    score: float = 0.0


class TermScorer:
    """Scores text against normalized term weights.

    The divisor is slightly more than the sum of the weights, so that matching one vague term
    scores less than matching all of a precise question.
    """

    def __init__(self, weights: Mapping[str, float], vocabulary: Vocabulary) -> None:
        known_weights = {
            term: weight
            for term, weight in weights.items()
            if vocabulary.document_frequencies[term]
        }
        total_weight = sum(known_weights.values()) + 0.7 * vocabulary.max_idf
        self._normalized_weights = {term: weight / total_weight for term, weight in weights.items()}
        self._terms = set(weights)

    def compute_coverage(self, terms: Collection[str]) -> float:
        return sum([self._normalized_weights[term] for term in self._terms.intersection(terms)])

    def compute_bm25(self, counts: Mapping[str, int], saturation: float) -> float:
        return sum(
            [
                self._normalized_weights[term] * counts[term] / (counts[term] + saturation)
                for term in self._terms.intersection(counts)
            ]
        )


def rank_candidates(
    rows: Sequence[PassageRow],
    query: Query,
    question_vector: Vectors,
    history_vector: Vectors,
    vocabulary: Vocabulary,
) -> list[Match]:
    """Return a `Match` for each of `rows`, sorted by descending score."""
    keywords, context = (
        TermScorer(query.keywords, vocabulary),
        TermScorer(query.context, vocabulary),
    )
    total_bigram_weight = sum(query.pairs.values()) + 1.4 * vocabulary.max_idf
    pairs = [(f" {pair} ", weight / total_bigram_weight) for pair, weight in query.pairs.items()]
    average_length = (
        vocabulary.total_term_count / vocabulary.passage_count
        if vocabulary.total_term_count > 0
        else 80
    )
    documents: dict[str, DocumentFeatures] = {}
    matches = []
    for row in rows:
        words = row.terms.split()
        counts, padded_terms = Counter(words), f" {' '.join(words)} "
        saturation = compute_bm25_saturation(len(words) / average_length)
        document = documents.setdefault(row.revision, DocumentFeatures())
        sentences = row.terms.split("\n")[1:]
        match = Match(
            row=row,
            document=document,
            semantic_score=float(row.vector @ question_vector),
            keyword_score=keywords.compute_bm25(counts, saturation),
            context_score=context.compute_bm25(counts, saturation),
            sentence_score=max(
                (keywords.compute_coverage(line.split()) for line in sentences), default=0
            ),
            bigram_score=sum([weight for pair, weight in pairs if pair in padded_terms]),
        )
        document.terms.update(counts)
        document.keyword_score = max(document.keyword_score, match.keyword_score)
        document.history_similarity = max(
            document.history_similarity, float(row.vector @ history_vector)
        )
        matches.append(match)
    document_scores = {
        revision: 0.9 * each.keyword_score
        + 0.7 * context.compute_coverage(each.terms)
        + 0.4 * each.history_similarity
        for revision, each in documents.items()
    }
    for match in matches:
        match.score = _compute_passage_score(match) + document_scores[match.row.revision]
    return _diversify_matches(matches)


def _compute_passage_score(match: Match) -> float:
    return (
        0.8 * match.semantic_score
        + 0.7 * match.keyword_score
        + 0.6 * match.sentence_score
        + 0.45 * match.bigram_score
        + 0.3 * match.context_score
        # Earlier passages of a document are more often the answer.
        + 0.15 / math.sqrt(1 + match.row.position)
    )


def _diversify_matches(matches: list[Match]) -> list[Match]:
    """Penalize each further passage of the same document, and sort by descending score."""
    counts_by_revision: Counter[str] = Counter()
    for match in sorted(matches, key=_get_sort_key):
        match.score -= 0.1 * math.log1p(counts_by_revision[match.row.revision])
        counts_by_revision[match.row.revision] += 1
    return sorted(matches, key=_get_sort_key)


def _get_sort_key(match: Match) -> tuple[float, str, int]:
    return -match.score, match.row.name, match.row.position
