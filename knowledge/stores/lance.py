"""The embedded store: LanceDB tables and small files in the data directory."""

import os
import re
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta
from functools import cached_property
from pathlib import Path
from typing import Final, cast

import lancedb
import numpy as np
import pyarrow as pa
from filelock import FileLock
from lancedb.db import LanceDBConnection
from lancedb.index import FTS, IvfSq
from lancedb.query import LanceVectorQueryBuilder, MatchQuery

from knowledge.atomic_file import open_atomic
from knowledge.embedding.embedder import Vectors
from knowledge.errors import DamagedIndexError, StoreError
from knowledge.stores.in_memory import InMemoryTable
from knowledge.stores.protocols import DocumentRecord, PassageRow

# A smaller table is searched in memory, and a larger one gets a vector index.
MIN_VECTOR_INDEX_ROWS = 4000
# It orders unit vectors as their dot product does, and the index scans it four times as fast.
DISTANCE_METRIC: Final = "l2"
CACHE_BYTES = 64 * 2**20
BUFFER_BYTES = 8 * 2**20
# Searches in other processes may still be reading a version that was just replaced.
OLD_VERSION_RETENTION = timedelta(minutes=1)
COLUMNS = list(PassageRow._fields)
# EPERM, ENOMEM, EACCES, ENFILE, EMFILE and ENOSPC describe the host, not the index's files.
_HOST_ERROR = re.compile(r"os error (1|12|13|23|24|28)\)")


@contextmanager
def _translate_errors() -> Iterator[None]:
    try:
        yield
    except (OSError, RuntimeError, ValueError) as error:
        raise StoreError(
            f"The embedded index failed: {error}. Check that DESKCREW_DATA_DIR is writable "
            "and its disk is not full."
        ) from error


