"""File name filters and citation URLs, shared by the directory and S3 sources."""

from urllib.parse import quote

from knowledge.parsers.formats import is_document


def is_hidden(part: str) -> bool:
    """Return whether `part` is a dot file, an Office lock file, or archiver or NAS metadata."""
    return part.startswith((".", "~$")) or part in {"__MACOSX", "@eaDir", "lost+found"}


def is_indexable(name: str) -> bool:
    return is_document(name) and not any(map(is_hidden, name.split("/")))


def build_document_url(name: str, base_url: object | None) -> str | None:
    return f"{str(base_url).rstrip('/')}/{quote(name)}" if base_url else None
