"""The protocol between the indexer and a document source."""

from collections.abc import Iterable
from typing import Protocol

from pydantic import BaseModel

LEARNED_SOURCE_ID = "learned"
UNKNOWN_VERSION = "unavailable"
"""The `Entry.version` of a document whose server is down. Its indexed passages are kept."""


class Entry(BaseModel, frozen=True):
    name: str
    """Unique in its source, and what a citation shows: a relative path, a key or a URL."""
    version: str
    """Cheap to compute, and different whenever the content may have changed."""
    url: str | None = None
    mount_point: str = ""
    """The subdirectory of the source at which the file's file system is mounted, if any."""


class Content(BaseModel, frozen=True):
    filename: str
    """Its extension selects the parser."""
    data: bytes
    base_url: str | None = None
    """The URL against which relative links are resolved."""


class Source(Protocol):
    @property
    def id(self) -> str:
        """Stable across runs. Pruning never reaches beyond the source that was scanned."""

    def list_entries(self) -> Iterable[Entry]:
        """Return every document. Raise `SourceUnavailableError` rather than a partial list."""

    def load_content(self, entry: Entry) -> Content:
        """Return the content of `entry`, or raise `UnreadableDocumentError`."""
