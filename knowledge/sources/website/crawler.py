"""A website as a document source, crawled from a start page or listed by a sitemap."""

import hashlib
import re
from collections import deque
from collections.abc import Iterator
from contextlib import closing
from email.message import Message
from pathlib import PurePosixPath

import httpx

from knowledge.errors import KnowledgeError, SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers.decoding import decode_text
from knowledge.parsers.formats import derive_download_filename
from knowledge.sources.scope import WEBSITE_ID_PREFIX, is_sitemap
from knowledge.sources.settings import WebsiteSettings
from knowledge.sources.source import UNKNOWN_VERSION, Content, Entry
from knowledge.sources.website.client import OutOfScopeError, WebsiteClient, read_body
from knowledge.sources.website.download_cache import Download, DownloadCache
from knowledge.sources.website.links import PageParser, parse_robots_directives, read_sitemap

_ASSET = re.compile(
    r"\.(png|jpe?g|gif|svg|webp|ico|css|js|json|zip|gz|mp[34]|woff2?|exe|dmg)$", re.I
)
_MAX_SITEMAPS = 500
_MAX_CONSECUTIVE_FAILURES = 10


class WebsiteSource:
    """`list_entries` has to fetch every page, so it caches them on disk for `load_content`.

    A later scan by the same object downloads only pages whose ETag has changed.
    """

    def __init__(self, settings: WebsiteSettings) -> None:
        self._settings = settings
        self._downloads = DownloadCache()

    @property
    def id(self) -> str:
        return f"{WEBSITE_ID_PREFIX}{self._settings.url}"

    def list_entries(self) -> list[Entry]:
        try:
            with closing(WebsiteClient(self._settings, self._downloads.etags)) as client:
                client.read_robots()
                crawler = _Crawler(client, self._downloads, self._settings.max_pages)
                entries = list(crawler.crawl_site())
            if not entries:
                raise SourceUnavailableError("it has no page that may be indexed")
        except (KnowledgeError, OutOfScopeError) as error:
            raise SourceUnavailableError(
                f"the website {self._settings.url} cannot be listed: {error}"
            ) from error
        self._downloads = crawler.downloads
        return entries

    def load_content(self, entry: Entry) -> Content:
        if not (download := self._downloads.load_download(entry.name)):
            reason = self._downloads.failures.get(entry.name, "the last scan did not find it")
            raise UnreadableDocumentError(reason)
        return Content(filename=download.filename, data=download.data, base_url=str(download.url))


