"""Executes an `IndexPlan`: parses ahead in subprocesses, then embeds and writes in batches."""

import hashlib
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import NamedTuple
from uuid import uuid4

import numpy as np

from knowledge.documents import Document
from knowledge.embedding.embedder import Embedder
from knowledge.errors import SourceUnavailableError, UnreadableDocumentError
from knowledge.indexing.chunking import MAX_LABEL_CHARACTERS, chunk_document
from knowledge.indexing.plan import (
    PIPELINE_VERSION,
    IndexPlan,
    IndexTask,
    build_entry_version,
)
from knowledge.indexing.writer import IndexWriter, get_revisions, is_batch_full, split_into_batches
from knowledge.parsers.sandbox.pool import ParserPool
from knowledge.results import IndexFailure, IndexReport
from knowledge.sources.source import UNKNOWN_VERSION
from knowledge.stores.embedding_text import build_embedding_text
from knowledge.stores.protocols import DocumentRecord, PassageRow
from knowledge.text import build_term_lines, escape_surrogates

MAX_PREFETCH_DOCUMENTS = 4
MAX_HELD_NAMES = 20


class LoadedDocument(NamedTuple):
    task: IndexTask
    digest: str
    document: Future[Document] | None
    """None if the content equals the indexed content."""


class DocumentChange(NamedTuple):
    task: IndexTask
    record: DocumentRecord
    rows: list[PassageRow]
    skip_reason: str


def apply_plan(
    collection: str,
    plan: IndexPlan,
    writer: IndexWriter,
    embedder: Embedder,
    on_progress: Callable[[int, int], None],
) -> IndexReport:
    writer.update_records(
        [
            each.model_copy(update={"held": True})
            for each in plan.unconfirmed_removals
            if not each.held
        ]
    )
    run = _IndexRun(writer, embedder)
    total = plan.unchanged_count + len(plan.tasks)
    for done_count, loaded in enumerate(_prefetch_documents(plan.tasks), plan.unchanged_count):
        on_progress(done_count, total)
        run.process_document(loaded)
    run.flush_changes()
    # Last, so that a renamed document is never missing.
    for batch in split_into_batches(plan.removals):
        writer.replace_documents([], [], batch)
    writer.finalize_index()
    on_progress(total, total)
    report = _build_report(collection, plan, run.counts, run.failures, run.skipped)
    return report.model_copy(
        update={
            "warnings": tuple(run.warnings),
            "incomplete": report.incomplete or run.has_rejected_writes,
        }
    )


def preview_plan(collection: str, plan: IndexPlan) -> IndexReport:
    """Return the report that `apply_plan` would give if the store rejected no write."""
    counts: Counter[str] = Counter()
    failures: list[IndexFailure] = []
    skipped: list[IndexFailure] = []
    for task, _, document in _prefetch_documents(plan.tasks):
        try:
            if document and (skip_reason := document.result().skip_reason):
                skipped.append(_build_failure(task, skip_reason))
                continue
            counts[_classify_change(task) if document else "unchanged"] += 1
        except UnreadableDocumentError as error:
            failures.append(_build_failure(task, str(error)))
    return _build_report(collection, plan, counts, failures, skipped)


class _IndexRun:
    def __init__(self, writer: IndexWriter, embedder: Embedder) -> None:
        self.counts: Counter[str] = Counter()
        self.failures: list[IndexFailure] = []
        self.warnings: list[IndexFailure] = []
        self.skipped: list[IndexFailure] = []
        self.has_rejected_writes = False
        self._writer = writer
        self._embedder = embedder
        self._changes: list[DocumentChange] = []
        self._record_updates: list[DocumentRecord] = []

    def process_document(self, loaded: LoadedDocument) -> None:
        task = loaded.task
        if loaded.document is None:
            self.counts["unchanged"] += 1
            self._queue_record_update(
                task,
                source_id=escape_surrogates(task.source.id),
                override_host=task.override_host,
                version=build_entry_version(task.entry),
                mount_point=task.entry.mount_point,
                error=None,
            )
            return
        try:
            self._changes.append(_build_change(task, loaded.digest, loaded.document.result()))
        except UnreadableDocumentError as error:
            if task.previous_record and _is_outdated(task.previous_record, loaded):
                self._withdraw_document(task, task.previous_record, str(error))
            else:
                self._record_failure(task, str(error))
        if is_batch_full([change.record for change in self._changes]):
            self.flush_changes()

    def flush_changes(self) -> None:
        if changes := self._changes:
            previous = [
                change.task.previous_record for change in changes if change.task.previous_record
            ]
            rows = self._embed_rows([row for change in changes for row in change.rows], previous)
            rejections = self._writer.replace_documents(
                [change.record for change in changes], rows, previous
            )
            self.has_rejected_writes |= bool(rejections)
            for task, record, _, skip_reason in changes:
                if record.revision in rejections:
                    # `replace_documents` has deleted a former source's record.
                    is_kept = (
                        task.previous_record and task.previous_record.source_id == record.source_id
                    )
                    self._record_failure(
                        task if is_kept else task._replace(previous_record=None),
                        rejections[record.revision],
                    )
                elif skip_reason:
                    self.skipped.append(_build_failure(task, skip_reason))
                else:
                    self.counts[_classify_change(task)] += 1
                    self.warnings += [_build_failure(task, warning) for warning in record.warnings]
        self._writer.update_records(self._record_updates)
        self._changes, self._record_updates = [], []

    def _embed_rows(
        self, rows: list[PassageRow], previous: Sequence[DocumentRecord]
    ) -> list[PassageRow]:
        """Return `rows` with vectors, reusing those of unchanged passages of `previous`."""
        previous_rows = self._writer.index.read_rows(get_revisions(previous)) if previous else ()
        vectors = {build_embedding_text(row): row.vector for row in previous_rows}
        missing = list({build_embedding_text(row) for row in rows} - vectors.keys())
        vectors.update(zip(missing, self._embedder.embed_texts(missing), strict=True))
        return [row._replace(vector=vectors[build_embedding_text(row)]) for row in rows]

    def _withdraw_document(self, task: IndexTask, previous: DocumentRecord, reason: str) -> None:
        """Replace `previous` and its passages with a record that holds only the error `reason`."""
        self.failures.append(_build_failure(task, reason))
        record = _build_record(task).model_copy(update={"error": escape_surrogates(reason)})
        self._writer.replace_documents([record], [], [previous])

    def _record_failure(self, task: IndexTask, reason: str) -> None:
        self.failures.append(_build_failure(task, reason))
        self._queue_record_update(task, error=escape_surrogates(reason))

    def _queue_record_update(self, task: IndexTask, **changes: object) -> None:
        record = (task.previous_record or _build_record(task)).model_copy(
            update=changes | {"held": False}
        )
        if record != task.previous_record:
            self._record_updates.append(record)


