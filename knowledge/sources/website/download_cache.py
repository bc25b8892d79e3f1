"""The downloads of one scan, kept for `load_content` and the next scan's conditional requests."""

import os
import tempfile
import weakref
from typing import NamedTuple

import httpx


class Download(NamedTuple):
    url: httpx.URL
    filename: str
    etag: bytes
    robots: set[str]
    """The rules of its `X-Robots-Tag` headers."""
    data: bytes


class DownloadCache:
    """Keeps the bodies in one unlinked temporary file, which not even a crash leaves behind."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._entries: dict[str, tuple[Download, int, int]] = {}
        self.etags: dict[httpx.URL, bytes] = {}
        self.failures: dict[str, str] = {}

    def store_download(self, download: Download) -> None:
        entry = download._replace(data=b""), len(download.data), self._file.tell()
        self._entries[str(download.url)] = entry
        self._file.write(download.data)
        self._file.flush()
        if download.etag:
            self.etags[download.url] = download.etag

    def load_download(self, url: str) -> Download | None:
        if url not in self._entries:
            return None
        download, size, offset = self._entries[url]
        return download._replace(data=os.pread(self._file.fileno(), size, offset))
