"""Downloads attachments from Slack and uploads files to it."""

import hashlib

import aiohttp
from yarl import URL

from adapters.core.errors import UndeliverableError
from adapters.core.events import Attachment
from adapters.core.protocols import Host
from adapters.markdown.spans import File
from adapters.slack import parser
from adapters.slack.client import SlackClient, build_http_error, translate_network_errors
from adapters.transport.download import read_attachment, validate_attachment_size

_DOWNLOAD_TIMEOUT = aiohttp.ClientTimeout(total=120, connect=10)
_SHARED_MARKER = "shared"
# Exceeds the lifetime of an open card, since each edit of the card includes its files again.
_UPLOAD_STATE_TTL_SECONDS = 90 * 24 * 60 * 60


async def download_file(api: SlackClient, attachment: Attachment) -> bytes:
    if "://" not in attachment.handle:
        attachment = parser.parse_attachment(
            (await api.call_method("files.info", file=attachment.handle))["file"]
        )
    if "://" not in attachment.handle:
        raise UndeliverableError("Slack does not let the bot read this file.")
    validate_attachment_size(attachment.size)

    async def add_authorization(
        request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        """Also runs on redirects. An externally hosted file's URL must not get the token."""
        if not _is_slack_url(request.url, URL(api.client.base_url)):
            raise UndeliverableError("The file is not stored in Slack.")
        request.headers["Authorization"] = f"Bearer {api.bot_token}"
        return await send(request)

    with translate_network_errors("a download"):
        async with api.session.get(
            attachment.handle,
            middlewares=(add_authorization,),
            proxy=api.client.proxy,
            timeout=_DOWNLOAD_TIMEOUT,
        ) as response:
            if response.status != 200:
                raise build_http_error("a download", response.status, response.headers)
            data = await read_attachment(response)
    if response.content_type == "text/html" and len(data) != attachment.size:
        raise UndeliverableError(
            "Slack sent its sign-in page in place of the file. "
            "Check that SLACK_BOT_TOKEN has the scope files:read."
        )
    return data


async def upload_file(
    api: SlackClient, host: Host, file: File, *, channel: str, thread: str | None, key: str
) -> None:
    """Upload `file` for the message `key`. Idempotent."""
    data = file.text.encode()
    state_key = (
        "slack:file:" + hashlib.sha256(f"{channel}:{key}:{file.name}:".encode() + data).hexdigest()
    )
    upload_state = await host.get_state(state_key)
    if upload_state == _SHARED_MARKER or (
        upload_state and await _is_file_shared(api, upload_state)
    ):
        return
    upload_target = await api.call_method(
        "files.getUploadURLExternal", filename=file.name, length=len(data)
    )
    await api.post_to_url(upload_target["upload_url"], "an upload", data=data)
    await host.set_state(state_key, upload_target["file_id"], _UPLOAD_STATE_TTL_SECONDS)
    await api.call_method(
        "files.completeUploadExternal",
        files=[{"id": upload_target["file_id"], "title": file.name}],
        channel_id=channel,
        thread_ts=thread,
    )
    await host.set_state(state_key, _SHARED_MARKER, _UPLOAD_STATE_TTL_SECONDS)


async def _is_file_shared(api: SlackClient, file_id: str) -> bool:
    try:
        return bool((await api.call_method("files.info", file=file_id))["file"].get("shares"))
    except UndeliverableError:
        return False


def _is_slack_url(url: URL, api_url: URL) -> bool:
    is_subdomain = url.scheme == "https" and f".{url.host}".endswith(f".{api_url.host}")
    return is_subdomain or url.origin() == api_url.origin()
