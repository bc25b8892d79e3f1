"""Writes exactly one complete file for each approved action."""

from pathlib import Path

from crew.tools.tool import ToolError
from knowledge.atomic_file import open_atomic


def write_file_once(path: Path, content: bytes) -> None:
    """Write `content` unless `path` exists. Raise `ToolError` if no file was written."""
    try:
        if path.is_file():
            return
        path.parent.mkdir(parents=True, exist_ok=True)
        # Staged outside the target directory, so that a crash leaves no partial file in it.
        with open_atomic(path, staging_directory=path.parent.parent) as file:
            file.write(content)
    except OSError as error:
        if not path.is_file():
            raise ToolError(f"Could not write to {path.parent.name}/: {error.strerror}.") from None
