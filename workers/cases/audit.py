"""An append-only log of who asked, edited and decided, and of what ran."""

import csv
import io
import json
import unicodedata
from collections.abc import AsyncIterator, Collection, Iterable
from datetime import datetime
from typing import Any

from pydantic import BaseModel, JsonValue
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

_STREAM_KEY = "deskcrew:audit"
_PAGE_SIZE = 500


class AuditEntry(BaseModel, frozen=True):
    at: datetime
    subject: str
    """The id of a case, a user or a chat, or the key of a setting."""
    action: str
    actor: str = ""
    """A user's qualified id. Empty if a worker acted."""
    actor_name: str = ""
    collections: tuple[str, ...] = ()
    version: int = 1
    tool: str = ""
    arguments: dict[str, JsonValue] | None = None
    detail: str = ""


class AuditLog:
    """Entries are written in the transaction of the change that they record."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    def add_to_pipeline(self, transaction: Pipeline, entry: AuditEntry) -> None:
        transaction.xadd(_STREAM_KEY, {"entry": entry.model_dump_json()})

    async def append(self, entry: AuditEntry) -> None:
        transaction = self._redis.pipeline()
        self.add_to_pipeline(transaction, entry)
        await transaction.execute()

    async def read_entries(
        self, collections: Collection[str] | None = None, subject: str | None = None
    ) -> AsyncIterator[AuditEntry]:
        """Yield entries oldest first, filtered by `subject` and to those within `collections`."""
        start = "-"
        while True:
            page: Any = await self._redis.xrange(_STREAM_KEY, start, count=_PAGE_SIZE)
            if not page:
                return
            start = f"({page[-1][0]}"
            for _, fields in page:
                entry = AuditEntry.model_validate_json(fields["entry"])
                is_permitted = collections is None or set(entry.collections) <= set(collections)
                if is_permitted and subject in (None, entry.subject):
                    yield entry

    async def export_jsonl(self, collections: Collection[str] | None = None) -> AsyncIterator[str]:
        async for entry in self.read_entries(collections):
            # ASCII, because some readers also end a line at U+2028.
            yield json.dumps(entry.model_dump(mode="json")) + "\n"

    async def export_csv(self, collections: Collection[str] | None = None) -> AsyncIterator[str]:
        # Without the byte order mark, Excel does not read the file as UTF-8.
        yield "\ufeff" + _format_csv_row(AuditEntry.model_fields)
        async for entry in self.read_entries(collections):
            values = entry.model_dump(mode="json")
            yield _format_csv_row(
                value if name == "at" else _escape_csv_cell(value) for name, value in values.items()
            )


def _escape_csv_cell(value: JsonValue) -> str:
    """Prefix an apostrophe, so that a spreadsheet parses no formula, number or date."""
    if value is None:
        return ""
    if not isinstance(value, str):
        return json.dumps(value, ensure_ascii=False)
    first = unicodedata.normalize("NFKC", value[:1])
    return value if not value or first.isalpha() else f"'{value}"


def _format_csv_row(cells: Iterable[str]) -> str:
    line = io.StringIO()
    csv.writer(line, quoting=csv.QUOTE_ALL).writerow(cells)
    return line.getvalue()
