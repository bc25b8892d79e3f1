"""Extracts from a passage the answering sentences, with whole lists, code blocks and table rows."""

from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

from knowledge.embedding.embedder import Embedder
from knowledge.results import Passage, Quotation
from knowledge.search.query import Query
from knowledge.search.quoting import Selection
from knowledge.search.structure import classify_lines, find_structure_ranges, is_table
from knowledge.text import extract_terms, split_sentences

MAX_PROSE_CHARACTERS = 320
MAX_STRUCTURE_CHARACTERS = 3000
# A section with code is quoted whole up to this length: its examples depend on each other.
MAX_SECTION_CHARACTERS = 1200
MAX_WHOLE_TABLE_ROWS = 6
MAX_SENTENCES_COMPARED = 16
ELLIPSIS = "…"


def extract_excerpts(
    selection: Selection,
    list_document_passages: Callable[[Passage], Sequence[Passage]],
    query: Query,
    embedder: Embedder,
) -> tuple[Quotation, ...]:
    """Return a quotation for each passage of `selection`, except repetitions."""
    quotations: list[Quotation] = []
    for passage in selection.passages:
        if sum(len(each.text) for each in quotations) > MAX_SECTION_CHARACTERS:
            break
        quotation = _extract_quotation(passage, list_document_passages(passage), query, embedder)
        if not any(quotation.text in each.text for each in quotations):
            quotations = [each for each in quotations if each.text not in quotation.text]
            quotations.append(quotation.model_copy(update={"confidence": selection.confidence}))
    return tuple(quotations)


def _extract_quotation(
    passage: Passage, document: Sequence[Passage], query: Query, embedder: Embedder
) -> Quotation:
    """`document` has the passages of `passage.source`, in order."""
    query = _remove_label_terms(passage, query)
    if is_table(passage.text):
        return Quotation(text=_select_table_rows(passage.text, query), passage=passage)
    preceding_lines, following_lines = _get_adjacent_lines(passage, document)
    own_lines = passage.text.split("\n")
    lines = [*preceding_lines, *own_lines, *following_lines]
    sentences = split_sentences(passage.text)
    best_index = _find_best_sentence_index(sentences, query, embedder)
    line_index = len(preceding_lines) + "".join(sentences[:best_index]).count("\n")
    selected = _select_structure(lines, line_index)
    if selected is None:
        return Quotation(text=_select_sentences(sentences, best_index), passage=passage)
    kept = _limit_range(lines, selected, line_index)
    quoted_lines = [
        *([ELLIPSIS] if kept.start > selected.start else []),
        *lines[kept.start : kept.stop],
        *([ELLIPSIS] if kept.stop < selected.stop else []),
    ]
    # The cited passage must contain what is quoted from it.
    start = min(kept.start, len(preceding_lines))
    stop = max(kept.stop, len(preceding_lines) + len(own_lines))
    return Quotation(
        text="\n".join(quoted_lines).strip("\n"),
        passage=passage.model_copy(update={"text": "\n".join(lines[start:stop])}),
    )


def _get_adjacent_lines(
    passage: Passage, document: Sequence[Passage]
) -> tuple[list[str], list[str]]:
    """Return the lines of the section of `passage` that precede it, and those that follow it."""
    index = next((index for index, each in enumerate(document) if each.id == passage.id), None)
    if index is None:  # The document was reindexed after the search.
        return [], []

    def is_same_section(other: Passage) -> bool:
        return other.location == passage.location and not is_table(other.text)

    def split_lines(passages: Sequence[Passage]) -> list[str]:
        return [line for each in passages for line in each.text.split("\n")]

    preceding = list(takewhile(is_same_section, document[:index][::-1][:8]))
    following = list(takewhile(is_same_section, document[index + 1 :][:8]))
    return split_lines(preceding[::-1]), split_lines(following)


def _select_structure(lines: Sequence[str], line_index: int) -> range | None:
    """Return the lists and code blocks that contain `line_index` or directly follow it."""
    if sum(map(len, lines)) <= MAX_SECTION_CHARACTERS and "code" in classify_lines(lines):
        return range(len(lines))
    start, stop = line_index, line_index + 1
    is_found = False
    for structure in find_structure_ranges(lines):
        # "For example:" on a line of its own continues the paragraph before it.
        is_continuation = structure.start == stop and lines[stop].endswith(":") and not is_found
        if line_index in structure or is_continuation:
            start, stop, is_found = min(start, structure.start), structure.stop, True
    return range(start, stop) if is_found else None


def _limit_range(lines: Sequence[str], selected: range, line_index: int) -> range:
    """Drop the lines furthest from `line_index` until `MAX_STRUCTURE_CHARACTERS` remain."""
    start, stop = selected.start, selected.stop
    length = sum(map(len, lines[start:stop]))
    while length > MAX_STRUCTURE_CHARACTERS and stop - start > 1:
        if line_index - start > stop - 1 - line_index:
            length, start = length - len(lines[start]), start + 1
        else:
            length, stop = length - len(lines[stop - 1]), stop - 1
    return range(start, stop)


def _select_table_rows(text: str, query: Query) -> str:
    """Return the header and the rows that match best. A short table is returned whole."""
    header, *rows = text.split("\n")
    if len(rows) <= MAX_WHOLE_TABLE_ROWS:
        return text
    coverages = [_compute_term_coverage(row, query.keywords) for row in rows]
    threshold = 0.75 * max(coverages)
    matching = (row for row, coverage in zip(rows, coverages, strict=True) if coverage >= threshold)
    return "\n".join([header, *matching])


def _select_sentences(sentences: list[str], best_index: int) -> str:
    start = end = best_index
    # What follows often completes the answer, and what precedes names its subject.
    for before, after in ((0, 1), (1, 0), (0, 1)):
        extended = "".join(sentences[start - before : end + after + 1]).strip()
        if (
            start >= before
            and end + after < len(sentences)
            and end - start < 2
            and len(extended) <= MAX_PROSE_CHARACTERS
            # It must not include part of another paragraph's list or code block.
            and set(classify_lines(extended.split("\n"))) == {"prose"}
            and not extended.endswith(":")
        ):
            start, end = start - before, end + after
    return "".join(sentences[start : end + 1]).strip()


def _remove_label_terms(passage: Passage, query: Query) -> Query:
    """Remove the terms of the passage's title and location, which apply to all its sentences."""
    label_terms = set(extract_terms(f"{passage.title} {passage.location}"))
    rest = {term: idf for term, idf in query.keywords.items() if term not in label_terms}
    context = {term: weight for term, weight in query.context.items() if term not in label_terms}
    return query._replace(keywords=rest or query.keywords, context=context)


def _find_best_sentence_index(sentences: list[str], query: Query, embedder: Embedder) -> int:
    """Return the index with the best term coverage, or else with the most similar embedding."""
    coverages = [
        _compute_term_coverage(sentence, query.keywords)
        + 0.2 * _compute_term_coverage(sentence, query.context)
        for sentence in sentences
    ]
    if max(coverages) > 0 or len(sentences) == 1:
        return coverages.index(max(coverages))
    vectors = embedder.embed_texts([query.text, *sentences[:MAX_SENTENCES_COMPARED]])
    return int((vectors[1:] @ vectors[0]).argmax())


def _compute_term_coverage(text: str, weights: Mapping[str, float]) -> float:
    terms = set(extract_terms(text))
    return sum(weights[term] for term in weights if term in terms) / (sum(weights.values()) or 1)
