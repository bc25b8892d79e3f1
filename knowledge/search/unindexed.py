"""Searches passages that are in no index, such as an upload's, with the ranking of documents."""

import math
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np

from knowledge.embedding.embedder import Embedder
from knowledge.results import Passage, SearchResult, Turn
from knowledge.search.query import MAX_KEYWORDS, Query, build_query
from knowledge.search.ranking import TermScorer
from knowledge.search.retrieval import embed_query, rank_rows
from knowledge.search.stopwords import STOP_WORDS
from knowledge.search.structure import is_table
from knowledge.stores.embedding_text import build_embedding_text
from knowledge.stores.protocols import PassageRow
from knowledge.stores.vocabulary import Vocabulary, compute_bm25_saturation
from knowledge.text import build_term_lines, extract_terms, split_sentences, strip_accents

# Term extraction and embedding are done for each question, so both are bounded.
MAX_ANALYZED_PASSAGES = 400
MAX_EMBEDDED_PASSAGES = 48
# Terms that refer to a file as a whole, as in "what does the attached contract say about pets?".
_FILE_TERMS = frozenset(
    extract_terms(
        "file document attached attachment uploaded pdf sheet spreadsheet invoice contract "
        "according say mention show find give many long"
    )
)


def search_unindexed_passages(
    question: str,
    history: Sequence[Turn],
    passages: Sequence[Passage],
    embedder: Embedder,
    limit: int = MAX_EMBEDDED_PASSAGES,
) -> tuple[SearchResult, Query]:
    """Return the best `limit` of `passages` with their scores, and the query that ranked them."""
    no_vector = np.empty(0, np.float32)
    rows = [
        PassageRow(
            revision=each.source,
            position=index,
            name=each.source,
            title=each.title,
            location=each.location,
            url="",
            text=each.text,
            terms=build_term_lines(f"{each.title} {each.location}", each.text),
            vector=no_vector,
        )
        for index in preselect_passages(question, passages)
        for each in [passages[index]]
    ]
    vocabulary = Vocabulary()
    vocabulary.update_counts(rows)
    query = build_query(question, history, vocabulary, embedder)
    if not rows:
        return SearchResult(), query
    scorer, saturation = TermScorer(query.keywords, vocabulary), compute_bm25_saturation(1)
    rows.sort(key=lambda row: -scorer.compute_bm25(Counter(row.terms.split()), saturation))
    del rows[limit:]
    vectors = embedder.embed_texts([build_embedding_text(row) for row in rows])
    result = rank_rows(
        [row._replace(vector=vector) for row, vector in zip(rows, vectors, strict=True)],
        query,
        embed_query(query, embedder),
        vocabulary,
        lambda row, score, closeness: passages[row.position].model_copy(
            update={"score": score, "closeness": closeness}
        ),
    )
    return result, query


def compute_subject_coverage(question: str, passage: Passage) -> float:
    """Return the largest share of the question's terms that one sentence or row of `passage` has.

    The location and a table's header count for every sentence. Terms of the title are ignored.
    """
    terms = set(extract_terms(question[:2000])) - STOP_WORDS - _FILE_TERMS
    terms = terms - set(extract_terms(f"{passage.source} {passage.title}")) or terms
    header = passage.text.partition("\n")[0] if is_table(passage.text) else ""
    label_terms = extract_terms(f"{passage.location} {header}")
    counts = (
        len(terms.intersection([*label_terms, *extract_terms(sentence)]))
        for sentence in split_sentences(passage.text)
    )
    return max(counts, default=0) / max(1, len(terms))


def preselect_passages(question: str, passages: Sequence[Passage]) -> Sequence[int]:
    """Return the indexes of up to `MAX_ANALYZED_PASSAGES`, by a substring search for the terms."""
    if len(passages) <= MAX_ANALYZED_PASSAGES:
        return range(len(passages))
    terms = [
        term for term in dict.fromkeys(extract_terms(question[:2000])) if term not in STOP_WORDS
    ]
    # Stemming may change the last letter: "salary" becomes "salari".
    prefixes = [term.removesuffix("i") or term for term in terms[:MAX_KEYWORDS]]
    texts = [
        strip_accents(unicodedata.normalize("NFKC", f"{each.location} {each.text}").casefold())
        for each in passages
    ]
    scores = np.zeros(len(texts))
    for prefix in prefixes:
        is_match = np.array([prefix in text for text in texts])
        scores += is_match * math.log(len(texts) / max(1, int(is_match.sum())))
    return sorted(np.argsort(-scores, kind="stable")[:MAX_ANALYZED_PASSAGES].tolist())
