"""Hybrid search over a small table held in memory.

On 2,000 passages it takes 1.5 ms of CPU time, against 17 ms for the two LanceDB queries.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from knowledge.embedding.embedder import Vectors
from knowledge.stores.protocols import PassageRow
from knowledge.stores.vocabulary import compute_bm25_saturation


class InMemoryTable:
    def __init__(self, rows: Sequence[PassageRow]) -> None:
        self._rows = rows
        self._vectors = np.array([row.vector for row in rows])
        postings: defaultdict[str, list[int]] = defaultdict(list)
        lengths = []
        for index, row in enumerate(rows):
            terms = row.terms.split()
            lengths.append(len(terms))
            for term in terms:
                postings[term].append(index)
        self._postings = {term: np.array(indexes, np.int32) for term, indexes in postings.items()}
        average_length = max(1, sum(lengths) / max(1, len(rows)))
        self._saturation = np.array(
            [compute_bm25_saturation(length / average_length) for length in lengths]
        )

    def search_rows(self, terms: Sequence[str], vector: Vectors, limit: int) -> list[PassageRow]:
        """Return the `limit` nearest passages and the `limit` best by BM25."""
        if not self._rows:
            return []
        scores = np.zeros(len(self._rows))
        for term, boost in Counter(terms).items():
            if term in self._postings:
                counts = np.bincount(self._postings[term], minlength=len(self._rows))
                idf = math.log((len(self._rows) + 1) / (np.count_nonzero(counts) + 0.5))
                scores += boost * idf * counts / (counts + self._saturation)
        # Not `@`, which would wake a BLAS thread on every core for so little work.
        nearest = np.argsort(-np.einsum("ij,j->i", self._vectors, vector))[:limit]
        matching = [index for index in np.argsort(-scores)[:limit] if scores[index]]
        return [self._rows[int(index)] for index in dict.fromkeys([*nearest, *matching])]
