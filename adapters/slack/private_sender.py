"""Sends messages that only one user can see.

Three methods are tried in order: a command's `response_url`, which works in any channel and can
edit, but only five times in 30 minutes; an ephemeral message, which requires the bot in the channel
and cannot be edited; and a direct message, which is persistent. None of them is public.
"""

import hashlib
import time
from contextlib import suppress

from pydantic import BaseModel

from adapters.core.protocols import Host
from adapters.core.replies import Destination
from adapters.slack.client import Json, SlackClient, SlackRequestError
from adapters.slack.parser import ReplyToken
from adapters.slack.renderer import SlackMessage, render_notice
from adapters.slack.sender import MessageHandle, MessageSender

_MAX_RESPONSE_URL_USES = 5
# Below the URL's 30-minute lifetime. Later, the user may be offline and miss an ephemeral message.
_EPHEMERAL_WINDOW_SECONDS = 29 * 60
# The message age at which each of the limited edits is due. Later progress uses a direct message.
_PROGRESS_DUE_SECONDS = (1, 10)
_DIRECT_MESSAGE_AFTER_SECONDS = 30
_PLACEHOLDER_KEY = "working"


class EphemeralHandle(BaseModel, frozen=True):
    user: str
    key: str
    since: float
    edits: int = 0


class _ResponseUrlUsage(BaseModel):
    count: int = 0
    showing: list[str] = []
    """Keys of the messages that were sent through the URL."""


class PrivateSender:
    def __init__(self, api: SlackClient, host: Host, sender: MessageSender) -> None:
        self._api = api
        self._host = host
        self._sender = sender

    async def post_message(
        self, to: Destination, user: str, message: SlackMessage, key: str, *, maybe_sent: bool
    ) -> EphemeralHandle | MessageHandle:
        if await self._try_post_in_channel(to, user, message, key):
            return EphemeralHandle(user=user, key=key, since=time.time())
        posted = await self._sender.post_direct_message(user, message, key, maybe_sent=maybe_sent)
        await self._try_post_in_channel(
            to, user, render_notice("The reply is in your direct messages."), key
        )
        return posted

    async def update_message(
        self, to: Destination, handle: EphemeralHandle, message: SlackMessage, *, transient: bool
    ) -> EphemeralHandle | MessageHandle:
        user, key, age_seconds = handle.user, handle.key, time.time() - handle.since
        if not transient and await self._try_post_in_channel(to, user, message, key):
            return handle
        if not transient or age_seconds >= _DIRECT_MESSAGE_AFTER_SECONDS:
            # An earlier attempt with the same content may have succeeded.
            version_key = f"{key}:{message.digest}"
            direct_handle = await self._sender.post_direct_message(
                user, message, version_key, maybe_sent=True
            )
            await self._try_post_in_channel(
                to, user, render_notice("This continues in your direct messages."), key
            )
            return direct_handle
        if handle.edits >= sum(age_seconds >= due_seconds for due_seconds in _PROGRESS_DUE_SECONDS):
            return handle
        await self._try_post_in_channel(to, user, message, key, reserved_uses=1)
        return handle.model_copy(update={"edits": handle.edits + 1})

    async def post_placeholder(self, to: Destination) -> None:
        """A command has no message to react to. The first private reply replaces this one."""
        if token := parse_reply_token(to):
            await self._try_post_via_response_url(
                to, token.user, render_notice("Working on it…"), _PLACEHOLDER_KEY
            )

    async def delete_message(self, to: Destination, key: str = _PLACEHOLDER_KEY) -> None:
        """Possible only for the sole message of a `response_url`."""
        if url := _get_unexpired_response_url(to):
            usage = await self._load_url_usage(url)
            if usage.showing == [key] and usage.count < _MAX_RESPONSE_URL_USES:
                await self._call_response_url(
                    url, _ResponseUrlUsage(count=usage.count), {"delete_original": True}
                )

    async def _try_post_in_channel(
        self, to: Destination, user: str, message: SlackMessage, key: str, *, reserved_uses: int = 0
    ) -> bool:
        """Return whether `message` was posted in the request's chat.

        `reserved_uses` uses of the `response_url` are left for later messages.
        """
        return not message.files and (
            await self._try_post_via_response_url(
                to, user, message, key, reserved_uses=reserved_uses
            )
            or await self._try_post_ephemeral(to, user, message)
        )

    async def _try_post_via_response_url(
        self, to: Destination, user: str, message: SlackMessage, key: str, *, reserved_uses: int = 0
    ) -> bool:
        token, url = parse_reply_token(to), _get_unexpired_response_url(to)
        if not token or not url or token.user != user:
            return False
        usage = await self._load_url_usage(url)
        if usage.count + reserved_uses >= _MAX_RESPONSE_URL_USES:
            return False
        # With several messages, it is undefined which one Slack would replace.
        replace = usage.showing in ([key], [_PLACEHOLDER_KEY])
        usage.showing = [key] if replace else [*usage.showing, key]
        body = {
            "response_type": "ephemeral",
            "replace_original": replace,
            "text": message.text,
            "blocks": message.blocks,
            "unfurl_links": False,
            "unfurl_media": False,
        }
        return await self._call_response_url(url, usage, body)

    async def _call_response_url(self, url: str, usage: _ResponseUrlUsage, body: Json) -> bool:
        usage.count += 1
        await self._host.set_state(
            _build_usage_key(url), usage.model_dump_json(), _EPHEMERAL_WINDOW_SECONDS
        )
        with suppress(SlackRequestError):
            await self._api.post_to_url(url, "a response_url", json=body)
            return True
        return False

    async def _load_url_usage(self, url: str) -> _ResponseUrlUsage:
        return _ResponseUrlUsage.model_validate_json(
            await self._host.get_state(_build_usage_key(url)) or "{}"
        )

    async def _try_post_ephemeral(self, to: Destination, user: str, message: SlackMessage) -> bool:
        token, thread = parse_reply_token(to), to.conversation.thread
        # A message id is its Unix timestamp.
        requested_at = token.issued if token else float(to.in_reply_to or 0)
        if time.time() - requested_at > _EPHEMERAL_WINDOW_SECONDS:
            return False
        with suppress(SlackRequestError):
            await self._api.call_method(
                "chat.postEphemeral",
                channel=to.conversation.chat,
                user=user,
                # Slack shows nothing in a thread that has no replies yet.
                thread_ts=None if thread == to.in_reply_to else thread,
                text=message.text,
                blocks=message.blocks,
                parse="none",
            )
            return True
        return False


def parse_reply_token(to: Destination) -> ReplyToken | None:
    return ReplyToken.model_validate_json(to.reply_token) if to.reply_token else None


def _get_unexpired_response_url(to: Destination) -> str | None:
    token = parse_reply_token(to)
    return token.url if token and time.time() - token.issued < _EPHEMERAL_WINDOW_SECONDS else None


def _build_usage_key(url: str) -> str:
    return "slack:response:" + hashlib.sha256(url.encode()).hexdigest()
