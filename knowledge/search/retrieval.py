"""Retrieves the top passages for a question from the collections that the requester may read."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from knowledge.embedding.embedder import Embedder, Vectors
from knowledge.results import Passage, SearchResult, Turn
from knowledge.search.confidence import compute_confidence
from knowledge.search.query import Query, build_query
from knowledge.search.ranking import rank_candidates
from knowledge.search.snapshots import Snapshot, SnapshotReader, build_passage
from knowledge.stores.protocols import PassageRow
from knowledge.stores.vocabulary import Vocabulary

MIN_CANDIDATES = 60
MAX_CANDIDATES = 1000
MIN_RESULT_CHARACTERS = 4000
HISTORY_WEIGHT = 0.6


class QueryVectors(NamedTuple):
    question: Vectors
    history: Vectors
    blended: Vectors


def embed_query(query: Query, embedder: Embedder) -> QueryVectors:
    [question] = embedder.embed_texts([query.text])
    history = (
        embedder.embed_texts([query.history_text])[0]
        if query.history_text
        else np.zeros_like(question)
    )
    return QueryVectors(question, history, question + np.float32(HISTORY_WEIGHT) * history)


def rank_rows(
    rows: Sequence[PassageRow],
    query: Query,
    vectors: QueryVectors,
    vocabulary: Vocabulary,
    convert_row: Callable[[PassageRow, float, float], Passage],
) -> SearchResult:
    """Rank all `rows`. `convert_row` takes a row, its score and its closeness."""
    matches = rank_candidates(rows, query, vectors.question, vectors.history, vocabulary)
    intent_vector = (
        vectors.blended / np.linalg.norm(vectors.blended)
        if query.is_follow_up
        else vectors.question
    )
    similarities = [float(match.row.vector @ intent_vector) for match in matches]
    confidence, by_meaning = compute_confidence(matches, similarities, query, vocabulary)
    passages = tuple(
        convert_row(match.row, match.score, similarity)
        for match, similarity in zip(matches, similarities, strict=True)
    )
    return SearchResult(passages=passages, confidence=confidence, by_meaning=by_meaning)


def retrieve_passages(
    question: str,
    history: Sequence[Turn],
    collections: Sequence[str],
    snapshots: SnapshotReader,
    get_embedder: Callable[[str], Embedder],
    passage_count: int,
) -> SearchResult:
    def search_collection(collection: str, snapshot: Snapshot) -> list[SearchResult]:
        embedder, vocabulary = get_embedder(snapshot.state.active.model), snapshot.vocabulary
        query = build_query(question, history, vocabulary, embedder)
        vectors = embed_query(query, embedder)
        for limit in (max(MIN_CANDIDATES, 2 * passage_count), MAX_CANDIDATES):
            candidates = snapshot.index.search_rows(
                query.build_store_terms(), vectors.blended, limit
            )
            rows = snapshot.select_served_rows(candidates)
            # Retry with the higher limit if the passages were very short or mostly not served.
            if (
                len(candidates) < limit // 2
                or sum(len(row.text) for row in rows) >= MIN_RESULT_CHARACTERS
            ):
                break
        if not snapshot.state.unsettled and len(candidates) < min(
            limit // 4, vocabulary.passage_count
        ):
            snapshot.is_suspect = True
        result = rank_rows(
            rows,
            query,
            vectors,
            vocabulary,
            lambda row, score, closeness: build_passage(row, collection, score, closeness),
        )
        top_passages = _select_top_passages(result.passages, passage_count)
        return [result.model_copy(update={"passages": top_passages})]

    results = [
        result
        for collection in dict.fromkeys(collections)
        for result in snapshots.read_collection(collection, partial(search_collection, collection))
    ]
    merged = sorted((p for each in results for p in each.passages), key=lambda p: -p.score)
    most_confident = max(results, key=lambda each: each.confidence, default=SearchResult())
    return most_confident.model_copy(
        update={"passages": _select_top_passages(merged, passage_count)}
    )


def _select_top_passages(passages: Sequence[Passage], passage_count: int) -> tuple[Passage, ...]:
    """Select `passage_count` distinct passages, and more up to `MIN_RESULT_CHARACTERS`."""
    selected: dict[tuple[str, str, str], Passage] = {}
    character_count = 0
    for passage in passages:
        if len(selected) >= passage_count and character_count >= MIN_RESULT_CHARACTERS:
            break
        if selected.setdefault((passage.title, passage.location, passage.text), passage) is passage:
            character_count += len(passage.text)
    return tuple(selected.values())
