"""Formats reindex progress and reports for admins."""

from collections.abc import Collection, Sequence

from adapters.core.replies import LabeledValue, Reply
from knowledge.results import IndexProgress, IndexReport

_MAX_LISTED_FAILURES = 20


def format_counts(report: IndexReport) -> str:
    return (
        f"{report.added} added, {report.changed} changed, {report.removed} removed, "
        f"{len(report.failed)} failed, {report.unchanged} unchanged"
    ) + (f", {report.removals_held} held for removal" if report.removals_held else "")


def format_progress(progress: IndexProgress) -> str:
    return f"Reindexing {progress.collection}: {progress.done} of {progress.total} documents…"


def format_hold_notice(report: IndexReport, readable: Collection[str]) -> Reply:
    """File names appear only if `readable` includes the collection."""
    return Reply(
        title=f"Removals from {report.collection} need an admin's confirmation",
        markdown=_describe_hold(report),
        facts=tuple(_build_held_fields(report, readable)),
    )


def _describe_hold(report: IndexReport) -> str:
    return (
        f"{report.removals_held} documents are gone from their source but are still served, "
        "because the source may be incomplete. The console's Documents page lists them. To remove "
        f"them, confirm there or say `reindex {report.collection} confirm`."
    )


def _build_held_fields(report: IndexReport, readable: Collection[str]) -> list[LabeledValue]:
    names = report.held_names if report.collection in readable else ()
    return [LabeledValue(label="Held", value=name) for name in names]


def render_reports(reports: Sequence[IndexReport], readable: Collection[str]) -> Reply:
    """Include file names only for the collections in `readable`."""
    lines = []
    facts: list[LabeledValue] = []
    for report in reports:
        lines.append(f"`{report.collection}`: {format_counts(report)}.")
        if report.removals_held:
            lines.append(_describe_hold(report))
            facts.extend(_build_held_fields(report, readable))
        if report.failed and report.collection in readable:
            facts.extend(
                LabeledValue(label="Failed", value=f"{f.name}: {f.reason}") for f in report.failed
            )
        elif report.failed:
            lines.append("To see what failed, ask where that collection may be read.")
        if report.skipped and report.collection in readable:
            facts.extend(
                LabeledValue(label="Skipped", value=f"{item.name}: {item.reason}")
                for item in report.skipped
            )
        if report.warnings and report.collection not in readable:
            lines.append(f"Parts of documents that were left out: {len(report.warnings)}.")
    facts.extend(
        LabeledValue(label="Read in part", value=f"{warning.name}: {warning.reason}")
        for report in reports
        if report.collection in readable
        for warning in report.warnings
    )
    omitted_count = len(facts) - _MAX_LISTED_FAILURES
    return Reply(
        title="Reindex finished with failures"
        if any(report.failed for report in reports)
        else "Reindex finished",
        markdown="\n\n".join(lines),
        facts=tuple(facts[:_MAX_LISTED_FAILURES]),
        footer=f"And {omitted_count} more; the console lists them all."
        if omitted_count > 0
        else "",
    )
