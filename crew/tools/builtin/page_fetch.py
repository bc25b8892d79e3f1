"""`fetch_page`: reads an allowlisted web page. Each redirect and IP address is checked."""

import asyncio
import socket

from aiohttp import ThreadedResolver
from aiohttp.abc import ResolveResult
from pydantic import BaseModel, Field
from yarl import URL

from crew.tools.builtin.allowlist import is_allowed_url, is_public_address
from crew.tools.http_client import Response, send_request
from crew.tools.settings import FetchSettings
from crew.tools.tool import Tool, ToolContext, ToolError
from knowledge.documents import Document
from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.formats import derive_download_filename
from knowledge.parsers.sandbox.pool import ParserPool

MAX_PAGE_BYTES = 5 * 2**20
MAX_REDIRECTS = 5
_PRIVATE_ADDRESS_MESSAGE = "That page is on a private address, which may not be fetched."


class PageAddress(BaseModel, frozen=True, extra="forbid"):
    url: str = Field(max_length=2000, description="The page's full address.")


class _PublicResolver(ThreadedResolver):
    """Rejects non-public IP addresses. The connection uses its results: no DNS rebinding."""

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        results = await super().resolve(host, port, family)
        if not all(is_public_address(result["host"]) for result in results):
            raise ToolError(_PRIVATE_ADDRESS_MESSAGE)
        return results


def build_fetch_tool(settings: FetchSettings) -> Tool:
    async def fetch_page(page: PageAddress, _: ToolContext) -> str:
        url, response = await _download_page(page.url.strip(), settings)
        document = await _parse_page(url, response)
        return "\n".join((str(url), document.render_text(), *document.warnings))

    return Tool(
        name="fetch_page",
        description=f"Read a web page. Only these may be read: {', '.join(settings.allow)}.",
        arguments=PageAddress,
        run=fetch_page,
        read_only=True,
        timeout_seconds=20,
    )


async def _download_page(location: str, settings: FetchSettings) -> tuple[URL, Response]:
    url = URL()
    for redirect_count in range(1 + MAX_REDIRECTS):
        try:
            url = url.join(URL(location)).with_fragment(None)
            is_allowed = is_allowed_url(url, settings.allow)
        except ValueError:
            is_allowed = False
        if not is_allowed:
            subject = "That page redirects to one that" if redirect_count else "That page"
            raise ToolError(f"{subject} is not among those that may be fetched.")
        host = url.host or ""
        is_trusted = host in map(str.lower, settings.private_hosts)
        # aiohttp does not call the resolver for an IP literal.
        if not is_trusted and _is_ip_literal(url.raw_host or "") and not is_public_address(host):
            raise ToolError(_PRIVATE_ADDRESS_MESSAGE)
        response = await send_request(
            "The site",
            url,
            max_bytes=MAX_PAGE_BYTES,
            resolver=None if is_trusted else _PublicResolver(),
        )
        if not (300 <= response.status < 400 and response.location):
            response.raise_for_status("The site")
            if not response.complete:
                raise ToolError(f"That page broke off, or is over {MAX_PAGE_BYTES // 2**20} MB.")
            return url, response
        location = response.location
    raise ToolError(f"That page redirects more than {MAX_REDIRECTS} times.")


def _is_ip_literal(host: str) -> bool:
    """Also true for the forms that `ipaddress` rejects, such as `127.1` and `2130706433`."""
    return ":" in host or host.replace(".", "").isdigit()


async def _parse_page(url: URL, response: Response) -> Document:
    name = url.name or "page"
    media_type = "text/plain" if response.media_type == "application/json" else response.media_type
    filename = derive_download_filename(name, media_type) or name
    parser_pool = ParserPool(workers=1)
    try:
        future = parser_pool.submit_document(
            filename, response.body, encoding=response.charset, base_url=str(url)
        )
        return await asyncio.wrap_future(future)
    except UnreadableDocumentError as error:
        raise ToolError(f"That page could not be read: {error}.") from None
    finally:
        await asyncio.to_thread(parser_pool.close)
