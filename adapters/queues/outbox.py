"""Pending platform operations: one Redis stream per platform, drained in order by the gateway."""

import logging
from typing import Annotated, Any, Literal

from opentelemetry import propagate
from pydantic import BaseModel, Field, TypeAdapter, ValidationError
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.core.events import Attachment, Event
from adapters.core.replies import Destination, Reply

logger = logging.getLogger(__name__)


FINAL_VERSION = 1000
"""The version of a finished reply. Progress updates use lower versions."""

REPLY_TTL_SECONDS = 7 * 24 * 60 * 60
"""How long a reply can still be edited, and its buttons work."""

DOWNLOAD_TIMEOUT_SECONDS = 60
"""The time limit for downloading an attachment, retries included."""

_REPLY_PREFIX = "reply:"
_REFUSALS_KEY = "deskcrew:outbox:refusals"


def build_reply_key(event: Event) -> str:
    """Return a key that is stable across retries, so that `event` gets exactly one reply."""
    return f"{_REPLY_PREFIX}{event.id}"


def get_trace_context() -> dict[str, str]:
    carrier: dict[str, str] = {}
    propagate.inject(carrier)
    return carrier


class _BaseOutboxEntry(BaseModel, frozen=True):
    to: Destination
    trace: dict[str, str] = Field(default_factory=get_trace_context)


class SendReply(_BaseOutboxEntry, frozen=True):
    """Post `reply` as the message `key`, or edit that message if it exists.

    Idempotent: a `version` that is not above the delivered version is ignored.
    """

    kind: Literal["send"] = "send"
    key: str
    reply: Reply
    version: int = 0
    transient: bool = False
    """A progress update that a later version replaces. It may be skipped."""
    gives_way: bool = False
    """Low priority, for rejections during a burst: the chat's other messages are sent first."""

    @property
    def is_reply(self) -> bool:
        return self.key.startswith(_REPLY_PREFIX)


class SetTypingIndicator(_BaseOutboxEntry, frozen=True):
    kind: Literal["working"] = "working"
    working: bool = True


class DownloadAttachment(_BaseOutboxEntry, frozen=True):
    """Download `attachment` and push a `DownloadResult` to the Redis list `result_key`."""

    kind: Literal["fetch"] = "fetch"
    attachment: Attachment
    result_key: str


class DownloadResult(BaseModel, frozen=True):
    """The result of a `DownloadAttachment`."""

    data_base64: str = ""
    error: str | None = None


OutboxEntry = Annotated[
    SendReply | SetTypingIndicator | DownloadAttachment, Field(discriminator="kind")
]


def build_stream_key(platform: str) -> str:
    return f"deskcrew:outbox:{platform}"


def build_delivery_key(key: str) -> str:
    return f"deskcrew:delivery:{key}"


class Outbox:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis
        self._entry_adapter: TypeAdapter[OutboxEntry] = TypeAdapter(OutboxEntry)

    def add_to_pipeline(self, transaction: Pipeline, entry: OutboxEntry) -> None:
        """Enqueue `entry` in `transaction`, atomically with the caller's state change."""
        stream = build_stream_key(entry.to.conversation.platform)
        transaction.xadd(stream, {"errand": entry.model_dump_json()})

    async def enqueue_entries(self, *entries: OutboxEntry) -> None:
        async with self._redis.pipeline() as transaction:
            for entry in entries:
                self.add_to_pipeline(transaction, entry)
            await transaction.execute()

    async def get_delivered_version(self, key: str) -> int | None:
        """Return the newest fully delivered version of the message `key`."""
        version = await self._redis.hget(build_delivery_key(key), "version")
        return None if version is None else int(version)

    async def record_refusal(self, key: str, *, permanent: bool) -> None:
        """Report to the resender that the platform refused the message `key`."""
        await self._redis.hset(_REFUSALS_KEY, key, int(permanent))

    async def get_refusals(self) -> dict[str, bool]:
        """Map the key of each refused message to whether the refusal is permanent."""
        refusals = await self._redis.hgetall(_REFUSALS_KEY)
        return {str(key): bool(int(permanent)) for key, permanent in refusals.items()}

    async def clear_refusal(self, key: str) -> None:
        await self._redis.hdel(_REFUSALS_KEY, key)

    async def read_entries(
        self, platform: str, after: str = "0", *, wait_ms: int | None = None
    ) -> list[tuple[str, OutboxEntry]]:
        """Return the unacknowledged entries after the id `after`, oldest first, with their ids."""
        stream = build_stream_key(platform)
        streams: Any = await self._redis.xread({stream: after}, count=500, block=wait_ms)
        entries = []
        for entry_id, fields in streams[0][1] if streams else ():
            try:
                entries.append((entry_id, self._entry_adapter.validate_json(fields["errand"])))
            except ValidationError:
                # Otherwise it would block the platform's outbox forever.
                logger.error("Dropped invalid outbox entry %s for %s", entry_id, platform)
                await self.acknowledge_entry(platform, entry_id)
        return entries

    async def acknowledge_entry(self, platform: str, entry_id: str) -> None:
        await self._redis.xdel(build_stream_key(platform), entry_id)
