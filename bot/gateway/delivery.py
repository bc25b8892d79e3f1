"""Executes one outbox entry on a platform, idempotently, so that a retry after a crash is safe."""

import base64
import hashlib

from redis.asyncio import Redis
from redis.typing import EncodableT, FieldT

from adapters.core.errors import UndeliverableError
from adapters.core.protocols import Adapter
from adapters.queues.outbox import (
    REPLY_TTL_SECONDS,
    DownloadAttachment,
    DownloadResult,
    OutboxEntry,
    SendReply,
    SetTypingIndicator,
    build_delivery_key,
)
from bot.storage.result_queue import push_result

_CARD_TTL_SECONDS = 90 * 24 * 60 * 60


def build_form_key(action: str) -> str:
    return f"deskcrew:form:{action}"


class MessageDeliverer[Part]:
    def __init__(self, adapter: Adapter[Part], redis: Redis) -> None:
        self._adapter = adapter
        self._redis = redis
        self._unflushed_records: dict[str, dict[FieldT, EncodableT]] = {}
        """Delivery records that Redis has not stored yet, such as during an outage."""

    async def deliver_entry(self, entry: OutboxEntry) -> None:
        match entry:
            case SendReply():
                await self._send_message(entry)
            case SetTypingIndicator():
                await self._adapter.set_typing_indicator(entry.to, entry.working)
            case DownloadAttachment():
                await self._download_attachment(entry)

    async def _send_message(self, entry: SendReply) -> None:
        """Post, edit and delete messages to match `entry.reply`, recording each completed step."""
        key = build_delivery_key(entry.key)
        await self._flush_delivery_record(key)
        record = {str(k): str(v) for k, v in (await self._redis.hgetall(key)).items()}
        if entry.version <= int(record.get("version", -1)):
            return
        await self._save_forms(entry)
        parts = self._adapter.render_reply(entry.reply)
        for index, part in enumerate(parts):
            await self._send_part(entry, index, part, record)
        previous_part_count = len(parts)
        while handle := record.get(f"handle:{previous_part_count}"):
            await self._adapter.delete_message(entry.to, handle)
            previous_part_count += 1
        async with self._redis.pipeline() as transaction:
            for index in range(len(parts), previous_part_count):
                transaction.hdel(
                    key, *(f"{field}:{index}" for field in ("handle", "tried", "shows"))
                )
            transaction.hset(key, "version", entry.version)
            transaction.expire(key, _get_delivery_ttl_seconds(entry))
            await transaction.execute()

    async def _send_part(
        self, entry: SendReply, index: int, part: Part, record: dict[str, str]
    ) -> None:
        key = build_delivery_key(entry.key)
        version = str(entry.version)
        handle = record.get(f"handle:{index}")
        visible_version = record.get(f"shows:{index}")
        if handle is None:
            # A message recovered from an earlier attempt has that attempt's version.
            visible_version = record.get(f"tried:{index}")
            maybe_sent = visible_version is not None
            if visible_version is None:
                visible_version = version
                async with self._redis.pipeline() as transaction:
                    transaction.hset(key, f"tried:{index}", version)
                    transaction.expire(key, _get_delivery_ttl_seconds(entry))
                    await transaction.execute()
            idempotency_key = hashlib.sha256(
                f"{entry.key}:{index}:{visible_version}".encode()
            ).hexdigest()[:24]
            handle = await self._adapter.post_message(
                entry.to, part, idempotency_key, maybe_sent=maybe_sent
            )
            await self._record_delivery(key, index, handle, visible_version)
        if visible_version != version:
            handle = await self._adapter.update_message(
                entry.to, handle, part, transient=entry.transient
            )
            await self._record_delivery(key, index, handle, version)

    async def _record_delivery(
        self, key: str, index: int, handle: str, visible_version: str
    ) -> None:
        self._unflushed_records[key] = {
            f"handle:{index}": handle,
            f"shows:{index}": visible_version,
        }
        await self._flush_delivery_record(key)

    async def _flush_delivery_record(self, key: str) -> None:
        if record := self._unflushed_records.get(key):
            await self._redis.hset(key, mapping=record)
            del self._unflushed_records[key]

    async def _save_forms(self, entry: SendReply) -> None:
        for button in entry.reply.buttons:
            if button.form:
                form = button.form.model_dump_json()
                await self._redis.set(build_form_key(button.action), form, ex=_CARD_TTL_SECONDS)

    async def _download_attachment(self, entry: DownloadAttachment) -> None:
        try:
            data = await self._adapter.download_attachment(entry.attachment)
            download = DownloadResult(data_base64=base64.b64encode(data).decode())
        except UndeliverableError as error:
            download = DownloadResult(error=str(error))
        await push_result(self._redis, entry.result_key, download.model_dump_json())


def _get_delivery_ttl_seconds(entry: SendReply) -> int:
    """Cards, which are not replies to an event, stay editable much longer than replies."""
    return REPLY_TTL_SECONDS if entry.is_reply else _CARD_TTL_SECONDS
