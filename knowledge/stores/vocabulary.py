"""Document frequencies of terms, for IDF weights and spelling correction."""

import json
import math
from collections import Counter
from collections.abc import Iterable

from knowledge.errors import DamagedIndexError
from knowledge.stores.index_state import hash_collection_name
from knowledge.stores.protocols import PassageRow, Store

# Above this count the rarest terms are dropped, which only affects spelling correction.
MAX_TERMS = 300_000


def compute_bm25_saturation(relative_length: float) -> float:
    """Return the term frequency that gets half the BM25 weight (k1 = 1.2, b = 0.75)."""
    return 1.2 * (0.25 + 0.75 * relative_length)


class Vocabulary:
    def __init__(self) -> None:
        self.passage_count = 0
        self.total_term_count = 0
        self.document_frequencies: Counter[str] = Counter()

    @classmethod
    def from_store(cls, store: Store, collection: str) -> Vocabulary:
        vocabulary = cls()
        if serialized := store.read_metadata(f"{hash_collection_name(collection)}-vocabulary"):
            try:
                vocabulary.passage_count, vocabulary.total_term_count, counts = json.loads(
                    serialized
                )
            except ValueError as error:
                raise DamagedIndexError("its vocabulary is corrupt") from error
            vocabulary.document_frequencies.update(counts)
        return vocabulary

    def write_to_store(self, store: Store, collection: str) -> None:
        serialized = json.dumps(
            [self.passage_count, self.total_term_count, +self.document_frequencies],
            ensure_ascii=False,
        )
        store.write_metadata(f"{hash_collection_name(collection)}-vocabulary", serialized)

    def update_counts(self, rows: Iterable[PassageRow], sign: int = 1) -> None:
        """Add the terms of `rows` to the counts, or subtract them if `sign` is -1."""
        for row in rows:
            terms = row.terms.split()
            self.passage_count += sign
            self.total_term_count += sign * len(terms)
            self.document_frequencies.update(dict.fromkeys(terms, sign))
        if len(self.document_frequencies) > MAX_TERMS:
            self.document_frequencies = Counter(
                dict(self.document_frequencies.most_common(MAX_TERMS * 3 // 4))
            )

    def compute_idf(self, term: str) -> float:
        """BM25's inverse document frequency."""
        count = min(self.document_frequencies[term], self.passage_count)
        return math.log(1 + (self.passage_count - count + 0.5) / (count + 0.5))

    @property
    def max_idf(self) -> float:
        """The IDF of a term that no passage contains."""
        return self.compute_idf("")
