"""Detects an index that has lost files or objects."""

from knowledge.errors import DamagedIndexError
from knowledge.stores.index_state import IndexState
from knowledge.stores.protocols import Store
from knowledge.stores.vocabulary import Vocabulary


def verify_index(store: Store, collection: str, state: IndexState) -> None:
    """Raise `DamagedIndexError` unless the store holds everything that `state` refers to.

    The result is valid only if `state` did not change during the call.
    """
    records, row_count = store.inspect_index(state.active.index)
    hidden = set(state.hidden)
    expected_count = sum(record.passages for record in records if record.revision not in hidden)
    if row_count < expected_count:
        raise DamagedIndexError(f"it holds {row_count} of {expected_count} passages")
    vocabulary = Vocabulary.from_store(store, collection)
    if not state.unsettled and expected_count < vocabulary.passage_count:
        raise DamagedIndexError("document records are missing")
    if not state.unsettled and expected_count and not vocabulary.passage_count:
        raise DamagedIndexError("its vocabulary is missing")
