"""Recognizes files that were moved, whose absence is no sign of an incomplete source."""

import hashlib
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from knowledge.errors import KnowledgeError
from knowledge.sources.directory import DirectorySource, parse_file_size
from knowledge.stores.protocols import DocumentRecord


def find_moved_revisions(
    directories: Iterable[Path], records: Sequence[DocumentRecord]
) -> set[str]:
    """Return the revisions of `records` whose content exists in `directories`, under any name."""
    sizes = {parse_file_size(record.version.partition(" ")[2]) for record in records}
    digests: set[str] = set()
    for source in map(DirectorySource, directories):
        with suppress(KnowledgeError):
            for entry in source.list_entries():
                if parse_file_size(entry.version) in sizes:
                    with suppress(KnowledgeError):
                        digests.add(hashlib.sha256(source.load_content(entry).data).hexdigest())
    return {record.revision for record in records if record.digest.partition(" ")[2] in digests}
