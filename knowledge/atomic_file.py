"""Writes a file so that readers see either its previous content or all of the new content."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO


@contextmanager
def open_atomic(
    path: Path, *, mode: int = 0o600, staging_directory: Path | None = None
) -> Iterator[BinaryIO]:
    """Yield a temporary file that is synced and renamed to `path` unless the block raises.

    The umask applies to `mode`. `staging_directory` defaults to the parent of `path` and must
    be on the same file system.
    """
    parent = staging_directory or path.parent
    with tempfile.TemporaryDirectory(dir=parent, prefix=".deskcrew-") as directory:
        temporary_path = Path(directory, "partial")
        temporary_path.touch(mode=mode)
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(path)