def _is_outdated(previous: DocumentRecord, loaded: LoadedDocument) -> bool:
    """Return whether `previous` must stop being served, given that `loaded` could not be read."""
    task = loaded.task
    if previous.source_id != escape_surrogates(task.source.id):
        return True
    if not previous.passages or task.entry.version == UNKNOWN_VERSION:
        return False
    # With a digest, the content was loaded and the parser rejected it.
    is_changed = (
        previous.version.partition(" ")[2] != build_entry_version(task.entry).partition(" ")[2]
    )
    return bool(loaded.digest) or is_changed


def _prefetch_documents(tasks: Sequence[IndexTask]) -> Iterator[LoadedDocument]:
    if not tasks:
        return
    with ParserPool() as pool:
        pending: deque[LoadedDocument] = deque()
        for task in tasks:
            pending.append(_load_document(task, pool))
            if len(pending) > MAX_PREFETCH_DOCUMENTS:
                yield pending.popleft()
        yield from pending


def _load_document(task: IndexTask, pool: ParserPool) -> LoadedDocument:
    try:
        content = task.source.load_content(task.entry)
    except (UnreadableDocumentError, SourceUnavailableError) as error:
        failed: Future[Document] = Future()
        failed.set_exception(UnreadableDocumentError(str(error)))
        return LoadedDocument(task, "", failed)
    digest = f"{PIPELINE_VERSION} {hashlib.sha256(content.data).hexdigest()}"
    if task.previous_record and (task.previous_record.digest, task.previous_record.url) == (
        digest,
        task.entry.url,
    ):
        return LoadedDocument(task, digest, None)
    return LoadedDocument(
        task,
        digest,
        pool.submit_document(content.filename, content.data, base_url=content.base_url),
    )


def _build_record(task: IndexTask) -> DocumentRecord:
    return DocumentRecord(
        revision=str(uuid4()),
        source_id=escape_surrogates(task.source.id),
        name=escape_surrogates(task.entry.name),
        url=task.entry.url,
        mount_point=task.entry.mount_point,
        override_host=task.override_host,
    )


def _build_change(task: IndexTask, digest: str, document: Document) -> DocumentChange:
    title = escape_surrogates(document.title[:MAX_LABEL_CHARACTERS])
    skip_reason = document.skip_reason
    chunks = [] if skip_reason else chunk_document(document)
    warnings = (f"Skipped: {skip_reason}",) if skip_reason else document.warnings
    content_fields = {"version": build_entry_version(task.entry), "digest": digest, "title": title}
    record = _build_record(task).model_copy(
        update=content_fields
        | {"passages": len(chunks), "warnings": tuple(map(escape_surrogates, warnings))}
    )
    rows = [
        PassageRow(
            revision=record.revision,
            position=position,
            name=record.name,
            title=title,
            location=escape_surrogates(location),
            url=record.url or "",
            text=escape_surrogates(text),
            terms=build_term_lines(f"{title} {location}", text),
            vector=np.empty(0, np.float32),
        )
        for position, (location, text) in enumerate(chunks)
    ]
    return DocumentChange(task, record, rows, skip_reason)


def _classify_change(task: IndexTask) -> str:
    return "changed" if task.previous_record and task.previous_record.digest else "added"


def _build_failure(task: IndexTask, reason: str) -> IndexFailure:
    return IndexFailure(name=escape_surrogates(task.entry.name), reason=escape_surrogates(reason))


def _build_report(
    collection: str,
    plan: IndexPlan,
    counts: Counter[str],
    failures: list[IndexFailure],
    skipped: list[IndexFailure],
) -> IndexReport:
    return IndexReport(
        collection=collection,
        added=counts["added"],
        changed=counts["changed"],
        removed=len(plan.removals),
        unchanged=plan.unchanged_count + counts["unchanged"],
        failed=(*plan.failures, *failures),
        skipped=tuple(skipped),
        removals_held=len(plan.unconfirmed_removals),
        held_names=tuple(
            sorted(record.name for record in plan.unconfirmed_removals)[:MAX_HELD_NAMES]
        ),
        incomplete=bool(plan.failures),
    )
