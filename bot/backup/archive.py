"""The backup file: gzipped JSON Lines, a header and then one key a line."""

import gzip
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import IO, Literal

from pydantic import AwareDatetime, BaseModel, TypeAdapter, ValidationError

from bot.backup.entries import Entry
from bot.errors import SetupError
from bot.storage.schema_version import SCHEMA_VERSION, require_schema_version

# A restore is one transaction, and by default Redis rejects a larger one.
MAX_BACKUP_BYTES = 1024**3
_MAX_HEADER_BYTES = 4096


@dataclass(frozen=True)
class Backup:
    made_at: datetime
    entries: Sequence[Entry]


class _FormatHeader(BaseModel):
    """The header fields that every format version has."""

    kind: Literal["deskcrew-backup"]
    format: int


class _Header(_FormatHeader):
    made_at: AwareDatetime
    keys: int


def write_backup(backup: Backup, file: IO[bytes]) -> None:
    header = _Header(
        kind="deskcrew-backup",
        format=SCHEMA_VERSION,
        made_at=backup.made_at,
        keys=len(backup.entries),
    )
    with gzip.GzipFile("", "wb", compresslevel=4, fileobj=file) as gzip_file:
        for line in (header, *backup.entries):
            gzip_file.write(line.model_dump_json().encode() + b"\n")
        if gzip_file.tell() > MAX_BACKUP_BYTES:
            raise SetupError(
                "The data is over 1 GiB, which a restore could not take. Use Redis's own snapshots."
            )


def read_backup(file: IO[bytes]) -> Backup:
    """Read and validate all of `file`, including gzip's checksum."""
    entry_adapter: TypeAdapter[Entry] = TypeAdapter(Entry)
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as gzip_file:
            first_line = gzip_file.readline(_MAX_HEADER_BYTES)
            require_schema_version(
                _FormatHeader.model_validate_json(first_line).format, "This backup"
            )
            header = _Header.model_validate_json(first_line)
            entries = [entry_adapter.validate_json(line) for line in _read_lines(gzip_file)]
    except (gzip.BadGzipFile, EOFError, zlib.error, ValidationError) as error:
        raise _build_corruption_error() from error
    if not header.keys == len(entries) == len({entry.key for entry in entries}):
        raise _build_corruption_error()
    return Backup(header.made_at, entries)


def _read_lines(gzip_file: gzip.GzipFile) -> Iterator[bytes]:
    while line := gzip_file.readline(MAX_BACKUP_BYTES + 1 - gzip_file.tell()):
        if gzip_file.tell() > MAX_BACKUP_BYTES:
            raise SetupError("This file unpacks to over 1 GiB, which no backup does.")
        yield line


def _build_corruption_error() -> SetupError:
    return SetupError(
        "This file is damaged, or is not a Deskcrew backup. Nothing was changed. Give the file "
        "as `deskcrew backup` wrote it, still compressed."
    )
