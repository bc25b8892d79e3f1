"""One Redis key as plain values. Unlike DUMP's output, any Redis version can restore them."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated, Literal, Self

from pydantic import BaseModel, Field, StringConstraints, field_validator, model_validator

from bot.backup.keys import is_included_in_backup

RedisCommand = tuple[str | int | float, ...]
Fields = Annotated[dict[str, str], Field(min_length=1)]
StreamId = Annotated[str, StringConstraints(pattern=r"^[0-9]{1,19}-[0-9]{1,19}$")]


class _Entry(BaseModel, frozen=True, extra="forbid", ser_json_inf_nan="strings"):
    """Rejects every value that Redis would, since a transaction has no rollback."""

    key: str
    expires_at: int | None = Field(default=None, gt=0, lt=2**62)
    """Unix time in milliseconds. It is absolute, so that a restore extends no retention."""

    @field_validator("key")
    @classmethod
    def _validate_key(cls, key: str) -> str:
        if not is_included_in_backup(key):
            raise ValueError("this key is excluded from backups")
        return key


class TextEntry(_Entry, frozen=True):
    type: Literal["string"] = "string"
    value: str

    def build_write_commands(self) -> Iterator[RedisCommand]:
        yield "SET", self.key, self.value


class HashEntry(_Entry, frozen=True):
    type: Literal["hash"] = "hash"
    value: Fields

    def build_write_commands(self) -> Iterator[RedisCommand]:
        yield "HSET", self.key, *_flatten_fields(self.value)


class MembersEntry(_Entry, frozen=True):
    type: Literal["list", "set"]
    value: Annotated[list[str], Field(min_length=1)]

    def build_write_commands(self) -> Iterator[RedisCommand]:
        yield "RPUSH" if self.type == "list" else "SADD", self.key, *self.value


class SortedSetEntry(_Entry, frozen=True):
    type: Literal["zset"] = "zset"
    value: Annotated[dict[str, Annotated[float, Field(ge=float("-inf"))]], Field(min_length=1)]

    def build_write_commands(self) -> Iterator[RedisCommand]:
        yield "ZADD", self.key, *(part for pair in self.value.items() for part in pair[::-1])


class StreamEntry(_Entry, frozen=True):
    type: Literal["stream"] = "stream"
    value: list[tuple[StreamId, Fields]]

    @model_validator(mode="after")
    def _validate_id_order(self) -> Self:
        ids = [(0, 0), *(tuple(map(int, id_.split("-"))) for id_, _ in self.value)]
        if any(previous_id >= next_id for previous_id, next_id in pairwise(ids)):
            raise ValueError("a stream's ids must increase")
        return self

    def build_write_commands(self) -> Iterator[RedisCommand]:
        for id_, fields in self.value:
            yield "XADD", self.key, id_, *_flatten_fields(fields)


Entry = Annotated[
    TextEntry | HashEntry | MembersEntry | SortedSetEntry | StreamEntry, Field(discriminator="type")
]


def _flatten_fields(fields: dict[str, str]) -> Iterator[str]:
    return (part for pair in fields.items() for part in pair)