class _Crawler:
    def __init__(
        self, client: WebsiteClient, previous_downloads: DownloadCache, max_pages: int
    ) -> None:
        self.downloads = DownloadCache()
        self._client = client
        self._previous_downloads = previous_downloads
        self._max_pages = max_pages
        self._follows_links = not is_sitemap(client.start_url.path)
        self._queue: deque[httpx.URL] = deque()
        self._queued: set[httpx.URL] = set()
        self._fetched: set[httpx.URL] = set()
        self._versions: set[str] = set()

    def crawl_site(self) -> Iterator[Entry]:
        if self._follows_links:
            # Any failure of the first page is the site's.
            self._queued.add(self._client.start_url)
            yield from self._visit_url(self._client.start_url, must_exist=True)
        else:
            self._read_sitemaps()
        consecutive_failures = 0
        while self._queue:
            if len(self._queued) > self._max_pages:
                raise SourceUnavailableError(
                    f"it has more than {self._max_pages:,} pages; "
                    "raise `max_pages`, or narrow it with `url` or `exclude`"
                )
            url = self._queue.popleft()
            try:
                yield from self._visit_url(url)
                consecutive_failures = 0
            except OutOfScopeError:
                continue
            except KnowledgeError as error:
                is_unavailable = isinstance(error, SourceUnavailableError)
                consecutive_failures = consecutive_failures + 1 if is_unavailable else 0
                if consecutive_failures >= _MAX_CONSECUTIVE_FAILURES:
                    raise SourceUnavailableError(
                        f"{consecutive_failures} pages in a row failed; {error}"
                    ) from error
                if is_unavailable and self._follows_links:
                    raise SourceUnavailableError(
                        f"{error}, and other pages may lie behind it; if it stays so, `exclude` it"
                    ) from error
                # Still listed, so that the failure is reported.
                self.downloads.failures[str(url)] = str(error)
                version = UNKNOWN_VERSION if is_unavailable else "refused"
                yield Entry(name=str(url), version=version, url=str(url))

    def _read_sitemaps(self) -> None:
        sitemaps = [self._client.start_url]
        example_url = None
        for sitemap in sitemaps:
            with self._client.open_url(sitemap, anywhere_on_host=True) as response:
                _require_success(response)
                pages, child_sitemaps = read_sitemap(response.url, read_body(response))
            self._enqueue_urls(pages)
            example_url = next(iter(pages + child_sitemaps), example_url)
            sitemaps.extend(
                url
                for url in child_sitemaps[: _MAX_SITEMAPS + 1]
                if url not in sitemaps
                and not self._client.get_exclusion_reason(url, anywhere_on_host=True)
            )
            if len(sitemaps) > _MAX_SITEMAPS:
                raise SourceUnavailableError(f"it has more than {_MAX_SITEMAPS} sitemaps")
        if (
            not self._queue
            and example_url
            and (exclusion_reason := self._client.get_exclusion_reason(example_url))
        ):
            raise SourceUnavailableError(
                f"it has no page that may be indexed: {example_url} {exclusion_reason}"
            )

    def _enqueue_urls(self, urls: list[httpx.URL]) -> None:
        for url in urls:
            if (
                url in self._queued
                or _ASSET.search(url.path)
                or self._client.get_exclusion_reason(url)
            ):
                continue
            self._queued.add(url)
            self._queue.append(url)

    def _visit_url(self, url: httpx.URL, *, must_exist: bool = False) -> Iterator[Entry]:
        if url in self._fetched or not (download := self._fetch_url(url, must_exist=must_exist)):
            return
        self.downloads.store_download(download)
        robots, version = download.robots, hashlib.sha256(download.data).hexdigest()
        visibility = ""
        if download.filename.endswith(".html"):
            try:
                page = PageParser(download.url, decode_text(download.data))
            except UnreadableDocumentError:
                # The parser rejects it, but the pages that it links to must not be pruned.
                page = PageParser(download.url, download.data.decode(errors="replace"))
            robots, version = robots | page.robots, page.digest
            visibility = page.visibility_digest
            if self._follows_links and not robots & {"nofollow", "none"}:
                self._enqueue_urls(page.links)
        if version not in self._versions and not robots & {"noindex", "none"}:
            self._versions.add(version)
            yield Entry(name=str(download.url), version=version + visibility, url=str(download.url))

    def _fetch_url(self, url: httpx.URL, *, must_exist: bool) -> Download | None:
        with self._client.open_url(url) as response:
            is_gone = response.status_code in (404, 410) and not must_exist
            if is_gone or response.url in self._fetched:
                return None
            headers = response.headers.get_list("X-Robots-Tag")
            robots = {rule for header in headers for rule in parse_robots_directives(header)}
            if response.status_code == 304 and (
                cached := self._previous_downloads.load_download(str(response.url))
            ):
                self._fetched.add(response.url)
                return cached._replace(robots=robots) if headers else cached
            _require_success(response)
            self._fetched.add(response.url)
            if not (filename := _derive_filename(response)):
                return None
            etag = response.headers.get("ETag", "").encode(response.headers.encoding)
            return Download(response.url, filename, etag, robots, read_body(response))


def _require_success(response: httpx.Response) -> None:
    if not response.is_success:
        raise UnreadableDocumentError(f"{response.url} answers with status {response.status_code}")


def _derive_filename(response: httpx.Response) -> str | None:
    disposition = Message()
    disposition["Content-Disposition"] = response.headers.get("Content-Disposition", "")
    name = PurePosixPath(disposition.get_filename() or response.url.path).name or response.url.host
    media_type = response.headers.get("Content-Type", "").partition(";")[0].strip().lower()
    return derive_download_filename(name, media_type)
