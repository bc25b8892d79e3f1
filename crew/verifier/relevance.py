"""Scores the relevance of an answer to the question."""

import re
from collections.abc import Sequence

from crew.moderation.weights import EmbedFunction
from crew.verifier.alignment import Alignment, get_index_keys, get_lookup_keys
from crew.verifier.question_context import QuestionContext
from crew.verifier.terms import Lexicon

MIN_RELEVANCE = 0.42
_SUFFICIENT_TERM_OVERLAP = 0.6
_OVERLAP_WEIGHT = 0.5
_SCORE_OFFSET = 0.15
"""Puts relevance on the scale of confidence."""
_SUFFICIENT_RELEVANCE = 0.75
_MAX_RELEVANCE_WITHOUT_NUMBER = 0.55
_NUMERIC_QUESTION = re.compile(r"\b(?:how (?:much|many|long)|what time|phone number)\b", re.I)
_MAX_TEXT_CHARACTERS = 400


def compute_relevance(
    asked: QuestionContext, alignments: Sequence[Alignment], lexicon: Lexicon, embed: EmbedFunction
) -> float:
    """Return 0 to 1, from term overlap or, if that is low, embedding similarity."""
    answered = {
        key
        for alignment in alignments
        for sentence in (
            alignment.claim,
            *alignment.support[:1],
            *(source.heading for source in alignment.sources),
        )
        for term in sentence.terms
        for key in get_index_keys(term)
    }
    question, context = (
        [term for one in sentences for term in one.terms if term.key not in lexicon.courtesy]
        for sentences in ([asked.question], asked.question_and_history)
    )
    shared, shared_context = (
        sum(bool(get_lookup_keys(term) & answered) for term in terms) / max(1, len(terms))
        for terms in (question, context)
    )
    if any(one.evidence.kind == "upload" for each in alignments for one in each.sources):
        return 1.0  # "What do you make of this?" is about whatever was attached.
    ceiling = (
        _MAX_RELEVANCE_WITHOUT_NUMBER
        if _is_number_missing(asked.question.text, alignments, lexicon)
        else 1.0
    )
    if not context or (shared >= _SUFFICIENT_TERM_OVERLAP and len(question) > 1):
        return ceiling
    claims = " ".join(alignment.claim.text for alignment in alignments)
    passage = " ".join(one.evidence.text for one in alignments[0].sources)
    titles = dict.fromkeys(one.evidence.title for each in alignments for one in each.sources)
    answer = f"{' '.join(titles)}: {claims[: _MAX_TEXT_CHARACTERS // 2]} {passage}"
    [vector] = embed([answer[:_MAX_TEXT_CHARACTERS]])
    best = 0.0
    conversation = " ".join(one.text for one in asked.question_and_history)
    for text in dict.fromkeys([asked.question.text, conversation]):
        similarity = float(embed([text[:_MAX_TEXT_CHARACTERS]])[0] @ vector)
        best = max(best, similarity + max(shared, shared_context) * _OVERLAP_WEIGHT + _SCORE_OFFSET)
        if best >= _SUFFICIENT_RELEVANCE:
            break
    return min(ceiling, best)


def _is_number_missing(question: str, alignments: Sequence[Alignment], lexicon: Lexicon) -> bool:
    """Whether a quantity was requested and the answer has no figure, "free" or "no limit"."""
    claims = [alignment.claim for alignment in alignments]
    return bool(_NUMERIC_QUESTION.search(question)) and not any(
        claim.negated_clauses
        or any(term.value or term.key in lexicon.negative for term in claim.terms)
        for claim in claims
    )
