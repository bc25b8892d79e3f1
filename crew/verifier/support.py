"""Scores a sentence's support with a small fitted model over word overlap and word vectors.

`benchmarks/verifier_fit.py` writes both files of weights.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from crew.moderation.weights import Vectors
from crew.verifier.alignment import Alignment, extract_bigrams, get_lookup_keys
from crew.verifier.question_context import QuestionContext
from crew.verifier.terms import Lexicon, Term

WORD_VECTORS_FILE = Path(__file__).with_name("word_vectors.npz")
WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
_FRAMING_WEIGHT = 0.3
_PARAPHRASE_SHARE, _MAX_PARAPHRASE_WEIGHT = 0.35, np.log1p(0.9)
_PRESENT_SHARE, _DOUBTFUL_SHARE, _UNSUPPORTED_SHARE = 0.15, 0.5, 0.8
_DISTANT_WORD_DISTANCE = 0.45
_SOURCE_MENTION = re.compile(r"\b(?:passage|document|source|according to|based on)", re.IGNORECASE)
_MIN_ENGLISH_SHARE = 0.75


class WordVectors:
    """Static vectors of English stems. A stem's weight grows with its specificity, up to 1."""

    def __init__(self) -> None:
        with np.load(WORD_VECTORS_FILE) as stored:
            self._rows = {
                stem: row for row, stem in enumerate(stored["stems"].item().decode().split())
            }
            self._vectors, self._weights = stored["vectors"], stored["weights"]

    def get_vectors(self, terms: Sequence[Term]) -> Vectors:
        """Return a unit vector for each term. Row 0 is the zero vector of an unknown stem."""
        vectors = self._vectors[[self._rows.get(term.key, 0) for term in terms]].astype(np.float32)
        return normalize_rows(vectors)

    def is_english(self, terms: Sequence[Term]) -> bool:
        """Whether most of the words that are not names or values have a vector."""
        keys = [term.key for term in terms if not (term.value or term.is_name)]
        return sum(key in self._rows for key in keys) >= _MIN_ENGLISH_SHARE * len(keys)

    def get_weights(self, terms: Sequence[Term]) -> Vectors:
        weights: Vectors = self._weights[[self._rows.get(term.key, 0) for term in terms]]
        return weights.astype(np.float32)


def normalize_rows(vectors: Vectors) -> Vectors:
    normalized: Vectors = vectors / (np.linalg.norm(vectors, axis=-1, keepdims=True) + 1e-9)
    return normalized


def extract_features(
    alignment: Alignment,
    asked: QuestionContext,
    lexicon: Lexicon,
    word_vectors: WordVectors,
    *,
    is_list_item: bool,
) -> list[float]:
    """Measure what the evidence lacks. `SupportModel` also reads indexes 0 and 2 directly."""
    terms = alignment.claim.terms
    weights = word_vectors.get_weights(terms)
    weights[[term.key in lexicon.courtesy for term in terms]] *= _FRAMING_WEIGHT
    weights[[term.text in ("a", "an") for term in terms]] = 0  # The value 1 in "$3 an hour".
    total_weight = weights.sum() + 0.5
    vectors = word_vectors.get_vectors(terms)
    is_asked = np.array([bool(get_lookup_keys(term) & asked.keys) for term in terms], bool)
    is_absent = np.array([not occurrences for occurrences in alignment.positions], bool)
    is_new = is_absent & ~is_asked

    def compute_distances(evidence_terms: Sequence[Term]) -> Vectors:
        similarities = vectors @ word_vectors.get_vectors(evidence_terms).T
        distances: Vectors = (1 - similarities.max(axis=1, initial=0)) * weights
        return distances

    def compute_local_distance(sentence_count: int) -> float:
        sentences = alignment.support[:sentence_count]
        matched = {index for one in sentences for index in alignment.get_matches(one)}
        distances = compute_distances([term for one in sentences for term in one.terms])
        distances[list(matched)] = 0
        return float((distances * np.where(is_asked, 0.5, 1)).sum() / total_weight)

    evidence_terms = {
        term.key: term for one in alignment.sources for each in one.sentences for term in each.terms
    }
    distances = compute_distances(list(evidence_terms.values())) * is_new
    longest_run = run = 0.0
    for weight, is_term_new in zip(weights, is_new, strict=True):
        run = run + weight if is_term_new else 0.0
        longest_run = max(longest_run, run)
    bigrams = extract_bigrams(alignment.claim)
    new_bigrams = sum(all(one not in each.bigrams for each in alignment.sources) for one in bigrams)
    return [
        (weights * is_absent).sum() / total_weight,
        (weights * is_new).sum() / total_weight,
        np.log1p((weights * is_new).sum()),
        np.log1p(distances.sum()),
        distances.max(initial=0),
        np.log1p(longest_run),
        compute_local_distance(1),
        compute_local_distance(2),
        new_bigrams / (len(bigrams) + 1),
        np.log1p(new_bigrams),
        np.log1p(sum(term.is_name for term in np.array(terms, object)[is_new])),
        np.log1p((distances > _DISTANT_WORD_DISTANCE).sum()),
        np.log1p(len(alignment.claim.text)),
        float(weights.sum()) / (len(terms) + 1),
        is_list_item,
        bool(_SOURCE_MENTION.search(alignment.claim.text)),
    ]


def add_context_features(rows: Sequence[list[float]]) -> Vectors:
    """Append each sentence's neighbours' features: invented sentences tend to be adjacent."""
    features = np.array(rows, np.float32)
    padded = np.pad(features, ((1, 1), (0, 0)), mode="edge")
    mean = np.broadcast_to(features.mean(axis=0), features.shape)
    return np.hstack([features, (padded[:-2] + padded[2:]) / 2, mean])


@dataclass(frozen=True)
class SupportModel:
    """A logistic regression. Its score is the log-odds that a sentence is unsupported."""

    coefficients: Vectors
    doubtful_threshold: float
    unsupported_threshold: float

    @classmethod
    def from_bundled_file(cls) -> Self:
        with np.load(WEIGHTS_FILE) as stored:
            return cls(stored["coefficients"], *stored["thresholds"].tolist())

    def compute_scores(self, features: Sequence[list[float]]) -> list[float]:
        """Score the sentences of one draft, whose features are the rows of `features`."""
        if not features:
            return []
        scores = add_context_features(features) @ self.coefficients
        # Bound each score by the sentence's own overlap, whatever its neighbours' features are.
        absent_shares = np.array([row[0] for row in features])
        has_few_new_words = np.array([row[2] for row in features]) <= _MAX_PARAPHRASE_WEIGHT
        is_paraphrase = has_few_new_words & (absent_shares < _PARAPHRASE_SHARE)
        for is_bounded, limit, bound in (
            (is_paraphrase, np.minimum, self.doubtful_threshold - 0.01),
            (absent_shares > _DOUBTFUL_SHARE, np.maximum, self.doubtful_threshold),
            (absent_shares > _UNSUPPORTED_SHARE, np.maximum, self.unsupported_threshold),
            (absent_shares < _PRESENT_SHARE, np.minimum, self.unsupported_threshold - 0.01),
        ):
            scores[is_bounded] = limit(scores[is_bounded], bound + 0.001)
        return list(scores)
