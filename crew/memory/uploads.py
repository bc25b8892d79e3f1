"""Stores uploads per conversation, with a TTL. They are never indexed."""

import uuid
from collections.abc import Callable
from datetime import timedelta

from pydantic import BaseModel, Field
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from crew.memory.expiring_store import KEY_PREFIX, ExpiringRecord, ExpiringStore
from crew.memory.settings import MemorySettings
from crew.request import Upload

# How long the name of an expired upload is kept, so that a reply can say that it expired.
EXPIRED_NAME_TTL = timedelta(days=7)
MAX_EXPIRED_NAMES = 20


class UploadLimitError(Exception):
    """Nothing was stored or dropped. The message is safe to show to the requester."""


class StoredUpload(BaseModel, frozen=True):
    id: str
    name: str
    person: str
    size: int
    """Bytes as stored: the text that was read, or the image."""
    expires_at: float
    name_expires_at: float = 0.0
    is_expiry_reported: bool = False

    @property
    def content_key(self) -> str:
        return f"{KEY_PREFIX}:file:{self.id}"


class _UploadManifest(ExpiringRecord):
    files: list[StoredUpload] = Field(default_factory=list)
    expired_files: list[StoredUpload] = Field(default_factory=list)

    def drop_expired(self, now: float) -> None:
        self.expired_files = [
            file
            for file in (*self.expired_files, *self.files)
            if file.expires_at <= now < file.name_expires_at
        ][-MAX_EXPIRED_NAMES:]
        self.files = [file for file in self.files if file.expires_at > now]

    def remove_files(self, pipeline: Pipeline, matches: Callable[[StoredUpload], bool]) -> int:
        self.expired_files = [file for file in self.expired_files if not matches(file)]
        removed = [file for file in self.files if matches(file)]
        for file in removed:
            self.files.remove(file)
            pipeline.unlink(file.content_key)
        return len(removed)


class UploadStore:
    def __init__(self, redis: Redis, settings: MemorySettings) -> None:
        self._redis = redis
        self._settings = settings
        self._content_ttl = timedelta(hours=settings.upload_hours)
        self._name_ttl = min(EXPIRED_NAME_TTL, timedelta(days=settings.conversation_days))
        self._store = ExpiringStore(
            redis, "uploads", _UploadManifest, self._content_ttl + self._name_ttl
        )

    async def add_upload(self, key: str, user_id: str, upload: Upload) -> None:
        """Store `upload`, replacing the user's file of the same name. Raise `UploadLimitError`."""
        content = upload.model_dump_json().encode()
        name_expires_at = self._store.compute_expiry_time()
        stored = StoredUpload(
            id=uuid.uuid4().hex,
            name=upload.name,
            person=user_id,
            size=len(content),
            expires_at=name_expires_at - self._name_ttl.total_seconds(),
            name_expires_at=name_expires_at,
        )

        def add_to_manifest(manifest: _UploadManifest, pipeline: Pipeline) -> None:
            manifest.remove_files(
                pipeline, lambda file: (file.name, file.person) == (upload.name, user_id)
            )
            manifest.files.append(stored)
            self._check_limits(manifest.files)
            pipeline.set(stored.content_key, content, px=self._content_ttl)

        await self._store.update_record(key, add_to_manifest, user_id=user_id)

    async def list_uploads(self, key: str) -> list[StoredUpload]:
        """Return the uploads of conversation `key`, oldest first."""
        return (await self._store.read_record(key)).files

    async def list_expired_uploads(self, key: str) -> list[StoredUpload]:
        return (await self._store.read_record(key)).expired_files

    async def mark_expiry_reported(self, key: str) -> None:
        def mark_files(manifest: _UploadManifest, _: Pipeline) -> None:
            manifest.expired_files = [
                file.model_copy(update={"is_expiry_reported": True})
                for file in manifest.expired_files
            ]

        await self._store.update_record(key, mark_files)

    async def load_uploads(self, key: str) -> tuple[Upload, ...]:
        content_keys = [file.content_key for file in await self.list_uploads(key)]
        contents = await self._redis.mget(content_keys) if content_keys else []
        return tuple(Upload.model_validate_json(content) for content in contents if content)

    async def delete_uploads(
        self, key: str, name: str | None = None, *, person: str | None = None
    ) -> int:
        """Delete the uploads that match `name` and `person` (None matches all).

        Return the count.
        """

        def is_selected(file: StoredUpload) -> bool:
            return name in (None, file.name) and person in (None, file.person)

        return await self._store.update_record(
            key, lambda manifest, pipeline: manifest.remove_files(pipeline, is_selected)
        )

    async def delete_user_data(self, user_id: str) -> int:
        return await self._store.erase_user_data(
            user_id,
            lambda manifest, pipeline: manifest.remove_files(
                pipeline, lambda file: file.person == user_id
            ),
        )

    def _check_limits(self, files: list[StoredUpload]) -> None:
        max_count, max_megabytes = self._settings.max_uploads, self._settings.max_upload_megabytes
        if len(files) > max_count:
            raise UploadLimitError(
                f"A conversation holds at most {max_count} files. Delete one first."
            )
        if sum(file.size for file in files) > max_megabytes * 2**20:
            raise UploadLimitError(
                f"A conversation holds at most {max_megabytes:g} MB of files. "
                "Delete some, or send a smaller one."
            )
