"""Result types of search and indexing."""

from typing import Literal

from pydantic import BaseModel


class Turn(BaseModel, frozen=True):
    """An earlier message of the conversation."""

    role: Literal["user", "assistant"]
    text: str


class Passage(BaseModel, frozen=True):
    id: str
    collection: str
    source: str
    """The document's name in its source."""
    title: str
    location: str = ""
    """Heading path, page, slide or sheet."""
    url: str | None = None
    text: str
    score: float = 0.0
    closeness: float = 0.0
    """The cosine similarity of its embedding to the question's."""


class SearchResult(BaseModel, frozen=True):
    passages: tuple[Passage, ...] = ()
    """Sorted by descending score. They are the model's context."""
    confidence: float = 0.0
    """The estimated probability that `passages` answer the question."""
    by_meaning: bool = False
    """Whether `confidence` is the semantic estimate, not the lexical one."""


class Quotation(BaseModel, frozen=True):
    text: str
    """Verbatim sentences, lines or table rows of `passage`."""
    passage: Passage
    """Includes the adjacent lines into which a quoted list or code block extends."""
    confidence: float = 0.0
    """The estimated probability that the quotations of its reply answer the question."""


class IndexFailure(BaseModel, frozen=True):
    name: str
    reason: str


class IndexProgress(BaseModel, frozen=True):
    collection: str
    done: int
    total: int


class IndexReport(BaseModel, frozen=True):
    """The result of indexing one collection. All counts are numbers of documents."""

    collection: str
    added: int = 0
    changed: int = 0
    removed: int = 0
    unchanged: int = 0
    failed: tuple[IndexFailure, ...] = ()
    """Documents that could not be read or written, and sources that could not be listed."""
    warnings: tuple[IndexFailure, ...] = ()
    """Parts left out of documents that were indexed in this run, such as a scanned page."""
    skipped: tuple[IndexFailure, ...] = ()
    """Documents read in this run that must not be served, such as drafts."""
    removals_held: int = 0
    """Documents that are missing from their source, and whose removal awaits confirmation."""
    held_names: tuple[str, ...] = ()
    """The first of the documents that `removals_held` counts, sorted by name."""
    incomplete: bool = False
    """A whole source failed, or the store rejected a write."""
    rebuilt: bool = False
    """The index was damaged, and this run rebuilt it."""


class DocumentState(BaseModel, frozen=True):
    collection: str
    name: str
    title: str = ""
    url: str | None = None
    passages: int = 0
    error: str | None = None
    warnings: tuple[str, ...] = ()
    held: bool = False
    """Missing from its source, and served until an admin confirms its removal."""
