"""A local directory tree as a document source."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from pydantic import HttpUrl

from knowledge.errors import SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers.formats import is_document
from knowledge.parsers.limits import check_file_size
from knowledge.sources.files import build_document_url, is_hidden
from knowledge.sources.source import Content, Entry
from knowledge.text import escape_surrogates

_ID_PREFIX = "folder:"


class DirectorySource:
    def __init__(self, path: Path | str, base_url: HttpUrl | str | None = None) -> None:
        # Not resolved: a link that is pointed at a new release is still the same source.
        self._path = normalize_path(Path(path))
        self._base_url = base_url
        self._undecodable: dict[str, str] = {}

    @property
    def id(self) -> str:
        return f"{_ID_PREFIX}{self._path}"

    def list_entries(self) -> list[Entry]:
        root = Path(os.path.realpath(self._path))
        try:
            entries = list(self._walk_directory(root, root, "", frozenset()))
        except OSError as error:
            raise SourceUnavailableError(
                f"the directory {error.filename or self._path} cannot be listed: {error.strerror}"
            ) from error
        return sorted(entries, key=lambda entry: entry.name)

    def load_content(self, entry: Entry) -> Content:
        root = Path(os.path.realpath(self._path))
        # Checked again, since the file may have become a link after the scan.
        path = _resolve_within_root(root, root / self._undecodable.get(entry.name, entry.name))
        if path is None:
            raise UnreadableDocumentError("it is a link that leads out of the directory")
        try:
            stat_result = path.stat()
            if not stat.S_ISREG(stat_result.st_mode):
                raise UnreadableDocumentError("it is not a regular file")
            check_file_size(stat_result.st_size)
            return Content(filename=entry.name, data=path.read_bytes())
        except OSError as error:
            raise UnreadableDocumentError(f"it cannot be opened: {error.strerror}") from error

    def _walk_directory(
        self,
        root: Path,
        directory: Path,
        prefix: str,
        ancestors: frozenset[Path],
        mount_point: str = "",
    ) -> Iterator[Entry]:
        ancestors |= {directory}
        with os.scandir(directory) as listing:
            items = [item for item in listing if not is_hidden(item.name)]
        if os.path.ismount(directory):
            mount_point = prefix
        for item in items:
            target = _resolve_within_root(root, Path(item)) if item.is_symlink() else item.path
            if target is None:
                continue
            if item.is_dir():
                if Path(target) not in ancestors:
                    yield from self._walk_directory(
                        root, Path(target), f"{prefix}{item.name}/", ancestors, mount_point
                    )
            elif item.is_file() and is_document(item.name):
                try:
                    yield self._build_entry(prefix + item.name, item.stat(), mount_point)
                except FileNotFoundError:
                    continue

    def _build_entry(self, path: str, stat_result: os.stat_result, mount_point: str) -> Entry:
        name = os.fsencode(path).decode(errors="backslashreplace")
        if name != path:
            self._undecodable[name] = path
        # The change time also moves when a copy restores the modification time.
        version = f"{stat_result.st_size}-{stat_result.st_mtime_ns}-{stat_result.st_ctime_ns}"
        return Entry(
            name=name,
            version=version,
            url=build_document_url(name, self._base_url),
            mount_point=escape_surrogates(mount_point),
        )


def parse_file_size(version: str) -> str:
    """Return the size in bytes that starts the `Entry.version` of a file or an S3 object."""
    return version.partition("-")[0]


def normalize_path(path: Path) -> Path:
    return Path(os.path.normpath(path.expanduser().absolute()))


def get_directory(source_id: str) -> Path | None:
    """Return the directory of a `DirectorySource` id, or None for any other `source_id`."""
    return Path(source_id.removeprefix(_ID_PREFIX)) if source_id.startswith(_ID_PREFIX) else None


def is_missing_directory(source_id: str) -> bool:
    directory = get_directory(source_id)
    return directory is not None and not os.access(directory, os.F_OK)


def _resolve_within_root(root: Path, path: Path) -> Path | None:
    """Resolve `path`. Return None if it is outside `root`, hidden, or a symlink loop."""
    target = Path(os.path.realpath(path))
    if not target.is_relative_to(root) or target.is_symlink():
        return None
    # Kubernetes mounts each file as a link into a directory named `..` and a date.
    parts = (part for part in target.relative_to(root).parts if not part.startswith(".."))
    return None if any(map(is_hidden, parts)) else target
