"""The Weaviate store. Each index is a tenant, so no query can reach another collection."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np
from weaviate.classes.config import Configure, DataType, Property, StopwordsPreset, Tokenization
from weaviate.classes.data import DataObject
from weaviate.classes.query import Filter, HybridFusion
from weaviate.collections import Collection
from weaviate.exceptions import UnexpectedStatusCodeError, WeaviateInsertManyAllFailedError
from weaviate.util import generate_uuid5

from knowledge.embedding.embedder import Vectors
from knowledge.errors import DamagedIndexError, StoreError
from knowledge.settings import WeaviateSettings
from knowledge.stores.protocols import DocumentRecord, PassageRow
from knowledge.stores.weaviate_connection import connect_to_weaviate, translate_errors
from knowledge.stores.weaviate_lock import hold_lock

PAGE_SIZE = 1000


def _build_stored_property(name: str) -> Property:
    return Property(
        name=name, data_type=DataType.TEXT, index_filterable=False, index_searchable=False
    )


def _build_key_property(name: str) -> Property:
    return Property(
        name=name, data_type=DataType.TEXT, tokenization=Tokenization.FIELD, index_searchable=False
    )


class WeaviateStore:
    def __init__(self, settings: WeaviateSettings) -> None:
        self._client = connect_to_weaviate(settings)
        self._prefix = settings.prefix
        try:
            self.prepare()
        except StoreError:
            self.close()
            raise

    @translate_errors()
    def prepare(self) -> None:
        prefix = self._prefix
        terms = Property(
            name="terms",
            data_type=DataType.TEXT,
            tokenization=Tokenization.WHITESPACE,
            index_filterable=False,
        )
        position = Property(name="position", data_type=DataType.INT)
        stored_properties = [
            _build_stored_property(name) for name in ("name", "title", "location", "url", "text")
        ]
        self._metadata = self._ensure_class(
            f"{prefix}Note",
            [_build_key_property("name"), _build_stored_property("value")],
            tenants=False,
        )
        self._records = self._ensure_class(
            f"{prefix}Document", [_build_key_property("revision"), _build_stored_property("record")]
        )
        self._passages = self._ensure_class(
            f"{prefix}Passage",
            [_build_key_property("revision"), position, *stored_properties, terms],
        )

    def _ensure_class(
        self, name: str, properties: list[Property], *, tenants: bool = True
    ) -> Collection:
        classes = self._client.collections
        if not classes.exists(name):
            try:
                classes.create(
                    name,
                    properties=properties,
                    vector_config=Configure.Vectors.self_provided(),
                    multi_tenancy_config=Configure.multi_tenancy(enabled=tenants),
                    inverted_index_config=Configure.inverted_index(
                        stopwords_preset=StopwordsPreset.NONE
                    ),
                )
            except UnexpectedStatusCodeError:
                # Another process may have been first.
                if not classes.exists(name):
                    raise
        return classes.use(name)

    @translate_errors()
    def describe_backend(self) -> str:
        return f"Weaviate {self._client.get_meta()['version']}"

    def get_index(self, name: str) -> WeaviateIndex:
        return WeaviateIndex(
            self._passages.with_tenant(name), self._records.with_tenant(name), name
        )

    @translate_errors()
    def list_indexes(self) -> set[str]:
        return {*self._passages.tenants.get(), *self._records.tenants.get()}

    @translate_errors()
    def inspect_index(self, name: str) -> tuple[list[DocumentRecord], int]:
        self._require_ready()
        for objects in (self._passages, self._records):
            if not (objects.exists() and objects.tenants.exists(name)):
                self._require_ready()
                raise DamagedIndexError(
                    f"the Weaviate class {objects.name} or its tenant is missing"
                )
        totals = self._passages.with_tenant(name).aggregate.over_all(total_count=True)
        return self.get_index(name).read_records(), totals.total_count or 0

    def _require_ready(self) -> None:
        # A starting server returns "not found" for every object, as if nothing were indexed.
        if not self._client.is_ready():
            raise StoreError("Weaviate is still starting. Try again in a moment.")

    @translate_errors()
    def read_metadata(self, name: str) -> str | None:
        # HTTP first, which fails immediately if the server is down; gRPC retries for a minute.
        if not self._metadata.data.exists(generate_uuid5(name)):
            self._require_ready()
            if not self._metadata.data.exists(generate_uuid5(name)):
                return None
        return str(
            self._metadata.query.fetch_object_by_id(generate_uuid5(name)).properties["value"]
        )

    @translate_errors()
    def write_metadata(self, name: str, value: str) -> None:
        # Only a batch adds or replaces in one step. It raises if its one object is rejected.
        self._metadata.data.insert_many(
            [DataObject({"name": name, "value": value}, generate_uuid5(name))]
        )

    def hold_lock(self, name: str) -> AbstractContextManager[Callable[[], None]]:
        return hold_lock(self._metadata, f"{name}-lock")

    def close(self) -> None:
        self._client.close()


class WeaviateIndex:
    def __init__(self, passages: Collection, records: Collection, tenant: str) -> None:
        self._passages = passages
        self._records = records
        self._tenant = tenant

    @translate_errors()
    def create_storage(self, dimensions: int) -> None:
        """A tenant takes its dimensions from its first vector."""
        for objects in (self._passages, self._records):
            if not objects.tenants.exists(self._tenant):
                objects.tenants.create(self._tenant)

    @translate_errors()
    def drop_storage(self) -> None:
        for objects in (self._records, self._passages):
            objects.tenants.remove(self._tenant)

    @translate_errors()
    def add_rows(self, rows: Sequence[PassageRow]) -> dict[str, str]:
        rejections: dict[str, str] = {}
        for start in range(0, len(rows), PAGE_SIZE):
            page = rows[start : start + PAGE_SIZE]
            for index, reason in _insert_batch(
                self._passages, [_build_data_object(row) for row in page]
            ).items():
                rejections[page[index].revision] = f"Weaviate refused a passage: {reason}"
        return rejections

    @translate_errors()
    def put_records(self, records: Sequence[DocumentRecord]) -> None:
        objects = [
            DataObject({"revision": each.revision, "record": each.model_dump_json()}, each.revision)
            for each in records
        ]
        for reason in _insert_batch(self._records, objects).values():
            raise StoreError(f"Weaviate refused a document's record: {reason}")

    @translate_errors()
    def delete_revisions(self, revisions: Sequence[str]) -> None:
        revision_filter = Filter.by_property("revision").contains_any(list(revisions))
        for objects in (self._passages, self._records):
            # One call deletes at most the server's QUERY_MAXIMUM_RESULTS.
            while (result := objects.data.delete_many(revision_filter)).matches:
                if result.failed:
                    raise StoreError(f"Weaviate failed to delete {result.failed} objects.")

    @translate_errors()
    def read_records(self) -> list[DocumentRecord]:
        stored = self._records.iterator(return_properties=["record"], cache_size=PAGE_SIZE)
        return [
            DocumentRecord.model_validate_json(str(each.properties["record"])) for each in stored
        ]

    def read_rows(self, revisions: Sequence[str]) -> Iterator[PassageRow]:
        # Offsets end at the server's QUERY_MAXIMUM_RESULTS, so pages are ranges of positions.
        revision_filter = Filter.by_property("revision").contains_any(list(revisions))
        position = Filter.by_property("position")
        step, start = max(1, 5 * PAGE_SIZE // len(revisions)), 0
        with translate_errors():
            while page := self._passages.query.fetch_objects(
                filters=revision_filter
                & position.greater_or_equal(start)
                & position.less_than(start + step),
                limit=step * len(revisions),
                include_vector=True,
            ).objects:
                yield from map(_convert_to_row, page)
                start += step

    @translate_errors()
    def search_rows(self, terms: Sequence[str], vector: Vectors, limit: int) -> list[PassageRow]:
        response = self._passages.query.hybrid(
            " ".join(terms),
            vector=vector.tolist(),
            alpha=0.5 if terms else 1,
            query_properties=["terms"],
            fusion_type=HybridFusion.RANKED,
            limit=limit,
            include_vector=True,
        )
        return [_convert_to_row(each) for each in response.objects]

    def optimize_storage(self) -> None:
        """Weaviate indexes as it writes."""


def _insert_batch(target: Collection, objects: Sequence[DataObject[Any, None]]) -> dict[int, str]:
    """Insert `objects`. Return errors by index, since the request succeeds even if some fail."""
    try:
        errors = target.data.insert_many(objects).errors
    except WeaviateInsertManyAllFailedError as error:
        return dict.fromkeys(range(len(objects)), error.message[:300])
    return {index: error.message[:300] for index, error in errors.items()}


def _build_data_object(row: PassageRow) -> DataObject[Any, None]:
    properties = row._asdict()
    vector = properties.pop("vector").tolist()
    uuid = generate_uuid5(row.position, row.revision + "/")
    return DataObject(properties, uuid, {"default": vector})


def _convert_to_row(stored: Any) -> PassageRow:
    return PassageRow(**stored.properties, vector=np.array(stored.vector["default"], np.float32))
