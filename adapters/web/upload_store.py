"""Stores uploaded files in Redis until a message that attaches them is handled."""

import base64
import secrets

from redis.asyncio import Redis

from adapters.core.errors import UndeliverableError
from adapters.core.events import Attachment
from adapters.queues.window_counter import increment_window_counter

UPLOAD_TTL_SECONDS = 600
MAX_PENDING_BYTES = 100 * 1024 * 1024
"""The quota per user per `UPLOAD_TTL_SECONDS`."""


class UploadQuotaError(Exception):
    """The message is shown to the uploading user."""


class PendingUploadStore:
    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def add_upload(self, user_id: str, name: str, data: bytes) -> str:
        """Return an upload id that only `user_id` can attach."""
        usage = await increment_window_counter(
            self._redis, f"deskcrew:web:uploaded:{user_id}", UPLOAD_TTL_SECONDS, len(data)
        )
        if usage.total > MAX_PENDING_BYTES:
            raise UploadQuotaError(
                f"You may upload {MAX_PENDING_BYTES // 2**20} MB "
                f"in {UPLOAD_TTL_SECONDS // 60} minutes."
            )
        upload_id = secrets.token_hex(12)
        key = _build_upload_key(user_id, upload_id)
        attachment = Attachment(name=name, size=len(data), handle=key)
        transaction = self._redis.pipeline()
        transaction.hset(key, "attachment", attachment.model_dump_json())
        transaction.hset(key, "data", base64.b64encode(data))
        transaction.expire(key, UPLOAD_TTL_SECONDS)
        transaction.sadd(_build_index_key(user_id), key)
        transaction.expire(_build_index_key(user_id), UPLOAD_TTL_SECONDS)
        await transaction.execute()
        return upload_id

    async def get_attachment(self, user_id: str, upload_id: str) -> Attachment | None:
        attachment_json = await self._redis.hget(
            _build_upload_key(user_id, upload_id), "attachment"
        )
        return Attachment.model_validate_json(attachment_json) if attachment_json else None

    async def read_content(self, attachment: Attachment) -> bytes:
        encoded = await self._redis.hget(attachment.handle, "data")
        if encoded is None:
            raise UndeliverableError("it waited too long; attach it again")
        return base64.b64decode(encoded)

    async def delete_user_data(self, user_id: str) -> None:
        keys = await self._redis.smembers(_build_index_key(user_id))
        await self._redis.delete(_build_index_key(user_id), *keys)


def _build_upload_key(user_id: str, upload_id: str) -> str:
    return f"deskcrew:web:file:{user_id}:{upload_id}"


def _build_index_key(user_id: str) -> str:
    return f"deskcrew:web:files:{user_id}"
