"""Redis records that are updated by compare-and-swap, with sorted indexes and a timer each."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Self

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline
from redis.exceptions import RedisError, WatchError

from workers.jobs.error_handling import log_failure

_MAX_DUE_BATCH_RECORDS = 200


class Record(BaseModel, frozen=True):
    id: str
    revision: int = 0
    """Incremented by every change."""
    created_at: float
    wake_at: float | None = None
    """The Unix time at which the sweeper next processes the record."""

    @property
    def indexes(self) -> frozenset[str]:
        """The names of the indexes that contain the record."""
        return frozenset()

    def is_due(self, now: float) -> bool:
        return self.wake_at is not None and now >= self.wake_at

    def copy_with(self, **changes: Any) -> Self:
        return self.model_copy(update=changes)


class RecordStore[R: Record]:
    def __init__(self, redis: Redis, kind: str, model: type[R]) -> None:
        self._redis = redis
        self._kind = kind
        self._model = model
        self._due_key = f"deskcrew:{kind}:due"

    async def get_record(self, record_id: str) -> R | None:
        return self._parse_record(await self._redis.get(self._build_record_key(record_id)))

    async def list_records(self, index: str, start: int = 0, stop: int = -1) -> list[R]:
        """Return ranks `start` to `stop` of `index`, inclusive, newest first."""
        ids: Any = await self._redis.zrevrange(self._build_index_key(index), start, stop)
        stored = (
            await self._redis.mget([self._build_record_key(item) for item in ids]) if ids else []
        )
        return [record for record in map(self._parse_record, stored) if record]

    async def count_records(self, index: str) -> int:
        return await self._redis.zcard(self._build_index_key(index))

    async def process_due_records(
        self, now: float, process_record: Callable[[str], Awaitable[object]]
    ) -> None:
        """Call `process_record` with each id that is due at `now`. Only `RedisError` propagates."""
        ids: Any = await self._redis.zrangebyscore(
            self._due_key, "-inf", now, 0, _MAX_DUE_BATCH_RECORDS
        )
        for record_id in ids:
            try:
                await process_record(record_id)
            except RedisError:
                raise
            except Exception as error:
                log_failure(f"Sweeping {self._kind} {record_id}", error)

    def add_to_pipeline(self, transaction: Pipeline, before: R | None, after: R | None) -> None:
        """Replace `before` with `after` unconditionally. Delete the record if `after` is None."""
        record = after or before
        if record is None:
            return
        old_indexes, new_indexes = (
            item.indexes if item else frozenset() for item in (before, after)
        )
        for index in old_indexes - new_indexes:
            transaction.zrem(self._build_index_key(index), record.id)
        for index in new_indexes - old_indexes:
            transaction.zadd(self._build_index_key(index), {record.id: record.created_at})
        if after and after.wake_at is not None:
            transaction.zadd(self._due_key, {record.id: after.wake_at})
        else:
            transaction.zrem(self._due_key, record.id)
        if after:
            transaction.set(self._build_record_key(record.id), after.model_dump_json())
        else:
            transaction.delete(self._build_record_key(record.id))

    async def compare_and_swap(
        self,
        record_id: str,
        before: R | None,
        after: R | None,
        effects: Sequence[Callable[[Pipeline], object]] = (),
    ) -> bool:
        """Commit `after` and `effects` in one transaction if the stored record equals `before`.

        Also return False after a lost connection, when the transaction may have been applied: read
        the record again to find out.
        """
        async with self._redis.pipeline() as transaction:
            try:
                await transaction.watch(self._build_record_key(record_id))
                if (
                    self._parse_record(await transaction.get(self._build_record_key(record_id)))
                    != before
                ):
                    return False
                transaction.multi()  # type: ignore[no-untyped-call]
                self.add_to_pipeline(transaction, before, after)
                for effect in effects:
                    effect(transaction)
                await transaction.execute()
            except WatchError:
                return False
        return True

    def _parse_record(self, stored: str | bytes | None) -> R | None:
        return None if stored is None else self._model.model_validate_json(stored)

    def _build_record_key(self, record_id: str) -> str:
        return f"deskcrew:{self._kind}:record:{record_id}"

    def _build_index_key(self, index: str) -> str:
        return f"deskcrew:{self._kind}:index:{index}"