class LanceStore:
    @_translate_errors()
    def __init__(self, directory: Path) -> None:
        # By default, building an index reads far ahead, and so takes memory for the whole table.
        for name in ("LANCE_DEFAULT_IO_BUFFER_SIZE", "LANCE_SHUFFLE_BATCH_BYTES"):
            os.environ.setdefault(name, str(BUFFER_BYTES))
        self._directory = directory
        self.prepare()
        self._database = self._connect()

    def _connect(self) -> lancedb.DBConnection:
        return lancedb.connect(
            self._directory,
            read_consistency_interval=timedelta(0),
            session=lancedb.Session(CACHE_BYTES, CACHE_BYTES // 4),
        )

    @_translate_errors()
    def prepare(self) -> None:
        self._directory.mkdir(parents=True, exist_ok=True)

    def describe_backend(self) -> str:
        return f"LanceDB {lancedb.__version__} in {self._directory}"

    def get_index(self, name: str) -> LanceIndex:
        return LanceIndex(self._database, name)

    @_translate_errors()
    def list_indexes(self) -> set[str]:
        return {table.rpartition("-")[0] for table in self._database.list_tables().tables}

    @_translate_errors()
    def inspect_index(self, name: str) -> tuple[list[DocumentRecord], int]:
        # A new session has cached no file's metadata.
        index = LanceIndex(self._connect(), name)
        try:
            return index.read_records(), index.scan_passages()
        except StoreError as error:
            if _HOST_ERROR.search(str(error)):
                raise
            raise DamagedIndexError("files in index/ are missing or corrupt") from error

    @_translate_errors()
    def read_metadata(self, name: str) -> str | None:
        try:
            return (self._directory / f"{name}.json").read_text("utf-8", "replace")
        except FileNotFoundError:
            return None

    @_translate_errors()
    def write_metadata(self, name: str, value: str) -> None:
        with open_atomic(self._directory / f"{name}.json", mode=0o666) as file:
            file.write(value.encode())

    @contextmanager
    def hold_lock(self, name: str) -> Iterator[Callable[[], None]]:
        with _translate_errors():
            lock = FileLock(self._directory / f"{name}.lock").acquire()
        with lock:
            # The system keeps a file lock for as long as its process lives.
            yield lambda: None

    def close(self) -> None:
        """LanceDB keeps no connection open."""


class LanceIndex:
    def __init__(self, database: lancedb.DBConnection, name: str) -> None:
        self._database = database
        self._passages_name = f"{name}-passages"
        self._records_name = f"{name}-records"
        self._load_lock = threading.Lock()
        self._in_memory_table: InMemoryTable | None = None
        self._in_memory_version = -1

    @cached_property
    def _passages(self) -> lancedb.table.Table:
        return self._database.open_table(self._passages_name)

    @cached_property
    def _records(self) -> lancedb.table.Table:
        return self._database.open_table(self._records_name)

    @_translate_errors()
    def create_storage(self, dimensions: int) -> None:
        types = dict.fromkeys(COLUMNS, pa.string()) | {
            "position": pa.int32(),
            "vector": pa.list_(pa.float32(), dimensions),
        }
        records = pa.schema({"revision": pa.string(), "record": pa.string()})
        self._database.create_table(self._records_name, schema=records, exist_ok=True)
        self._database.create_table(self._passages_name, schema=pa.schema(types), exist_ok=True)
        verbatim_tokenizer = FTS(
            base_tokenizer="whitespace",
            max_token_length=None,
            lower_case=False,
            stem=False,
            remove_stop_words=False,
            ascii_folding=False,
        )
        self._passages.create_index("terms", config=verbatim_tokenizer)

    @_translate_errors()
    def drop_storage(self) -> None:
        for name in (self._records_name, self._passages_name):
            cast(LanceDBConnection, self._database).drop_table(name, ignore_missing=True)

    def add_rows(self, rows: Sequence[PassageRow]) -> dict[str, str]:
        try:
            with _translate_errors():
                columns = [list(column) for column in zip(*rows, strict=True)]
                self._passages.add(pa.table(columns, schema=self._passages.schema))
        except StoreError as error:
            return dict.fromkeys((row.revision for row in rows), str(error))
        return {}

    @_translate_errors()
    def put_records(self, records: Sequence[DocumentRecord]) -> None:
        merge = self._records.merge_insert("revision")
        merge.when_matched_update_all().when_not_matched_insert_all().execute(
            [{"revision": each.revision, "record": each.model_dump_json()} for each in records]
        )

    @_translate_errors()
    def delete_revisions(self, revisions: Sequence[str]) -> None:
        self._passages.delete(_build_revision_filter(revisions))
        self._records.delete(_build_revision_filter(revisions))

    @_translate_errors()
    def read_records(self) -> list[DocumentRecord]:
        stored = self._records.to_arrow()["record"].to_pylist()
        return [DocumentRecord.model_validate_json(record) for record in stored]

    def read_rows(self, revisions: Sequence[str]) -> Iterator[PassageRow]:
        with _translate_errors():
            query = self._passages.search().where(_build_revision_filter(revisions)).limit(None)
            yield from _convert_to_rows(query.to_arrow())

    @_translate_errors()
    def search_rows(self, terms: Sequence[str], vector: Vectors, limit: int) -> list[PassageRow]:
        if in_memory_table := self._load_in_memory_table():
            return in_memory_table.search_rows(terms, vector, limit // 2)
        vector_query = cast(LanceVectorQueryBuilder, self._passages.search(vector))
        rows = _convert_to_rows(
            vector_query.distance_type(DISTANCE_METRIC).limit(limit // 2).to_arrow()
        )
        if terms:
            # Its defaults are given by position, which mypy does not recognise.
            query = MatchQuery(" ".join(terms), "terms")  # type: ignore[call-arg]
            text_query = self._passages.search(query)
            rows += _convert_to_rows(text_query.limit(limit // 2).to_arrow())
        return list({(row.revision, row.position): row for row in rows}.values())

    @_translate_errors()
    def scan_passages(self) -> int:
        """Return the row count, after reading from every data file and search index."""
        table = self._passages
        row_count = table.search().select(["position"]).limit(None).to_arrow().num_rows
        table.search("probe", query_type="fts").limit(1).to_arrow()
        if row_count >= MIN_VECTOR_INDEX_ROWS:
            table.search(np.ones(table.schema.field("vector").type.list_size)).limit(1).to_arrow()
        return int(row_count)

    def _load_in_memory_table(self) -> InMemoryTable | None:
        with self._load_lock:
            if (version := self._passages.version) != self._in_memory_version:
                is_small = self._passages.count_rows() < MIN_VECTOR_INDEX_ROWS
                self._in_memory_table = (
                    InMemoryTable(_convert_to_rows(self._passages.to_arrow())) if is_small else None
                )
                self._in_memory_version = version
            return self._in_memory_table

    @_translate_errors()
    def optimize_storage(self) -> None:
        for table in (self._passages, self._records):
            table.optimize(cleanup_older_than=OLD_VERSION_RETENTION)
        row_count = self._passages.count_rows()
        has_vector_index = any("vector" in index.columns for index in self._passages.list_indices())
        if row_count >= MIN_VECTOR_INDEX_ROWS and not has_vector_index:
            self._passages.create_index(
                "vector", config=IvfSq(DISTANCE_METRIC, target_partition_size=MIN_VECTOR_INDEX_ROWS)
            )


def _build_revision_filter(revisions: Sequence[str]) -> str:
    # Revisions are generated UUIDs, never a user's text.
    return "revision IN ({})".format(", ".join(f"'{revision}'" for revision in revisions))


def _convert_to_rows(table: pa.Table) -> list[PassageRow]:
    if not table.num_rows:
        return []
    flat = table["vector"].combine_chunks().flatten()
    vectors = np.asarray(flat).reshape(table.num_rows, -1)
    columns = [table[name].to_pylist() for name in COLUMNS[:-1]]
    return [PassageRow(*values) for values in zip(*columns, vectors, strict=True)]
