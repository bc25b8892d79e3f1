"""Reports and comparisons as plain text."""

from collections.abc import Iterable, Sequence

from bot.evaluation.comparison import Comparison, ScoreChange
from bot.evaluation.report import MEASURES, Measure, QuestionResult, Report
from crew.i18n.markup import truncate_to_line

_MAX_QUESTION_CHARACTERS = 60
_HEADINGS: dict[Measure, str] = {
    "source_accuracy": "source",
    "context_recall": "context",
    "answer_rate": "answered",
    "answer_match": "match",
    "refusal_rate": "refused",
    "faithfulness": "faithful",
}


def format_report(report: Report) -> str:
    headings = ["id", "decision", *(_HEADINGS[name] for name in MEASURES), "question"]
    questions = _format_table([headings, *map(_build_result_row, report.results)])
    measures = _format_table(
        [
            ["measure", "value", "questions", "threshold"],
            *(_build_measure_row(report, name) for name in report.measures),
        ]
    )
    details = [f"{result.id}: {result.error}" for result in report.results if result.error]
    details += (f"{r.id}: unsupported: {text}" for r in report.results for text in r.unsupported)
    dollars = sum(result.dollars for result in report.results)
    model_summary = (
        f"Answered by {report.model} and judged by {report.judge}, for ${dollars:.2f}."
        if report.judge
        else "No model is configured: answers are quotations, and nothing judged faithfulness."
    )
    footer = "\n".join([*report.notes, model_summary, _format_verdict(report.failures)])
    return "\n\n".join(filter(None, (questions, "\n".join(details), measures, footer)))


def format_comparison(comparison: Comparison) -> str:
    def format_changes(subject: str, changes: Sequence[ScoreChange]) -> str:
        rows = [
            [
                s.measure,
                s.subject,
                f"{s.before:.3f}",
                f"{s.after:.3f}",
                f"{s.after - s.before:+.3f}",
            ]
            for s in changes
        ]
        return (
            _format_table([["measure", subject, "before", "after", "change"], *rows])
            if rows
            else ""
        )

    shared, excluded = comparison.shared_count, comparison.excluded_count
    counts = f"{shared} questions are in both reports; {excluded} are not."
    footer = f"{counts}\n{_format_verdict(comparison.failures)}"
    parts = (
        format_changes("id", comparison.questions),
        format_changes("over", comparison.averages),
        footer,
    )
    return "\n\n".join(filter(None, parts))


def _build_result_row(result: QuestionResult) -> list[str]:
    return [
        result.id,
        "ERROR" if result.error else result.decision or "",
        *(_format_score(result.scores.get(name)) for name in MEASURES),
        truncate_to_line(result.question, _MAX_QUESTION_CHARACTERS),
    ]


def _format_score(score: float | None) -> str:
    return "" if score is None else {1.0: "ok", 0.0: "MISS"}.get(score, f"{score:.2f}")


def _build_measure_row(report: Report, name: Measure) -> list[str]:
    average, threshold = report.measures[name], report.thresholds.get(name)
    value = "not measured" if average.value is None else f"{average.value:.3f}"
    return [name, value, str(average.questions), "" if threshold is None else f"{threshold:g}"]


def _format_verdict(failures: Iterable[str]) -> str:
    return "\n".join(f"FAILED: {failure}." for failure in failures) or "Passed."


def _format_table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths, strict=True)).rstrip() for row in rows)
