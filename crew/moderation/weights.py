"""Fixed weights over a text's embedding and its hashed n-gram features.

The n-grams recognise a misspelt medicine, and are cheap enough to select which sentences of a long
message to embed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from pathlib import Path
from typing import Self
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from crew.moderation.phrases import normalize_text

Vectors = NDArray[np.float32]
EmbedFunction = Callable[[Sequence[str]], Vectors]

MODERATION_EMBEDDING_MODEL = "Xenova/all-MiniLM-L6-v2"
WEIGHTS_FILE = Path(__file__).with_name("weights.npz")
HEADS = ("urgent", "manipulation", "clinical")
HASH_BUCKET_COUNT = 1 << 16
_NGRAM_CHARACTERS = 4


def hash_ngram_features(text: str) -> NDArray[np.intp]:
    """The buckets of a text's words, pairs of words, and groups of four letters."""
    words = [word for word in normalize_text(text).split() if word != "."]
    groups = {f"{one} {two}" for one, two in pairwise(words)}
    for word in set(words):
        marked = f"<{word}>"
        groups.add(marked)
        groups.update(
            marked[start : start + _NGRAM_CHARACTERS]
            for start in range(len(marked) - _NGRAM_CHARACTERS + 1)
        )
    return np.fromiter({crc32(group.encode()) % HASH_BUCKET_COUNT for group in groups}, np.intp)


@dataclass(frozen=True)
class ClassifierWeights:
    """A linear model plus a network with one hidden layer. The last axis indexes `HEADS`.

    The hidden layer lets a request change the meaning of the symptom that is mentioned with it.
    """

    meaning: Vectors
    spelling: Vectors
    hidden: Vectors
    hidden_bias: Vectors
    output: Vectors
    bias: Vectors
    screen: Vectors
    """Weights over spelling alone, then their bias, for anything that is not routine."""

    @classmethod
    def from_bundled_file(cls) -> Self:
        with np.load(WEIGHTS_FILE) as stored:
            if stored["model"] != MODERATION_EMBEDDING_MODEL:
                raise ValueError(
                    f"The gate's weights were not fitted on {MODERATION_EMBEDDING_MODEL}."
                )
            return cls(*(stored[field.name].astype(np.float32) for field in fields(cls)))

    def compute_scores(self, texts: Sequence[str], vectors: Vectors) -> Vectors:
        """A row for each text and a column for each of `HEADS`. Above zero is a finding."""
        spelt = np.array([_sum_feature_weights(self.spelling, text) for text in texts])
        activations = np.maximum(np.tensordot(vectors, self.hidden, 1) + self.hidden_bias, 0)
        scores: Vectors = (activations * self.output).sum(axis=1) + vectors @ self.meaning
        return scores + spelt + self.bias

    def compute_risk_score(self, text: str) -> float:
        return float(_sum_feature_weights(self.screen, text) + self.screen[HASH_BUCKET_COUNT])


def _sum_feature_weights(weights: Vectors, text: str) -> Vectors:
    buckets = hash_ngram_features(text)
    total: Vectors = weights[buckets].sum(axis=0) / max(1, len(buckets)) ** 0.5
    return total
