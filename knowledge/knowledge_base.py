"""The entry point of the package: indexing, search and quotation over either store."""

import threading
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from opentelemetry import trace

from knowledge.embedding.embedder import Embedder, Vectors
from knowledge.embedding.reranker import RerankerLoader
from knowledge.errors import DamagedIndexError
from knowledge.indexing.plan import IndexPlan, build_index_plan
from knowledge.indexing.writer import IndexWriter
from knowledge.results import (
    DocumentState,
    IndexProgress,
    IndexReport,
    Passage,
    Quotation,
    SearchResult,
    Turn,
)
from knowledge.search.excerpts import extract_excerpts
from knowledge.search.query import build_query
from knowledge.search.quoting import Selection, select_quoted_passages
from knowledge.search.retrieval import retrieve_passages
from knowledge.search.snapshots import Snapshot, SnapshotReader, build_passage
from knowledge.search.unindexed import compute_subject_coverage, search_unindexed_passages
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.factory import build_sources
from knowledge.sources.scope import Scope
from knowledge.sources.source import LEARNED_SOURCE_ID, Source
from knowledge.stores.index_state import IndexState, hash_collection_name, read_index_state
from knowledge.stores.protocols import DocumentRecord, Store

tracer = trace.get_tracer(__name__)


class KnowledgeBase:
    """Synchronous and thread-safe. The store and the models are opened on first use."""

    def __init__(
        self,
        settings: SearchSettings,
        weaviate: WeaviateSettings,
        data_dir: Path,
        scope: Scope | None = None,
    ) -> None:
        """Only documents that `scope` assigns to a collection are indexed in it or read from it."""
        self._scope = scope
        self._expected_collections: set[str] = set()
        self._settings = settings
        self._weaviate = weaviate
        self._data_dir = data_dir
        self._open_lock = threading.Lock()
        self._snapshots: SnapshotReader | None = None
        self._embedders: dict[str, Embedder] = {}
        self._reranker_loader = RerankerLoader(settings.reranker_model)

    def preload_dependencies(self) -> None:
        """Open the store and load the model, so that the first question does not wait for them."""
        self._ensure_snapshot_reader()
        self.embed_texts([""])

    def check_store(self) -> str:
        """Return a description of the store, or raise `StoreError`."""
        return self._ensure_snapshot_reader().store.describe_backend()

    def expect_index(self, collection: str) -> None:
        """Treat a missing index of `collection` as damaged, and not as one that was never built."""
        self._expected_collections.add(collection)

    def verify_index(self, collection: str) -> IndexState | None:
        """Return the index state, or None if it was never built. Raise `DamagedIndexError`."""
        return self._ensure_snapshot_reader().verify_collection(collection)

    def needs_indexing(self, collection: str) -> bool:
        """Return whether the index is damaged, or serves no document of a configured source."""
        try:
            state = self.verify_index(collection)
        except DamagedIndexError:
            return True
        records = self._read_records(collection)
        has_documents = any(record.source_id != LEARNED_SOURCE_ID for record in records)
        return state is None or state.rebuilding or not has_documents

    def close(self) -> None:
        with self._open_lock:
            if self._snapshots:
                self._snapshots.store.close()
            self._snapshots = None

    def get_embedder(self, model: str) -> Embedder:
        return self._embedders.setdefault(model, Embedder(model))

    def unload_models(self) -> None:
        """Release the embedding models. Each is loaded again on its next use."""
        self._embedders.clear()

    def embed_texts(self, texts: Sequence[str]) -> Vectors:
        """Return one unit vector per text from the configured model."""
        return self.get_embedder(self._settings.embedding_model).embed_texts(texts)

    def search_passages(
        self, question: str, collections: Sequence[str], history: Sequence[Turn] = ()
    ) -> SearchResult:
        with tracer.start_as_current_span("search") as span:
            result = retrieve_passages(
                question,
                history,
                collections,
                self._ensure_snapshot_reader(),
                self.get_embedder,
                self._settings.passages,
            )
            if result.confidence < self._settings.min_confidence:
                self._require_complete_indexes(collections)
            span.set_attribute("deskcrew.passages", len(result.passages))
            span.set_attribute("deskcrew.confidence", result.confidence)
            return result

    def extract_quotations(
        self, question: str, result: SearchResult, history: Sequence[Turn] = ()
    ) -> tuple[Quotation, ...]:
        """Return the answering excerpts, or none if their confidence is below `min_confidence`."""
        if not result.passages:
            return ()
        snapshots = self._ensure_snapshot_reader()
        vocabulary = snapshots.get_cached_vocabulary(result.passages[0].collection)
        embedder = self.get_embedder(self._settings.embedding_model)
        query = build_query(question, history, vocabulary, embedder)
        selection = select_quoted_passages(query, result, self._reranker_loader.load_reranker())
        if selection.confidence < self._settings.min_confidence:
            self._require_complete_indexes({passage.collection for passage in result.passages})
            return ()
        return extract_excerpts(
            selection,
            lambda each: self.list_passages(each.collection, each.source),
            query,
            embedder,
        )

    def rank_unindexed_passages(
        self, question: str, passages: Sequence[Passage], limit: int
    ) -> tuple[Passage, ...]:
        """Return the best `limit` of `passages`, which are in no collection."""
        embedder = self.get_embedder(self._settings.embedding_model)
        return search_unindexed_passages(question, (), passages, embedder, limit)[0].passages

    def quote_unindexed_passages(
        self, question: str, passages: Sequence[Passage], history: Sequence[Turn] = ()
    ) -> tuple[Quotation, ...]:
        """Like `extract_quotations` for the `passages` of files that the requester supplied."""
        embedder = self.get_embedder(self._settings.embedding_model)
        result, query = search_unindexed_passages(question, history, passages, embedder)
        selection = select_quoted_passages(query, result, self._reranker_loader.load_reranker())
        # Among a file's few passages, a shared term is rarely a coincidence.
        coverages = [compute_subject_coverage(question, each) for each in selection.passages]
        best_coverage = max(coverages, default=0)
        selection = Selection(
            [
                passage
                for index, passage in enumerate(selection.passages)
                if index == 0 or coverages[index] == best_coverage > 0
            ],
            max(selection.confidence, best_coverage),
        )
        if selection.confidence < self._settings.min_confidence:
            return ()
        return extract_excerpts(
            selection,
            lambda best: [p for p in passages if p.source == best.source],
            query,
            embedder,
        )

    def _require_complete_indexes(self, collections: Iterable[str]) -> None:
        if any(map(self._ensure_snapshot_reader().is_incomplete, collections)):
            # The answer may be in a document that the index has lost.
            raise DamagedIndexError("its rebuild has not finished")

    def index_collection(
        self,
        collection: str,
        sources: Sequence[Source],
        *,
        on_progress: Callable[[IndexProgress], None] | None = None,
        confirmed: bool = False,
        dry_run: bool = False,
        drop_other_sources: bool = False,
        should_keep: Callable[[DocumentRecord], bool] = lambda _: False,
    ) -> IndexReport:
        """Synchronize `collection` with `sources`, after waiting for the collection's lock.

        Only their documents are pruned, unless `drop_other_sources` says that they are all
        the collection's sources; `should_keep` exempts records from that. `confirmed` allows
        removals that would otherwise be held. A damaged index is replaced.
        """
        # Only a process that indexes needs the parsers.
        from knowledge.indexing.executor import apply_plan, preview_plan

        def build_plan(records: Sequence[DocumentRecord]) -> IndexPlan:
            return build_index_plan(
                collection,
                records,
                sources,
                self._scope,
                confirmed=confirmed,
                should_drop=lambda record: drop_other_sources and not should_keep(record),
            )

        def report_progress(done_count: int, total: int) -> None:
            if on_progress:
                on_progress(IndexProgress(collection=collection, done=done_count, total=total))

        if dry_run:
            records = self._ensure_snapshot_reader().read_collection(
                collection, Snapshot.list_stored_records
            )
            return preview_plan(collection, build_plan(records))
        store = self._ensure_snapshot_reader().store
        embedder = self.get_embedder(self._settings.embedding_model)
        store.prepare()
        with store.hold_lock(hash_collection_name(collection)) as check_lock:
            expects_index = collection in self._expected_collections
            writer = IndexWriter(
                store, collection, embedder, check_lock, expects_index=expects_index
            )
            self.expect_index(collection)
            rebuilt = writer.is_rebuilding
            writer.migrate_embedding_model(report_progress)
            result = apply_plan(
                collection,
                build_plan(writer.index.read_records()),
                writer,
                embedder,
                report_progress,
            )
            if self._covers_collection(collection, sources):
                writer.finish_rebuild()
        return result.model_copy(update={"rebuilt": rebuilt})

    def _covers_collection(self, collection: str, sources: Sequence[Source]) -> bool:
        settings = self._scope.collections.get(collection) if self._scope else None
        configured = build_sources(settings) if settings else []
        return {source.id for source in configured} <= {source.id for source in sources}

    def list_documents(self, collection: str) -> list[DocumentState]:
        field_names = {"name", "title", "url", "passages", "error", "warnings", "held"}
        return [
            DocumentState(collection=collection, **record.model_dump(include=field_names))
            for record in sorted(self._read_records(collection), key=lambda record: record.name)
        ]

    def get_index_version(self, collection: str) -> Hashable:
        """Return a value that changes whenever the result of `list_passages` may have changed."""
        return read_index_state(self._ensure_snapshot_reader().store, collection)

    def list_passages(self, collection: str, name: str) -> list[Passage]:
        """Return the passages of the document `name`, in order."""

        def read_passages(snapshot: Snapshot) -> list[Passage]:
            revisions = [
                record.revision for record in snapshot.read_visible_records() if record.name == name
            ]
            rows = snapshot.index.read_rows(revisions) if revisions else ()
            return [build_passage(row, collection) for row in sorted(rows, key=lambda row: row[:2])]

        return self._ensure_snapshot_reader().read_collection(collection, read_passages)

    def _read_records(self, collection: str) -> list[DocumentRecord]:
        return self._ensure_snapshot_reader().read_collection(
            collection, Snapshot.read_visible_records
        )

    def _ensure_snapshot_reader(self) -> SnapshotReader:
        with self._open_lock:
            self._snapshots = self._snapshots or SnapshotReader(
                self._open_store(), self._scope, self._expected_collections
            )
            return self._snapshots

    def _open_store(self) -> Store:
        if self._weaviate.url:
            from knowledge.stores.weaviate import WeaviateStore

            return WeaviateStore(self._weaviate)
        from knowledge.stores.lance import LanceStore

        return LanceStore(self._data_dir / "index")
