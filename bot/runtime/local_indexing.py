"""Indexing without a running service, with progress and reports on the terminal."""

import time
from collections.abc import Callable

import click

from bot.config.settings import Settings
from bot.runtime.preflight import require_directories
from knowledge.knowledge_base import KnowledgeBase
from knowledge.results import IndexProgress, IndexReport
from knowledge.sources.factory import build_sources
from workers.indexing.formatting import format_counts, format_progress

_PROGRESS_INTERVAL_SECONDS = 2.0


def index_empty_collections(settings: Settings, knowledge_base: KnowledgeBase) -> None:
    """Index each empty or damaged collection, so that a first `ask` or `search` finds passages."""
    for name, collection in settings.policy.collections.items():
        sources = build_sources(collection)
        if sources and knowledge_base.needs_indexing(name):
            require_directories(settings)
            print_index_report(
                knowledge_base.index_collection(
                    name, sources, on_progress=create_progress_printer()
                ),
                to_stderr=True,
            )


def print_index_report(
    report: IndexReport, *, dry_run: bool = False, to_stderr: bool = False
) -> None:
    suffix = " (dry run: nothing was changed)" if dry_run else ""
    lines = [f"{report.collection}: {format_counts(report)}{suffix}"]
    if report.rebuilt:
        lines.append("  The index was damaged, and has been rebuilt.")
    lines += [f"  {failure.name}: {failure.reason}" for failure in report.failed]
    lines += [f"  {warning.name}, read in part: {warning.reason}" for warning in report.warnings]
    lines += [f"  {skipped.name}, skipped: {skipped.reason}" for skipped in report.skipped]
    if report.removals_held:
        lines.append(
            f"  {report.removals_held} documents are gone from their source, which is too many to "
            "remove without confirmation. If that is intended, repeat the command with --yes."
        )
        lines += [f"    {name}" for name in report.held_names]
    click.echo("\n".join(lines), err=to_stderr)


def create_progress_printer() -> Callable[[IndexProgress], None]:
    last_print_time = time.monotonic()

    def print_progress(progress: IndexProgress) -> None:
        nonlocal last_print_time
        if time.monotonic() - last_print_time >= _PROGRESS_INTERVAL_SECONDS:
            last_print_time = time.monotonic()
            click.echo(format_progress(progress), err=True)

    return print_progress
