"""Downloads and parses a message's attachments, and stores them as the conversation's uploads."""

import asyncio
import base64
import mimetypes
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from redis.asyncio import Redis

from adapters.core.errors import UndeliverableError
from adapters.core.events import MAX_ATTACHMENT_BYTES, Attachment
from adapters.queues.outbox import DOWNLOAD_TIMEOUT_SECONDS, DownloadAttachment, DownloadResult
from adapters.web.transcript_store import PLATFORM as WEB_PLATFORM
from adapters.web.upload_store import PendingUploadStore
from bot.chat.context import EventContext
from bot.storage.result_queue import wait_for_result
from crew.memory.uploads import UploadLimitError, UploadStore
from crew.request import IMAGE_TYPES, MAX_IMAGE_BASE64_CHARACTERS, NO_MODEL_FOR_IMAGES, Upload
from knowledge.documents import Document
from knowledge.errors import UnreadableDocumentError

MAX_ATTACHMENTS = 10


@dataclass(frozen=True)
class AttachmentReader:
    redis: Redis
    uploads: UploadStore
    parse_document: Callable[[str, bytes], Document]
    """Blocking. Takes the file's name and content."""
    can_read_images: Callable[[], bool]

    async def ingest_attachments(
        self, context: EventContext, attachments: tuple[Attachment, ...]
    ) -> list[Upload]:
        """Store the readable attachments. Return all of them, the unreadable with `error` set."""
        names = [attachment.name for attachment in attachments]
        uploads = []
        for index, attachment in enumerate(attachments):
            # Pasted screenshots all have the same name.
            duplicate_count = names[:index].count(attachment.name)
            prefix = f"{duplicate_count + 1}-" if duplicate_count else ""
            name = prefix + attachment.name
            try:
                if index >= MAX_ATTACHMENTS:
                    raise UploadLimitError(f"a message may bring at most {MAX_ATTACHMENTS} files")
                upload = await self._read_attachment(context, attachment, name)
                await self.uploads.add_upload(context.memory_key, context.requester.id, upload)
            except (UnreadableDocumentError, UploadLimitError) as error:
                upload = Upload(name=name, media_type=attachment.media_type, error=str(error))
            uploads.append(upload)
        return uploads

    async def _read_attachment(
        self, context: EventContext, attachment: Attachment, name: str
    ) -> Upload:
        if attachment.size > MAX_ATTACHMENT_BYTES:
            raise UploadLimitError(f"it is larger than {MAX_ATTACHMENT_BYTES // 2**20} MB")
        is_generic = attachment.media_type in ("", "application/octet-stream")
        media_type = (mimetypes.guess_type(name)[0] or "") if is_generic else attachment.media_type
        if media_type in IMAGE_TYPES and not self.can_read_images():
            # If it were stored, every later reply in the conversation would report it again.
            raise UnreadableDocumentError(NO_MODEL_FOR_IMAGES)
        content = await self._download_attachment(context, attachment)
        if media_type in IMAGE_TYPES:
            encoded = base64.b64encode(content).decode()
            if len(encoded) > MAX_IMAGE_BASE64_CHARACTERS:
                raise UploadLimitError(
                    "an image may be at most 3.75 MB; crop it or send a smaller one"
                )
            return Upload(name=name, media_type=media_type, image_base64=encoded)
        document = await asyncio.to_thread(self.parse_document, name, content)
        if not document.blocks:
            raise UnreadableDocumentError(document.skip_reason)
        return Upload(name=name, media_type=media_type, document=document)

    async def _download_attachment(self, context: EventContext, attachment: Attachment) -> bytes:
        """A web upload is in Redis. Other files come through the gateway, which has the tokens."""
        if context.event.conversation.platform == WEB_PLATFORM:
            try:
                return await PendingUploadStore(self.redis).read_content(attachment)
            except UndeliverableError as error:
                raise UnreadableDocumentError(str(error)) from error
        result_key = f"deskcrew:download:{secrets.token_hex(12)}"
        await context.outbox.enqueue_entries(
            DownloadAttachment(
                to=context.reply_destination, attachment=attachment, result_key=result_key
            )
        )
        result = await wait_for_result(self.redis, result_key, DOWNLOAD_TIMEOUT_SECONDS)
        if result is None:
            raise UnreadableDocumentError("it could not be downloaded in time")
        download = DownloadResult.model_validate_json(result)
        if download.error:
            raise UnreadableDocumentError(download.error)
        return base64.b64decode(download.data_base64)
