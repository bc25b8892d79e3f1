"""Posts and edits persistent messages in a channel or direct chat, without duplicates."""

import hashlib
from contextlib import suppress

from pydantic import BaseModel

from adapters.core.errors import UndeliverableError
from adapters.core.protocols import Host
from adapters.slack import files
from adapters.slack.client import BotIdentity, RateLimitedError, SlackClient, SlackRequestError
from adapters.slack.renderer import SlackMessage

_MAX_HISTORY_PAGES = 5


class MessageHandle(BaseModel, frozen=True):
    channel: str
    thread: str | None
    ts: str
    key: str
    links: frozenset[str]
    """Digests of the links that it was posted with, whose previews are disabled."""


class MessageSender:
    def __init__(self, api: SlackClient, identity: BotIdentity, host: Host) -> None:
        self._api = api
        self._identity = identity
        self._host = host
        self._rate_limited_markers: set[str] = set()
        """Markers of rate-limited posts. They were not sent, so no search call is needed."""

    async def post_message(
        self, channel: str, thread: str | None, message: SlackMessage, key: str, *, maybe_sent: bool
    ) -> MessageHandle:
        return await self._find_or_send_message(
            channel, thread, message, key, _hash_text(key), maybe_sent
        )

    async def post_direct_message(
        self, user: str, message: SlackMessage, key: str, *, maybe_sent: bool
    ) -> MessageHandle:
        channel = (await self._api.call_method("conversations.open", users=user))["channel"]["id"]
        return await self.post_message(channel, None, message, key, maybe_sent=maybe_sent)

    async def update_message(
        self, handle: MessageHandle, message: SlackMessage, *, transient: bool
    ) -> MessageHandle:
        # chat.update cannot disable previews, so a message that gains a link is reposted.
        if _hash_links(message) <= handle.links:
            try:
                await self._upload_files(handle.channel, handle.thread, message, handle.key)
                await self._api.call_method(
                    "chat.update",
                    channel=handle.channel,
                    ts=handle.ts,
                    text=message.text,
                    blocks=message.blocks,
                    parse="none",
                )
                return handle
            except SlackRequestError as error:
                if error.code not in ("message_not_found", "edit_window_closed"):
                    raise
        if transient:
            return handle
        marker = _hash_text(f"{handle.key}:{handle.ts}:{message.digest}")
        replacement = await self._find_or_send_message(
            handle.channel, handle.thread, message, handle.key, marker, True
        )
        with suppress(UndeliverableError):
            await self.delete_message(handle)
        return replacement

    async def delete_message(self, handle: MessageHandle) -> None:
        try:
            await self._api.call_method("chat.delete", channel=handle.channel, ts=handle.ts)
        except SlackRequestError as error:
            if error.code != "message_not_found":
                raise

    async def _find_or_send_message(
        self,
        channel: str,
        thread: str | None,
        message: SlackMessage,
        key: str,
        marker: str,
        maybe_sent: bool,
    ) -> MessageHandle:
        needs_search = maybe_sent and marker not in self._rate_limited_markers
        self._rate_limited_markers.discard(marker)
        ts = await self._find_sent_message(channel, thread, marker) if needs_search else None
        if ts is None:
            ts = await self._send_message(channel, thread, message, key, marker)
        return MessageHandle(
            channel=channel, thread=thread, ts=ts, key=key, links=_hash_links(message)
        )

    async def _send_message(
        self, channel: str, thread: str | None, message: SlackMessage, key: str, marker: str
    ) -> str:
        try:
            # Upload files first, so that no button can be pressed before they are readable.
            await self._upload_files(channel, thread, message, key)
            response = await self._api.call_method(
                "chat.postMessage",
                channel=channel,
                thread_ts=thread,
                text=message.text,
                blocks=message.blocks,
                parse="none",
                mrkdwn=False,
                unfurl_links=False,
                unfurl_media=False,
                # The whole workspace can read metadata, so it holds only a digest.
                metadata={"event_type": "deskcrew_message", "event_payload": {"mark": marker}},
            )
        except RateLimitedError:
            self._rate_limited_markers.add(marker)
            raise
        return str(response["ts"])

    async def _upload_files(
        self, channel: str, thread: str | None, message: SlackMessage, key: str
    ) -> None:
        for file in message.files:
            await files.upload_file(
                self._api, self._host, file, channel=channel, thread=thread, key=key
            )

    async def _find_sent_message(self, channel: str, thread: str | None, marker: str) -> str | None:
        """Return the timestamp of the bot's message with `marker` in its metadata, or None."""
        method = "conversations.replies" if thread else "conversations.history"
        cursor = None
        with suppress(SlackRequestError):
            for _ in range(_MAX_HISTORY_PAGES):
                page = await self._api.call_method(
                    method,
                    channel=channel,
                    ts=thread,
                    include_all_metadata="true",
                    limit=200,
                    cursor=cursor,
                )
                for message in page["messages"]:
                    payload = message.get("metadata", {}).get("event_payload", {})
                    if payload.get("mark") == marker and message.get("user") == self._identity.user:
                        return str(message["ts"])
                if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
                    break
        return None


def _hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _hash_links(message: SlackMessage) -> frozenset[str]:
    return frozenset(map(_hash_text, message.links))
