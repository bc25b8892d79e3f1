"""The records of one collection that the current settings allow it to serve."""

from collections.abc import Sequence
from functools import cache, partial

from knowledge.sources.scope import Scope
from knowledge.stores.protocols import DocumentRecord


def select_served(
    collection: str, records: Sequence[DocumentRecord], scope: Scope | None
) -> list[DocumentRecord]:
    """Without `scope`, return all `records`."""
    if scope is None:
        return list(records)
    get_filter = cache(partial(scope.create_filter, collection))
    return [each for each in records if get_filter(each.source_id, each.override_host)(each.name)]


class Manifest:
    """A cache of which revisions are served, so that a search reads no records."""

    def __init__(
        self, collection: str, records: Sequence[DocumentRecord], scope: Scope | None
    ) -> None:
        self.revisions = {record.revision for record in records}
        self.served_revisions = {
            each.revision for each in select_served(collection, records, scope)
        }
