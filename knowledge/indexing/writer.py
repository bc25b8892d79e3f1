"""Writes one collection in batches, each of which becomes visible atomically."""

from collections.abc import Callable, Iterator, Sequence
from uuid import uuid4

from knowledge.embedding.embedder import Embedder
from knowledge.errors import DamagedIndexError, StoreError
from knowledge.stores.embedding_text import build_embedding_text
from knowledge.stores.index_state import (
    Generation,
    IndexState,
    hash_collection_name,
    read_index_state,
    write_index_state,
)
from knowledge.stores.integrity import verify_index
from knowledge.stores.protocols import DocumentRecord, PassageRow, Store
from knowledge.stores.vocabulary import Vocabulary

MAX_BATCH_PASSAGES = 512
MAX_BATCH_DOCUMENTS = 100


def split_into_batches(records: Sequence[DocumentRecord]) -> Iterator[list[DocumentRecord]]:
    batch: list[DocumentRecord] = []
    for record in records:
        batch.append(record)
        if is_batch_full(batch):
            yield batch
            batch = []
    if batch:
        yield batch


def is_batch_full(batch: Sequence[DocumentRecord]) -> bool:
    return (
        len(batch) >= MAX_BATCH_DOCUMENTS
        or sum(each.passages for each in batch) >= MAX_BATCH_PASSAGES
    )


def get_revisions(records: Sequence[DocumentRecord]) -> list[str]:
    return [record.revision for record in records]


class IndexWriter:
    """Requires the collection's lock. The constructor cleans up after a crashed indexer."""

    def __init__(
        self,
        store: Store,
        collection: str,
        embedder: Embedder,
        check_lock: Callable[[], None],
        *,
        expects_index: bool,
    ) -> None:
        """Replace a damaged index with an empty one. With `expects_index`, a missing one too."""
        self._store = store
        self._collection = collection
        self._embedder = embedder
        self._check_lock = check_lock
        self._state = self._load_state(expects_index=expects_index)
        self.index = store.get_index(self._state.active.index)
        self._vocabulary: Vocabulary | None = None
        self._delete_hidden_revisions()
        if self._state.unsettled:
            self._vocabulary = Vocabulary()
            for batch in split_into_batches(self.index.read_records()):
                self._vocabulary.update_counts(self.index.read_rows(get_revisions(batch)))

    @property
    def is_rebuilding(self) -> bool:
        return self._state.rebuilding

    def finish_rebuild(self) -> None:
        if self._state.rebuilding:
            self._publish_state(rebuilding=False)

    def replace_documents(
        self,
        records: Sequence[DocumentRecord],
        rows: Sequence[PassageRow],
        previous: Sequence[DocumentRecord],
    ) -> dict[str, str]:
        """Atomically replace `previous` by `records`. Return the reason for each rejected revision.

        If a revision is rejected, the previous revision of that document is kept.
        """
        if self._vocabulary is None:
            self._vocabulary = Vocabulary.from_store(self._store, self._collection)
        self._publish_state(hidden=tuple(get_revisions(records)), unsettled=True)
        rejections = self.index.add_rows(rows) if rows else {}
        if written := [record for record in records if record.revision not in rejections]:
            self.index.put_records(written)
        kept = {(each.source_id, each.name) for each in records if each.revision in rejections}
        replaced = [each.revision for each in previous if (each.source_id, each.name) not in kept]
        self._publish_state(hidden=(*replaced, *rejections))
        self._vocabulary.update_counts(row for row in rows if row.revision not in rejections)
        if replaced:
            self._vocabulary.update_counts(self.index.read_rows(replaced), -1)
        self._delete_hidden_revisions()
        return rejections

    def update_records(self, records: Sequence[DocumentRecord]) -> None:
        """Write `records` without changing their passages."""
        for start in range(0, len(records), MAX_BATCH_DOCUMENTS):
            self._check_lock()
            self.index.put_records(records[start : start + MAX_BATCH_DOCUMENTS])
        if records:
            # Readers cache the records until the index state changes.
            self._publish_state()

    def finalize_index(self) -> None:
        if self._vocabulary is not None:
            self._check_lock()
            self._vocabulary.write_to_store(self._store, self._collection)
            self._publish_state(vocabulary=uuid4().hex)
            self.index.optimize_storage()
            self._publish_state(unsettled=False)

    def migrate_embedding_model(self, on_progress: Callable[[int, int], None]) -> None:
        """Embed the stored passages into a spare index with the new model, then activate it.

        No source is read, so documents whose source is unavailable or not in this run are migrated
        too.
        """
        model = self._embedder.model
        spare = self._state.spare
        if spare and spare.model != model:
            self._drop_spare_index()
        if self._state.active.model == model:
            return
        target = self._state.spare or self._build_generation()
        self._publish_state(spare=target)
        rebuilt = self._store.get_index(target.index)
        rebuilt.create_storage(self._get_dimensions())
        records = self.index.read_records()
        copied = set(get_revisions(rebuilt.read_records()))
        for batch in split_into_batches(
            [record for record in records if record.revision not in copied]
        ):
            # A record is written last, so passages without one are left from a crash.
            rebuilt.delete_revisions(get_revisions(batch))
            rows = list(self.index.read_rows(get_revisions(batch)))
            vectors = self._embedder.embed_texts([build_embedding_text(row) for row in rows])
            rows = [row._replace(vector=vector) for row, vector in zip(rows, vectors, strict=True)]
            self._check_lock()
            if rows and (rejections := rebuilt.add_rows(rows)):
                raise StoreError(f"The old index still serves. {rejections.popitem()[1]}")
            rebuilt.put_records(batch)
            copied.update(get_revisions(batch))
            on_progress(len(copied), len(records))
        rebuilt.optimize_storage()
        self._publish_state(active=target, spare=self._state.active)
        self.index = rebuilt
        self._drop_spare_index()

    def _load_state(self, *, expects_index: bool) -> IndexState:
        try:
            if state := read_index_state(self._store, self._collection):
                verify_index(self._store, self._collection, state)
                return state
        except DamagedIndexError:
            return self._create_state(rebuilding=True)
        return self._create_state(rebuilding=expects_index)

    def _create_state(self, *, rebuilding: bool) -> IndexState:
        self._check_lock()
        for name in self._store.list_indexes():
            if name.startswith(f"{hash_collection_name(self._collection)}-"):
                self._store.get_index(name).drop_storage()
                rebuilding = True
        generation = self._build_generation()
        self._store.get_index(generation.index).create_storage(self._get_dimensions())
        Vocabulary().write_to_store(self._store, self._collection)
        state = IndexState(active=generation, vocabulary=uuid4().hex, rebuilding=rebuilding)
        write_index_state(self._store, self._collection, state)
        return state

    def _build_generation(self) -> Generation:
        # The name is never reused, because readers cache an index by its name.
        name = f"{hash_collection_name(self._collection)}-{uuid4().hex[:8]}"
        return Generation(index=name, model=self._embedder.model)

    def _get_dimensions(self) -> int:
        return int(self._embedder.embed_texts([]).shape[1])

    def _drop_spare_index(self) -> None:
        if self._state.spare:
            self._store.get_index(self._state.spare.index).drop_storage()
            self._publish_state(spare=None)

    def _delete_hidden_revisions(self) -> None:
        if self._state.hidden:
            self.index.delete_revisions(self._state.hidden)
            self._publish_state(hidden=())

    def _publish_state(self, **changes: object) -> None:
        self._check_lock()
        self._state = self._state.model_copy(update=changes | {"serial": self._state.serial + 1})
        write_index_state(self._store, self._collection, self._state)
