"""References from stored replies to the passages that they cite, and their current status."""

import asyncio
import hashlib
from collections.abc import Callable, Hashable, Iterable
from enum import IntEnum
from functools import lru_cache
from typing import TYPE_CHECKING

from pydantic import BaseModel

from crew.masking import mask_reply
from crew.outcomes import Evidence
from knowledge.errors import StoreError
from knowledge.text import split_sentences

if TYPE_CHECKING:
    from knowledge.knowledge_base import KnowledgeBase

_MAX_CACHED_DOCUMENTS = 256


class ReferenceStatus(IntEnum):
    """Ordered by severity, so `max` gives the status of several references."""

    CURRENT = 0
    CHANGED = 1
    """The collection serves the document, but a sentence of the passage is gone."""
    WITHDRAWN = 2
    """The collection no longer serves the document."""
    UNKNOWN = 3
    """The search store could not be read."""


class PassageReference(BaseModel, frozen=True):
    collection: str
    source: str
    sentence_hashes: frozenset[str]
    """By sentence, because an edit elsewhere in the section moves the passage's boundaries."""


def build_references(citations: Iterable[Evidence]) -> frozenset[PassageReference]:
    """Return a reference for each of `citations` that is a passage of a collection."""
    return frozenset(
        PassageReference(
            collection=citation.collection,
            source=citation.source,
            sentence_hashes=_hash_sentences([citation.text]),
        )
        for citation in citations
        if citation.collection is not None
    )


class ReferenceChecker:
    """Compares references with the index. `get_knowledge_base` is called lazily."""

    def __init__(self, get_knowledge_base: Callable[[], KnowledgeBase]) -> None:
        self._get_knowledge_base = get_knowledge_base
        self._load_cached_hashes = lru_cache(_MAX_CACHED_DOCUMENTS)(self._load_hashes)

    async def get_status(self, references: frozenset[PassageReference]) -> ReferenceStatus:
        """Return the most severe status among `references`."""
        [status] = await self.get_statuses([references])
        return status

    async def get_statuses(
        self, reference_sets: list[frozenset[PassageReference]]
    ) -> list[ReferenceStatus]:
        """Like `get_status` for each set, with one read of each collection's index version."""
        if not any(reference_sets):
            return [ReferenceStatus.CURRENT] * len(reference_sets)
        statuses = await asyncio.to_thread(self._compare_all, frozenset().union(*reference_sets))
        return [
            max((statuses[reference] for reference in references), default=ReferenceStatus.CURRENT)
            for references in reference_sets
        ]

    def _compare_all(
        self, references: frozenset[PassageReference]
    ) -> dict[PassageReference, ReferenceStatus]:
        try:
            versions = {
                collection: self._get_knowledge_base().get_index_version(collection)
                for collection in {reference.collection for reference in references}
            }
            return {
                reference: self._compare_reference(reference, versions[reference.collection])
                for reference in references
            }
        except StoreError:
            return dict.fromkeys(references, ReferenceStatus.UNKNOWN)

    def _compare_reference(self, reference: PassageReference, version: Hashable) -> ReferenceStatus:
        # Citations hold masked text. Masking is slow and seldom changes a passage, so it is second.
        for is_masked in (False, True):
            hashes = self._load_cached_hashes(
                reference.collection, reference.source, version, is_masked
            )
            if not hashes:
                return ReferenceStatus.WITHDRAWN
            if reference.sentence_hashes <= hashes:
                return ReferenceStatus.CURRENT
        return ReferenceStatus.CHANGED

    def _load_hashes(
        self, collection: str, source: str, _version: Hashable, is_masked: bool
    ) -> frozenset[str]:
        """`_version` only keys the cache."""
        texts = (
            passage.text for passage in self._get_knowledge_base().list_passages(collection, source)
        )
        return _hash_sentences(mask_reply(text, [text]) if is_masked else text for text in texts)


def _hash_sentences(texts: Iterable[str]) -> frozenset[str]:
    return frozenset(
        hashlib.blake2b(sentence.strip().encode(errors="replace"), digest_size=6).hexdigest()
        for text in texts
        for sentence in split_sentences(text)
    )
