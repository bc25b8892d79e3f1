"""Plans a reindex by comparing the sources' listings with the stored records."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from knowledge.errors import SourceUnavailableError
from knowledge.indexing.moves import find_moved_revisions
from knowledge.results import IndexFailure
from knowledge.sources.directory import is_missing_directory
from knowledge.sources.scope import Scope
from knowledge.sources.source import Entry, Source
from knowledge.stores.protocols import DocumentRecord
from knowledge.text import escape_surrogates

# Increment after a change to parsing, chunking or terms, so that every document is parsed again.
PIPELINE_VERSION = 4
EMPTY_SOURCE_MESSAGE = (
    "It lists no documents, as a directory does when it is not mounted. Nothing was removed; "
    "confirm the reindex if it is meant to be empty."
)


class IndexTask(NamedTuple):
    source: Source
    entry: Entry
    previous_record: DocumentRecord | None
    """May be the record of a former source's document with the same name."""
    override_host: str | None = None


@dataclass
class IndexPlan:
    tasks: list[IndexTask] = field(default_factory=list)
    """Documents that are new, may have changed, or failed last time."""
    unchanged_count: int = 0
    removals: list[DocumentRecord] = field(default_factory=list)
    unconfirmed_removals: list[DocumentRecord] = field(default_factory=list)
    failures: list[IndexFailure] = field(default_factory=list)


def build_entry_version(entry: Entry) -> str:
    return f"{PIPELINE_VERSION} {entry.version} {entry.url or ''}"


def build_index_plan(
    collection: str,
    records: Sequence[DocumentRecord],
    sources: Sequence[Source],
    scope: Scope | None,
    *,
    confirmed: bool,
    should_drop: Callable[[DocumentRecord], bool],
) -> IndexPlan:
    """`should_drop` selects the records to remove among those that are not from `sources`."""
    plan = IndexPlan()
    records_by_source: dict[str, dict[str, DocumentRecord]] = {}
    for record in records:
        # An indexer that stalled and lost its lock may have left a second copy.
        if (
            records_by_source.setdefault(record.source_id, {}).setdefault(record.name, record)
            is not record
        ):
            plan.removals.append(record)
    scanned = {escape_surrogates(source.id): source for source in sources}
    former_sources = [
        documents
        for source_id, documents in records_by_source.items()
        if source_id not in scanned
        and (all(map(should_drop, documents.values())) or is_missing_directory(source_id))
    ]
    missing: list[DocumentRecord] = []
    emptied_source_ids: list[str] = []
    unmounted_revisions: set[str] = set()
    served_count = 0
    for source_id, source in scanned.items():
        is_served = scope.create_filter(collection, source.id) if scope else lambda _: True
        override_host = scope.get_override_host(collection, source.id) if scope else None
        indexed = records_by_source.pop(source_id, {})
        unseen = {name: record for name, record in indexed.items() if is_served(name)}
        plan.removals += [record for name, record in indexed.items() if name not in unseen]
        served_count += len(unseen)
        try:
            entries = {escape_surrogates(entry.name): entry for entry in source.list_entries()}
        except SourceUnavailableError as error:
            plan.failures.append(IndexFailure(name=source_id, reason=escape_surrogates(str(error))))
            continue
        for name, entry in entries.items():
            if not is_served(entry.name):
                continue
            # A directory that moved is a new source, but its embeddings can be reused.
            candidates = [each.pop(name) for each in (unseen, *former_sources) if name in each]
            previous = candidates[0] if candidates else None
            plan.removals += candidates[1:]
            current = (source_id, build_entry_version(entry), override_host, entry.mount_point)
            is_current = (
                previous
                and (
                    previous.source_id,
                    previous.version,
                    previous.override_host,
                    previous.mount_point,
                )
                == current
            )
            if previous and is_current and not (previous.error or previous.held):
                plan.unchanged_count += 1
            else:
                plan.tasks.append(IndexTask(source, entry, previous, override_host))
        missing += unseen.values()
        mount_points = {"", *(entry.mount_point for entry in entries.values())}
        unmounted_revisions.update(
            record.revision for record in unseen.values() if record.mount_point not in mount_points
        )
        if not entries and not any(record.held for record in unseen.values()):
            emptied_source_ids.append(source_id)
    plan.removals += [
        record
        for documents in records_by_source.values()
        for record in documents.values()
        if should_drop(record)
    ]
    if not confirmed:
        plan.unconfirmed_removals = _select_held(
            missing, emptied_source_ids, unmounted_revisions, served_count, scope
        )
        plan.failures += [
            IndexFailure(name=source_id, reason=EMPTY_SOURCE_MESSAGE)
            for source_id in emptied_source_ids
            if any(record.source_id == source_id for record in plan.unconfirmed_removals)
        ]
    held_revisions = {record.revision for record in plan.unconfirmed_removals}
    plan.removals += [record for record in missing if record.revision not in held_revisions]
    return plan


def _select_held(
    missing: Sequence[DocumentRecord],
    emptied_source_ids: Sequence[str],
    unmounted_revisions: set[str],
    document_count: int,
    scope: Scope | None,
) -> list[DocumentRecord]:
    """Return those of `missing` whose source may be incomplete, out of `document_count`."""

    def select_records(records: Sequence[DocumentRecord]) -> list[DocumentRecord]:
        # A hold lasts until it is confirmed, but it does not extend to later deletions.
        is_majority = 2 * sum(not record.held for record in records) > document_count
        return [
            record
            for record in records
            if is_majority
            or record.held
            or record.source_id in emptied_source_ids
            or record.revision in unmounted_revisions
        ]

    if not (held := select_records(missing)) or scope is None:
        return held
    directories = [each.path for each in scope.collections.values() if each.path]
    moved_revisions = find_moved_revisions(directories, held)
    return select_records([record for record in held if record.revision not in moved_revisions])
