"""Scores one outcome against its labels, in code."""

import unicodedata
from collections.abc import Iterable, Sequence

from bot.evaluation.questions import LabeledQuestion
from bot.evaluation.report import Measure
from crew.outcomes import Answer, Outcome, Proposal
from knowledge.results import Passage

# A long span may continue in the next passage, so only its prefix is matched.
_SPAN_PREFIX_CHARACTERS = 40


def score_outcome(
    question: LabeledQuestion, outcome: Outcome | None, passages: Sequence[Passage]
) -> dict[Measure, float]:
    """`outcome` is None after an error, which scores 0 on every measure."""
    citations = outcome.citations if isinstance(outcome, Answer) else ()
    if not question.answerable:
        refused = outcome is not None and not citations and not isinstance(outcome, Proposal)
        return {"refusal_rate": float(refused)}
    source_texts = [
        passage.text for passage in passages if is_expected_source(passage.source, question)
    ]
    scores: dict[Measure, bool] = {
        "source_accuracy": any(is_expected_source(cited.source, question) for cited in citations),
        "context_recall": _has_answer_span(source_texts, question.answers)
        if question.answers
        else bool(source_texts),
        "answer_rate": bool(citations),
    }
    if question.answers:
        replies = [outcome.reply] if outcome and citations else []
        scores["answer_match"] = _has_answer_span(replies, question.answers)
    return {name: float(hit) for name, hit in scores.items()}


def is_expected_source(document: str, question: LabeledQuestion) -> bool:
    """A label is a document's path under `docs/`, or the end of it, such as its file name."""
    path = _normalize_path(document)
    return any(path.endswith(_normalize_path(label)) for label in question.sources)


def _normalize_path(name: str) -> str:
    relative = name.replace("\\", "/").removeprefix("./").removeprefix("docs/")
    return "/" + unicodedata.normalize("NFC", relative)


def _has_answer_span(texts: Iterable[str], spans: Iterable[str]) -> bool:
    prefixes = [_normalize_text(span)[:_SPAN_PREFIX_CHARACTERS] or span for span in spans]
    return any(
        prefix in _normalize_text(text) or prefix in text for text in texts for prefix in prefixes
    )


def _normalize_text(text: str) -> str:
    """Remove case, whitespace and markup, which parsing may change."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
