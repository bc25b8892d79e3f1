"""Extracts links from pages and sitemaps. It runs in the indexer, so it uses no native parser."""

import gzip
import hashlib
import io
import re
import zlib
from contextlib import suppress
from html.parser import HTMLParser

import httpx
from defusedxml import ElementTree

from knowledge.errors import SourceUnavailableError
from knowledge.parsers.limits import MAX_FILE_BYTES
from knowledge.sources.website.client import USER_AGENT

_VISIBILITY_ATTRIBUTES = ("hidden", "aria-hidden", "style", "class", "role")
_TRACKING = re.compile(rb"(utm_\w+|fbclid|gclid)=")
_RULE_WITH_VALUE = re.compile(r"max-[\w-]+\s*:\s*[\w-]+|unavailable_after:|\d+:")


def resolve_url(base: httpx.URL, target: str) -> httpx.URL | None:
    """Resolve `target`, without its fragment and tracking parameters. Return None if invalid."""
    try:
        url = base.join(target.strip())
        query = b"&".join(part for part in url.query.split(b"&") if not _TRACKING.match(part))
        return url.copy_with(fragment=None, query=query or None)
    except httpx.InvalidURL, ValueError:
        return None


def parse_robots_directives(text: str) -> set[str]:
    """Return the directives in a robots tag or header `text` that apply to `USER_AGENT`."""
    rules, applies = set(), True
    for word in re.findall(r"[\w-]+:?", _RULE_WITH_VALUE.sub(" ", text.lower())):
        if word.endswith(":"):
            applies = word == f"{USER_AGENT.lower()}:"
        elif applies:
            rules.add(word)
    return rules


class PageParser(HTMLParser):
    def __init__(self, url: httpx.URL, html: str) -> None:
        super().__init__()
        self.base = url
        self.links: list[httpx.URL] = []
        self.robots: set[str] = set()
        self._content = hashlib.sha256()
        self._visibility = hashlib.sha256()
        # The parser gives up on some malformed declarations; what came before still counts.
        with suppress(AssertionError):
            self.feed(html)
            self.close()

    @property
    def digest(self) -> str:
        """The hash of text, tags and links only, since scripts and form tokens vary by request."""
        return self._content.hexdigest()

    @property
    def visibility_digest(self) -> str:
        """The hash of the attributes and styles that can hide text without changing `digest`."""
        return self._visibility.hexdigest()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        self._content.update(f"<{tag} {values.get('alt', '')}>".encode())
        self._visibility.update(
            repr([values.get(name) for name in _VISIBILITY_ATTRIBUTES]).encode()
        )
        target = values.get("href") if tag in ("a", "area") else None
        if tag == "base":
            self.base = resolve_url(self.base, values.get("href", "")) or self.base
        elif tag in ("frame", "iframe"):
            target = values.get("src")
        elif tag == "meta" and values.get("name", "").lower() in ("robots", USER_AGENT.lower()):
            self.robots |= parse_robots_directives(values.get("content", ""))
        elif tag == "meta" and values.get("http-equiv", "").lower() == "refresh":
            target = re.split("(?i)url=|$", values.get("content", ""))[1].strip("'\"")
        if target and (link := resolve_url(self.base, target)):
            self._content.update(str(link).encode())
            if "nofollow" not in values.get("rel", "").lower():
                self.links.append(link)

    def handle_data(self, data: str) -> None:
        if self.cdata_elem == "style":
            self._visibility.update(data.encode(errors="replace"))
        elif self.cdata_elem != "script":
            self._content.update(data.encode(errors="replace"))


def read_sitemap(url: httpx.URL, data: bytes) -> tuple[list[httpx.URL], list[httpx.URL]]:
    """Return the page URLs and the child sitemap URLs that the sitemap `data` lists."""
    try:
        if data.startswith(b"\x1f\x8b"):
            data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(MAX_FILE_BYTES)
        root = ElementTree.fromstring(data.lstrip())
    except (ElementTree.ParseError, ValueError, OSError, EOFError, zlib.error) as error:
        raise SourceUnavailableError(f"{url} is not a valid sitemap") from error
    if not root.tag.endswith(("urlset", "sitemapindex")):
        raise SourceUnavailableError(f"{url} is not a valid sitemap")

    def extract_urls(kind: str) -> list[httpx.URL]:
        locations = root.iterfind(f"{{*}}{kind}/{{*}}loc")
        return [link for location in locations if (link := resolve_url(url, location.text or ""))]

    return extract_urls("url"), extract_urls("sitemap")
