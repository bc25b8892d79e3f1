"""JSON records in Redis with a TTL, atomic updates and an index by user."""

import math
from abc import abstractmethod
from collections.abc import Callable
from datetime import timedelta
from time import time
from typing import Literal

from pydantic import BaseModel
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

KEY_PREFIX = "deskcrew:memory"


class ExpiringRecord(BaseModel):
    version: Literal[1] = 1

    @abstractmethod
    def drop_expired(self, now: float) -> None: ...


class ExpiringStore[R: ExpiringRecord]:
    def __init__(self, redis: Redis, kind: str, model: type[R], ttl: timedelta) -> None:
        self._redis = redis
        self._kind = kind
        self._model = model
        self.ttl_milliseconds = math.ceil(ttl.total_seconds() * 1000)

    def compute_expiry_time(self) -> float:
        """Return the Unix time at which an item stored now expires."""
        return time() + self.ttl_milliseconds / 1000

    async def read_record(self, key: str) -> R:
        return self._parse_record(await self._redis.get(self._build_record_key(key)))

    async def update_record[T](
        self, key: str, mutate: Callable[[R, Pipeline], T], *, user_id: str | None = None
    ) -> T:
        """Call `mutate` on the record in a transaction, which also runs the commands it queues.

        `mutate` is called again after a concurrent write. Pass `user_id` when a user adds data:
        only that renews the record's TTL.
        """
        record_key = self._build_record_key(key)

        async def attempt_update(pipeline: Pipeline) -> T:
            record = self._parse_record(await pipeline.get(record_key))
            pipeline.multi()  # type: ignore[no-untyped-call]
            result = mutate(record, pipeline)
            if record == self._model():
                pipeline.delete(record_key)
            elif user_id is None:
                pipeline.set(record_key, record.model_dump_json(), xx=True, keepttl=True)
            else:
                pipeline.set(record_key, record.model_dump_json(), px=self.ttl_milliseconds)
                index_key = self._build_user_index_key(user_id)
                pipeline.zremrangebyscore(index_key, 0, time())
                pipeline.zadd(index_key, {key: self.compute_expiry_time()})
                pipeline.pexpire(index_key, self.ttl_milliseconds)
            return result

        outcome: T = await self._redis.transaction(
            attempt_update, record_key, value_from_callable=True
        )
        return outcome

    async def erase_user_data(self, user_id: str, mutate: Callable[[R, Pipeline], int]) -> int:
        """Apply `mutate` to each record that `user_id` added to, and sum its results."""
        index_key = self._build_user_index_key(user_id)

        async def erase_from_record(key: str) -> int:
            def change_and_unindex_record(record: R, pipeline: Pipeline) -> int:
                pipeline.zrem(index_key, key)
                return mutate(record, pipeline)

            return await self.update_record(key, change_and_unindex_record)

        return sum(
            [
                await erase_from_record(str(key))
                for key in await self._redis.zrange(index_key, 0, -1)
            ]
        )

    def _parse_record(self, serialized: str | bytes | None) -> R:
        record = self._model.model_validate_json(serialized) if serialized else self._model()
        record.drop_expired(time())
        return record

    def _build_record_key(self, key: str) -> str:
        return f"{KEY_PREFIX}:{self._kind}:{key}"

    def _build_user_index_key(self, user_id: str) -> str:
        return f"{KEY_PREFIX}:{self._kind}-by:{user_id}"
