"""Downloads an attachment from a platform's file server."""

from http import HTTPStatus

import aiohttp

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.events import MAX_ATTACHMENT_BYTES
from adapters.transport.proxy import get_proxy_url


def validate_attachment_size(size: int) -> None:
    if size > MAX_ATTACHMENT_BYTES:
        raise UndeliverableError(f"The file is larger than {MAX_ATTACHMENT_BYTES >> 20} MiB.")


async def read_attachment(response: aiohttp.ClientResponse) -> bytes:
    """Enforce `MAX_ATTACHMENT_BYTES` while reading, regardless of the declared size."""
    data = bytearray()
    async for chunk in response.content.iter_any():
        data += chunk
        validate_attachment_size(len(data))
    return bytes(data)


async def download_url(url: str) -> bytes:
    """Error messages omit `url`, which may contain a secret."""
    try:
        async with aiohttp.request(
            "GET", url, timeout=aiohttp.ClientTimeout(60), proxy=get_proxy_url(url)
        ) as response:
            if response.status == HTTPStatus.TOO_MANY_REQUESTS or response.status >= 500:
                raise RetryLaterError(f"The file server returned HTTP {response.status}.")
            if response.status != HTTPStatus.OK:
                raise UndeliverableError(f"The file is no longer there ({response.status}).")
            return await read_attachment(response)
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RetryLaterError(f"The download failed: {type(error).__name__}.") from None
