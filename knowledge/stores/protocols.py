"""The protocols that a search store implements.

No transactions are required. A document's record and passages are written under a new revision,
and the collection's `IndexState`, a single metadata value, lists the hidden revisions.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import NamedTuple, Protocol

from pydantic import BaseModel

from knowledge.embedding.embedder import Vectors


class DocumentRecord(BaseModel, frozen=True):
    """One document in the manifest."""

    revision: str
    source_id: str
    name: str
    version: str = ""
    digest: str = ""
    title: str = ""
    url: str | None = None
    passages: int = 0
    error: str | None = None
    warnings: tuple[str, ...] = ()
    held: bool = False
    """Missing from its source, and awaiting confirmation of its removal."""
    mount_point: str = ""
    """See `Entry.mount_point`."""
    override_host: str | None = None
    """The indexer's `Scope.host_id`, if the source directory did not come from the policy file."""


class PassageRow(NamedTuple):
    """One passage. A tuple, because each search builds a hundred of them."""

    revision: str
    position: int
    name: str
    title: str
    location: str
    url: str
    text: str
    terms: str
    """From `build_term_lines`. Stores add no analysis of their own, so they match identically."""
    vector: Vectors


class Index(Protocol):
    """The documents of one collection under one embedding model, apart from all others."""

    def create_storage(self, dimensions: int) -> None:
        """Idempotent."""

    def drop_storage(self) -> None:
        """Idempotent."""

    def add_rows(self, rows: Sequence[PassageRow]) -> dict[str, str]:
        """Insert `rows`. Return the reason for each revision of which any row was rejected."""

    def put_records(self, records: Sequence[DocumentRecord]) -> None:
        """Upsert `records` by revision."""

    def delete_revisions(self, revisions: Sequence[str]) -> None:
        """Delete the passages and records of `revisions`."""

    def read_records(self) -> list[DocumentRecord]: ...

    def read_rows(self, revisions: Sequence[str]) -> Iterator[PassageRow]:
        """Yield the passages of `revisions`, in any order."""

    def search_rows(self, terms: Sequence[str], vector: Vectors, limit: int) -> list[PassageRow]:
        """Return about `limit` candidates by BM25 and by vector. A repeated term weighs more."""

    def optimize_storage(self) -> None:
        """Compact and index recent writes. They are searchable without it."""


class Store(Protocol):
    """Every method, here and in `Index`, fails with `StoreError`."""

    def describe_backend(self) -> str: ...

    def prepare(self) -> None:
        """Create the store's directory or classes if they are missing."""

    def get_index(self, name: str) -> Index: ...

    def list_indexes(self) -> set[str]:
        """Return the name of every index of which any part exists."""

    def inspect_index(self, name: str) -> tuple[list[DocumentRecord], int]:
        """Return the records and the row count of the index `name`, bypassing all caches.

        Raise `DamagedIndexError` if a part of it is missing or corrupt.
        """

    def read_metadata(self, name: str) -> str | None:
        """Return the latest value of `name` from any process, or None if it is unset."""

    def write_metadata(self, name: str, value: str) -> None:
        """Set `name` to `value` atomically."""

    def hold_lock(self, name: str) -> AbstractContextManager[Callable[[], None]]:
        """Acquire the lock `name`, blocking. Yield a function that raises if the lock was lost."""

    def close(self) -> None: ...
