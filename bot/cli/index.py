"""`deskcrew index`."""

import os
import sys
from contextlib import closing
from pathlib import Path

import click

from bot.config.knowledge_base_factory import create_knowledge_base
from bot.config.policy import DEFAULT_COLLECTION
from bot.config.settings import Settings, get_default_directory_file, load_settings
from bot.runtime.local_indexing import create_progress_printer, print_index_report
from bot.runtime.preflight import ensure_data_directory, require_directories
from knowledge.sources.factory import build_sources
from knowledge.sources.scope import Scope
from knowledge.sources.source import LEARNED_SOURCE_ID
from knowledge.stores.protocols import DocumentRecord


@click.command(name="index")
@click.argument("path", required=False)
@click.option("--dry-run", is_flag=True, help="Report what would change, and change nothing.")
@click.option("--yes", is_flag=True, help="Confirm removing more than half of a collection.")
@click.option(
    "--replace", is_flag=True, help="Also remove learned answers and what --docs indexed."
)
def update_index(path: str | None, *, dry_run: bool, yes: bool, replace: bool) -> None:
    """Bring the index up to date.

    That is every collection, or the one whose directory contains PATH. Any other PATH becomes the
    default collection's directory. Exits with 1 if a source could not be read or removals wait for
    --yes. A file that cannot be read is reported, and the rest are indexed. Run it after documents
    change: without a running service, `ask` and `search` index only a collection that is empty or
    damaged.
    """
    directory = Path(path) if path else None
    is_complete = _index_collections(directory, dry_run=dry_run, confirmed=yes, replace=replace)
    sys.exit(0 if is_complete else 1)


def _index_collections(
    directory: Path | None, *, dry_run: bool, confirmed: bool, replace: bool
) -> bool:
    """Return False if a source or all its files were unreadable, or removals were held."""
    settings = load_settings()
    owner = _find_configured_owner(settings, directory) if directory else None
    if directory and owner:
        click.echo(f"{directory} belongs to the collection {owner}.", err=True)
    elif directory:
        os.environ["DESKCREW_DOCS"] = str(directory)
        settings = load_settings()
    require_directories(settings)
    ensure_data_directory(settings)
    override_directory = None if owner else settings.core.docs
    names = (
        [owner or DEFAULT_COLLECTION]
        if owner or override_directory
        else list(settings.policy.collections)
    )
    is_temporary = bool(override_directory) and DEFAULT_COLLECTION in settings.configured_paths

    def should_keep(record: DocumentRecord) -> bool:
        """Protect what a running service may have indexed from sources that this run lacks."""
        is_from_override = record.override_host is not None and not override_directory
        is_learned = record.source_id == LEARNED_SOURCE_ID
        return not replace and (is_temporary or is_from_override or is_learned)

    is_complete = True
    with closing(create_knowledge_base(settings)) as knowledge_base:
        for name in names:
            report = knowledge_base.index_collection(
                name,
                build_sources(settings.policy.collections[name]),
                on_progress=create_progress_printer(),
                confirmed=confirmed,
                dry_run=dry_run,
                drop_other_sources=True,
                should_keep=should_keep,
            )
            print_index_report(report, dry_run=dry_run)
            nothing_read = not (report.added or report.changed or report.unchanged)
            is_complete &= not (report.incomplete or report.removals_held)
            is_complete &= not (report.failed and nothing_read)
    if is_temporary and directory:
        click.echo(
            f"collections.default.path names another directory, so {directory} is served only "
            "with --docs or DESKCREW_DOCS.",
            err=True,
        )
    if override_directory and not (dry_run or is_temporary):
        get_default_directory_file(settings.core).write_text(
            str(override_directory), encoding="utf-8"
        )
    return is_complete


def _find_configured_owner(settings: Settings, directory: Path) -> str | None:
    """Return the collection whose `path` in the policy file contains `directory`."""
    if not directory.expanduser().is_dir():
        return None
    collections = settings.policy.collections
    names = settings.configured_paths.keys() - {DEFAULT_COLLECTION if settings.core.docs else ""}
    return Scope({name: collections[name] for name in names}).find_owner(directory)
