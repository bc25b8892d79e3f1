"""Long polling that confirms an update only after it has been stored.

aiogram's own polling confirms first, so a crash would lose the update.
"""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from aiogram.types import Message, Update
from pydantic import ValidationError
from redis.exceptions import RedisError

from adapters.telegram.client import TelegramClient
from adapters.telegram.methods import GetUpdates

logger = logging.getLogger(__name__)

# No field marks an album's last message, so an album is complete after this idle time.
_ALBUM_DEBOUNCE_SECONDS = 0.8
_ALBUM_POLL_INTERVAL_SECONDS = 0.2


@dataclass
class _Album:
    id: str
    updates: list[Update] = field(default_factory=list)
    last_seen: float = 0.0


class UpdatePoller:
    """Create a new instance after a failure: Telegram redelivers every unconfirmed update."""

    def __init__(
        self,
        client: TelegramClient,
        handle_updates: Callable[[Sequence[Update]], Awaitable[None]],
        idle_timeout_seconds: int,
    ) -> None:
        self._client = client
        self._handle_updates = handle_updates
        self._idle_timeout_seconds = idle_timeout_seconds
        self._offset: int | None = None
        self._unconfirmed: set[int] = set()
        self._albums: dict[tuple[int, int | None], _Album] = {}

    async def poll_updates(self, *, wait: bool) -> None:
        """Confirm the stored updates, then fetch and store the next batch. `wait` long-polls."""
        if self._albums:  # Unconfirmed updates make every poll return at once.
            await asyncio.sleep(_ALBUM_POLL_INTERVAL_SECONDS)
        timeout = self._idle_timeout_seconds * 2 // 3 if wait and not self._albums else 0
        request = GetUpdates(offset=self._offset, timeout=timeout)
        batch = await self._client.call_method(request, self._idle_timeout_seconds)
        for raw_update in batch:
            if raw_update["update_id"] not in self._unconfirmed:
                await self._process_update(raw_update)
        for album_key, album in list(self._albums.items()):
            if time.monotonic() - album.last_seen >= _ALBUM_DEBOUNCE_SECONDS:
                await self._dispatch_updates(self._albums.pop(album_key).updates)
        self._unconfirmed = {raw_update["update_id"] for raw_update in batch}
        buffered_ids = [album.updates[0].update_id for album in self._albums.values()]
        # Never reuse an offset: after an idle week, update ids may restart below it.
        self._offset = min([*buffered_ids, batch[-1]["update_id"] + 1]) if batch else None

    async def _process_update(self, raw_update: dict[str, Any]) -> None:
        try:
            update = _parse_update(raw_update)
        except ValidationError:
            logger.warning(
                "Skipped Telegram update %s, which failed validation.", raw_update["update_id"]
            )
            return
        if message := update.message:
            album_key = (message.chat.id, message.from_user.id if message.from_user else None)
            # The sender's next message completes their album, which is dispatched first.
            if album_key in self._albums and self._albums[album_key].id != message.media_group_id:
                await self._dispatch_updates(self._albums.pop(album_key).updates)
            if message.media_group_id:
                album = self._albums.setdefault(album_key, _Album(message.media_group_id))
                album.updates.append(update)
                album.last_seen = time.monotonic()
                return
        await self._dispatch_updates([update])

    async def _dispatch_updates(self, updates: Sequence[Update]) -> None:
        """Raise storage errors, so `updates` stay unconfirmed. Skip others, which would recur."""
        try:
            await self._handle_updates(updates)
        except OSError, RedisError:
            raise
        except Exception as error:
            logger.error("Skipped update %s: %s", updates[0].update_id, type(error).__name__)


def _parse_update(raw_update: dict[str, Any]) -> Update:
    """Validate `raw_update`, dropping the message fields that aiogram's models reject."""
    try:
        return Update.model_validate(raw_update)
    except ValidationError:
        container = raw_update.get("callback_query", raw_update)
        container["message"] = _drop_invalid_fields(container.get("message", {}))
        return Update.model_validate(raw_update)


def _drop_invalid_fields(message: dict[str, Any]) -> dict[str, Any]:
    if replied_message := message.get("reply_to_message"):
        message = message | {"reply_to_message": _drop_invalid_fields(replied_message)}
    if "forward_origin" in message:  # Only the presence of this field is used.
        origin = {"type": "hidden_user", "date": 0, "sender_user_name": ""}
        message = message | {"forward_origin": origin}
    try:
        Message.model_validate(message)
    except ValidationError as error:
        invalid_fields = {detail["loc"][0] for detail in error.errors()}
        return {name: value for name, value in message.items() if name not in invalid_fields}
    return message
