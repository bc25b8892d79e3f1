"""A collection's index state: the one metadata value whose replacement publishes a change."""

import hashlib
import json

from pydantic import BaseModel

from knowledge.errors import DamagedIndexError, StoreError
from knowledge.stores.protocols import Store

FORMAT_VERSION = 1


class Generation(BaseModel, frozen=True):
    index: str
    model: str


class IndexState(BaseModel, frozen=True):
    format: int = FORMAT_VERSION
    active: Generation
    spare: Generation | None = None
    """Being built for another model, or just replaced and not yet dropped."""
    hidden: tuple[str, ...] = ()
    """Revisions that are being written or deleted. After a crash, all of them are deleted."""
    vocabulary: str = ""
    """A token that changes whenever the stored vocabulary does."""
    unsettled: bool = False
    """Documents have changed since the vocabulary was saved."""
    rebuilding: bool = False
    """This index replaces a damaged one, and not all sources have been read again yet."""
    serial: int = 0
    """Incremented by each write, so that a reader can detect a concurrent change."""

    def require_complete(self) -> None:
        if self.rebuilding:
            raise DamagedIndexError("its rebuild has not finished")


def hash_collection_name(collection: str) -> str:
    """Return a name for `collection` that is valid as a file, table and tenant name."""
    return hashlib.sha256(collection.encode(errors="replace")).hexdigest()[:24]


def read_index_state(store: Store, collection: str) -> IndexState | None:
    serialized = store.read_metadata(f"{hash_collection_name(collection)}-head")
    if serialized is None:
        return None
    try:
        fields = json.loads(serialized)
        if isinstance(fields, dict) and fields.get("format", FORMAT_VERSION) > FORMAT_VERSION:
            raise StoreError(
                "The search index was written by a newer Deskcrew. Upgrade, or reindex into an "
                "empty DESKCREW_DATA_DIR or under another WEAVIATE_PREFIX."
            )
        return IndexState.model_validate(fields)
    except ValueError as error:
        raise DamagedIndexError("its head record is corrupt") from error


def write_index_state(store: Store, collection: str, state: IndexState) -> None:
    store.write_metadata(f"{hash_collection_name(collection)}-head", state.model_dump_json())
