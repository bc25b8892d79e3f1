"""The evaluation report, and its threshold checks."""

from collections.abc import Iterable, Mapping
from statistics import fmean
from typing import Literal, get_args

from pydantic import BaseModel

Measure = Literal[
    "source_accuracy",
    "context_recall",
    "answer_rate",
    "answer_match",
    "refusal_rate",
    "faithfulness",
]
MEASURES: tuple[Measure, ...] = get_args(Measure)


class QuestionResult(BaseModel, frozen=True):
    id: str
    question: str
    answerable: bool
    sources: tuple[str, ...]
    """The expected sources."""
    decision: str | None = None
    reply: str = ""
    cited: tuple[str, ...] = ()
    retrieved: tuple[str, ...] = ()
    """The documents that search found, best first."""
    scores: dict[Measure, float] = {}
    """From 0 to 1, for each measure that applies to this question."""
    unsupported: tuple[str, ...] = ()
    """The statements that the judge could not find in what the reply cites."""
    error: str | None = None
    seconds: float = 0.0
    dollars: float = 0.0


class Average(BaseModel, frozen=True):
    value: float | None
    """None if the measure applies to no question."""
    questions: int


class Report(BaseModel, frozen=True):
    format: Literal[1] = 1
    model: str | None
    judge: str | None
    embedding_model: str
    notes: tuple[str, ...] = ()
    measures: dict[Measure, Average]
    thresholds: dict[Measure, float] = {}
    failures: tuple[str, ...] = ()
    """Why the run failed. Empty if it passed."""
    results: tuple[QuestionResult, ...]


def compute_averages(results: Iterable[QuestionResult]) -> dict[Measure, Average]:
    scores = [result.scores for result in results]
    values_by_measure = {
        name: [question_scores[name] for question_scores in scores if name in question_scores]
        for name in MEASURES
    }
    return {
        name: Average(value=fmean(values) if values else None, questions=len(values))
        for name, values in values_by_measure.items()
    }


def find_failures(
    results: list[QuestionResult], thresholds: Mapping[Measure, float]
) -> tuple[str, ...]:
    """Return the reasons for failure. A threshold on an unmeasured value is one."""
    error_count = sum(result.error is not None for result in results)
    failures = (
        [f"{error_count} of {len(results)} questions ended in an error"] if error_count else []
    )
    averages = compute_averages(results)
    for name, threshold in thresholds.items():
        value = averages[name].value
        if value is None:
            failures.append(f"{name} has a threshold but was not measured")
        elif round(value, 9) < threshold:
            failures.append(f"{name} is {value:.4f}, below {threshold:g}")
    return tuple(failures)
