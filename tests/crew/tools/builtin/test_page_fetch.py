"""Requests go only to the test's own loopback servers; other ranges are only classified."""

import pytest
from pydantic import ValidationError
from yarl import URL

from crew.pipeline.specialist_tools import build_researcher_tools
from crew.tools.builtin.allowlist import is_allowed_url, is_public_address
from crew.tools.registry import ToolRegistry
from crew.tools.settings import FetchSettings, ToolsSettings
from crew.tools.tool import ToolError
from tests.fakes.http_service.server import run_http_service
from tests.support.tool_calls import CONTEXT


async def fetch_page(url, *allow, private_hosts=("127.0.0.1",)):
    settings = ToolsSettings(fetch={"allow": allow, "private_hosts": private_hosts})
    return await ToolRegistry(build_researcher_tools(settings)).run_read_only_tool(
        "fetch_page", {"url": url}, CONTEXT
    )


@pytest.mark.parametrize(
    "address",
    ["127.0.0.1", "10.1.2.3", "172.16.0.1", "192.168.1.1", "169.254.1.1", "100.64.0.1", "0.0.0.0",
     "224.0.0.1", "::1", "::", "fe80::1", "fd00::1", "fec0::1", "::ffff:10.0.0.1", "::10.0.0.1",
     "64:ff9b::a00:1", "2002:a00:1::", "2130706433", "127.1"],
)  # fmt: skip
def test_classifies_non_public_addresses(address):
    assert not is_public_address(address)


@pytest.mark.parametrize("address", ["93.184.216.34", "2606:2800:220:1::1", "64:ff9b::5db8:d822"])
def test_classifies_public_addresses(address):
    assert is_public_address(address)


@pytest.mark.parametrize(
    ("url", "entry", "allowed"),
    [
        ("https://EXAMPLE.com/a", "example.com", True),
        ("http://example.com", "example.com", True),
        ("https://example.com:8443/", "example.com", False),
        ("https://example.com.example.net/", "example.com", False),
        ("https://example.com@example.net/", "example.com", False),
        ("https://user:word@example.com/", "example.com", False),
        ("ftp://example.com/", "example.com", False),
        ("https://a.example.com/", "example.com", False),
        ("https://a.example.com/", "*.example.com", True),
        ("https://notexample.com/", "*.example.com", False),
        ("http://example.com/help", "https://example.com/help/", False),
        ("https://example.com/help/a", "https://example.com/help", True),
        ("https://example.com/helpless", "https://example.com/help", False),
        ("https://example.com/help/../admin", "example.com/help", False),
        ("https://example.com/help/..%2Fadmin", "example.com/help", False),
        ("https://example.com/help/%252e%252e/admin", "example.com/help", False),
    ],
)
def test_matches_url_against_allowlist(url, entry, allowed):
    assert is_allowed_url(URL(url), [entry]) is allowed


@pytest.mark.parametrize("entry", ["*", "", "*example.com", "ftp://example.com", "example.com/*"])
def test_rejects_invalid_allowlist_entry(entry):
    with pytest.raises(ValidationError):
        FetchSettings(allow=[entry])


async def test_returns_page_text_and_final_url(service):
    service.add_route("/old", status=301, headers={"Location": "/hours"})
    page = "<h1>Часы</h1><script>hidden()</script><p>Открыто до 18:00.</p>".encode("koi8-r")
    service.add_route("/hours", body=page, content_type="text/html", charset="koi8-r")
    text = await fetch_page(f"{service.url}/old", service.url)
    assert text.splitlines()[0] == f"{service.url}/hours"
    assert "Открыто до 18:00." in text
    assert "hidden" not in text


async def test_resolves_relative_links_against_page_url(service):
    page = '<p>The fees are listed in <a href="fees">the price list</a> for this year.</p>'
    service.add_route("/help/", text=page, content_type="text/html")
    assert f"{service.url}/help/fees" in await fetch_page(f"{service.url}/help/", service.url)


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
async def test_allowed_host_with_a_private_address_is_not_contacted(service, host):
    url = service.url.replace("127.0.0.1", host)
    with pytest.raises(ToolError, match="private address"):
        await fetch_page(url, url, private_hosts=())
    assert service.requests == []


async def test_checks_redirect_target_like_initial_url(service):
    async with run_http_service() as inner:
        by_name = inner.url.replace("127.0.0.1", "localhost")
        service.add_route("/unlisted", status=302, headers={"Location": inner.url})
        service.add_route("/private", status=302, headers={"Location": by_name})
        service.add_route("/loop", status=302, headers={"Location": "/loop"})
        for path, message in (
            ("/unlisted", "redirects to one that is not among"),
            ("/private", "private address"),
            ("/loop", "more than 5 times"),
        ):
            with pytest.raises(ToolError, match=message):
                await fetch_page(service.url + path, service.url, by_name)
        assert inner.requests == []


@pytest.mark.parametrize(
    ("response", "message"),
    [
        ({"status": 404}, "HTTP 404"),
        ({"body": b"x" * 6 * 2**20}, "over 5 MB"),
        ({"body": b"x", "content_type": "video/mp4"}, "not supported"),
    ],
)
async def test_unusable_page_raises_descriptive_error(service, response, message):
    service.add_route("/", **response)
    with pytest.raises(ToolError, match=message):
        await fetch_page(service.url, service.url)
