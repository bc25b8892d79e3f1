"""Compares two reports over their common questions."""

from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from pydantic import ValidationError

from bot.errors import SetupError
from bot.evaluation.report import MEASURES, Measure, QuestionResult, Report


@dataclass(frozen=True)
class ScoreChange:
    """The change in one measure, for one question or for the mean."""

    subject: str
    measure: Measure
    before: float
    after: float


@dataclass(frozen=True)
class Comparison:
    shared_count: int
    excluded_count: int
    """Questions that are missing from one report, or differ in text or labels."""
    averages: list[ScoreChange]
    questions: list[ScoreChange]
    failures: list[str]


def read_report(file: Path) -> Report:
    try:
        return Report.model_validate_json(file.read_bytes())
    except (OSError, ValidationError) as error:
        raise SetupError(
            f"{file} is no report of this Deskcrew. Write one with `deskcrew eval --report FILE`."
        ) from error


def compare_reports(before: Report, after: Report, tolerance: float) -> Comparison:
    baseline = {_build_question_key(result): result for result in before.results}
    pairs = [
        (baseline[key], new)
        for new in after.results
        if (key := _build_question_key(new)) in baseline
    ]
    if not pairs:
        raise SetupError("The reports have no question in common.")
    error_count = sum(result.error is not None for result in after.results)
    failures = [f"{error_count} questions ended in an error"] if error_count else []
    averages: list[ScoreChange] = []
    questions: list[ScoreChange] = []
    for name in MEASURES:
        changes = [
            ScoreChange(new.id, name, old.scores[name], new.scores[name])
            for old, new in pairs
            if name in old.scores and name in new.scores
        ]
        questions += (change for change in changes if change.after != change.before)
        if changes:
            mean_before, mean_after = (
                fmean(s.before for s in changes),
                fmean(s.after for s in changes),
            )
            averages.append(ScoreChange(f"{len(changes)} questions", name, mean_before, mean_after))
            if round(mean_before - mean_after, 9) > tolerance:
                failures.append(f"{name} fell by {mean_before - mean_after:.4f}")
        elif any(name in old.scores for old, _ in pairs):
            failures.append(f"{name} is no longer measured")
    excluded_count = len({result.id for result in (*before.results, *after.results)}) - len(pairs)
    return Comparison(len(pairs), excluded_count, averages, questions, failures)


def _build_question_key(result: QuestionResult) -> tuple[object, ...]:
    return result.id, result.question, result.answerable, frozenset(result.sources)
