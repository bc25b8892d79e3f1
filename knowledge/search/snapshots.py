"""Consistent reads of a collection while another process may be writing to it."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from knowledge.errors import DamagedIndexError, StoreError
from knowledge.results import Passage
from knowledge.search.manifest import Manifest, select_served
from knowledge.sources.scope import Scope
from knowledge.stores.index_state import IndexState, read_index_state
from knowledge.stores.integrity import verify_index
from knowledge.stores.protocols import DocumentRecord, Index, PassageRow, Store
from knowledge.stores.vocabulary import Vocabulary

READ_TIMEOUT_SECONDS = 30


@dataclass
class Snapshot:
    collection: str
    scope: Scope | None
    state: IndexState
    index: Index
    vocabulary: Vocabulary
    manifest: Manifest | None = None
    is_suspect: bool = False
    """A reader saw a sign of damage, so `read_collection` must verify the index."""

    def list_stored_records(self) -> list[DocumentRecord]:
        hidden = set(self.state.hidden)
        return [record for record in self.index.read_records() if record.revision not in hidden]

    def read_visible_records(self) -> list[DocumentRecord]:
        """Return the records that `scope` allows the collection to serve."""
        return select_served(self.collection, self.list_stored_records(), self.scope)

    def select_served_rows(self, rows: Sequence[PassageRow]) -> list[PassageRow]:
        hidden = set(self.state.hidden)
        visible = [row for row in rows if row.revision not in hidden]
        if self.scope is None:
            return visible
        revisions, manifest = {row.revision for row in visible}, self.manifest
        if manifest is None or not revisions <= manifest.revisions:
            manifest = self.manifest = Manifest(
                self.collection, self.index.read_records(), self.scope
            )
            if not revisions <= manifest.revisions:
                self.is_suspect = True
        return [row for row in visible if row.revision in manifest.served_revisions]


class SnapshotReader:
    def __init__(self, store: Store, scope: Scope | None, expected: set[str]) -> None:
        """`expected` names the collections that have had an index, and is added to."""
        self.store = store
        self._scope = scope
        self._expected = expected
        self._latest: dict[str, Snapshot] = {}
        self._damaged_indexes: set[str] = set()

    def read_collection[T](self, collection: str, reader: Callable[[Snapshot], list[T]]) -> list[T]:
        """Call `reader`, retrying if the index changed meanwhile. Return [] without an index."""

        def read_or_diagnose(snapshot: Snapshot) -> list[T]:
            try:
                result = reader(snapshot)
            except StoreError:
                self._verify_snapshot(snapshot)
                raise
            if snapshot.is_suspect:
                self._verify_snapshot(snapshot)
                snapshot.is_suspect = False
            return result

        return self._read_consistently(collection, read_or_diagnose)

    def verify_collection(self, collection: str) -> IndexState | None:
        """Return the state of an intact index, or None if there has been no index."""
        states = self._read_consistently(collection, lambda each: [self._verify_snapshot(each)])
        return states[0] if states else None

    def is_incomplete(self, collection: str) -> bool:
        """Return whether the index was damaged or being rebuilt at the last read."""
        cached = self._latest.get(collection)
        return cached is not None and (
            cached.state.rebuilding or cached.state.active.index in self._damaged_indexes
        )

    def _verify_snapshot(self, snapshot: Snapshot) -> IndexState:
        try:
            verify_index(self.store, snapshot.collection, snapshot.state)
        except DamagedIndexError:
            if read_index_state(self.store, snapshot.collection) == snapshot.state:
                self._damaged_indexes.add(snapshot.state.active.index)
            raise
        self._damaged_indexes.discard(snapshot.state.active.index)
        return snapshot.state

    def _read_consistently[T](
        self, collection: str, reader: Callable[[Snapshot], list[T]]
    ) -> list[T]:
        deadline = time.monotonic() + READ_TIMEOUT_SECONDS
        # The state is read again afterwards, so the first attempt can use the cached one.
        cached = self._latest.get(collection)
        current_state = cached.state if cached else read_index_state(self.store, collection)
        while state := current_state:
            self._expected.add(collection)
            try:
                result = reader(self._refresh_snapshot(collection, state))
            except StoreError:
                # A change of model may have dropped the index under the reader.
                if (current_state := read_index_state(self.store, collection)) == state:
                    raise
            else:
                if (current_state := read_index_state(self.store, collection)) == state:
                    return result
            if time.monotonic() > deadline:
                raise StoreError(
                    f"Timed out after {READ_TIMEOUT_SECONDS} s reading collection {collection!r}: "
                    "the index changed during every attempt. Retry after the reindex finishes."
                )
        if collection in self._expected:
            raise DamagedIndexError("it was deleted")
        return []

    def get_cached_vocabulary(self, collection: str) -> Vocabulary:
        """Return the vocabulary of the last read, or an empty one before the first."""
        cached = self._latest.get(collection)
        return cached.vocabulary if cached else Vocabulary()

    def _refresh_snapshot(self, collection: str, state: IndexState) -> Snapshot:
        cached = self._latest.get(collection)
        if cached and cached.state == state:
            return cached
        same_index = cached and cached.state.active == state.active
        same_vocabulary = cached and cached.state.vocabulary == state.vocabulary
        snapshot = self._latest[collection] = Snapshot(
            collection,
            self._scope,
            state,
            cached.index if cached and same_index else self.store.get_index(state.active.index),
            cached.vocabulary
            if cached and same_vocabulary
            else Vocabulary.from_store(self.store, collection),
            # A reindex changes the state with every batch, too often to read all records again.
            cached.manifest if cached and same_index and state.unsettled else None,
        )
        return snapshot


def build_passage(
    row: PassageRow, collection: str, score: float = 0.0, closeness: float = 0.0
) -> Passage:
    return Passage(
        id=f"{row.revision}-{row.position}",
        collection=collection,
        source=row.name,
        title=row.title,
        location=row.location,
        url=row.url or None,
        text=row.text,
        score=score,
        closeness=closeness,
    )
