"""Failures of reading, indexing and search. Each message names the cause and the fix."""


class KnowledgeError(Exception):
    """Safe to show to an operator or an admin."""


class UnreadableDocumentError(KnowledgeError):
    """One document is rejected; the others are still indexed. The message omits its name."""


class SourceUnavailableError(KnowledgeError):
    """A source could not be listed completely, so none of its documents may be pruned."""


class StoreError(KnowledgeError):
    """The search store is unreachable or rejected a request."""


class DamagedIndexError(StoreError):
    """The store responds, but a collection's index is corrupt or incomplete."""

    def __init__(self, cause: str) -> None:
        super().__init__(
            f"The search index is damaged: {cause}. A running service rebuilds it from the "
            "sources; otherwise run `deskcrew index`."
        )
