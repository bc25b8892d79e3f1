"""HTTP client for one website, which enforces its scope, robots.txt and rate limit."""

import time
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from posixpath import normpath

import httpx
from protego import Protego
from tenacity import Retrying, retry_if_exception_type, stop_after_attempt, wait_exponential

from knowledge.errors import SourceUnavailableError
from knowledge.parsers.limits import check_file_size
from knowledge.sources.scope import get_site_directory
from knowledge.sources.settings import WebsiteSettings

USER_AGENT = "Deskcrew"
_MAX_ATTEMPTS = 3
_MAX_REDIRECTS = 10
_MAX_DELAY_SECONDS = 60
_DOWNLOAD_TIMEOUT_SECONDS = 120


class OutOfScopeError(Exception):
    """The URL or its redirect target may not be fetched."""


class _RetryableStatusError(SourceUnavailableError):
    """The status is 408, 429 or 5xx, so the request is retried."""


class WebsiteClient:
    def __init__(self, settings: WebsiteSettings, etags: Mapping[httpx.URL, bytes]) -> None:
        """Requests for URLs in `etags` are conditional, and may return 304."""
        self._etags = etags
        self.start_url = httpx.URL(str(settings.url)).copy_with(fragment=None)
        self._base_path = get_site_directory(self.start_url.path)
        self._exclude = settings.exclude
        self._request_interval_seconds = 1 / settings.requests_per_second
        self._next_request_at = 0.0
        self._robots = Protego.parse("")
        self._http = httpx.Client(headers={"User-Agent": USER_AGENT}, timeout=30)

    def close(self) -> None:
        self._http.close()

    def read_robots(self) -> None:
        """A missing robots.txt allows everything, and one that cannot be fetched nothing."""
        with self.open_url(self.start_url.join("/robots.txt"), anywhere_on_host=True) as response:
            if response.is_success:
                self._robots = Protego.parse(read_body(response).decode("utf-8-sig", "replace"))
        self._request_interval_seconds = max(
            self._request_interval_seconds, self._robots.crawl_delay(USER_AGENT) or 0
        )
        if self._request_interval_seconds > _MAX_DELAY_SECONDS:
            raise SourceUnavailableError(
                f"it allows only one request in {self._request_interval_seconds:g} s"
            )

    def get_exclusion_reason(self, url: httpx.URL, *, anywhere_on_host: bool = False) -> str | None:
        schemes = (self.start_url.scheme, "https")
        same_host = (url.host, url.port) == (self.start_url.host, self.start_url.port)
        if not same_host or url.scheme not in schemes or url.userinfo:
            return "is on another site"
        path = normpath(url.path.replace("\\", "/"))
        if not anywhere_on_host and not f"{path}/".startswith(f"{self._base_path}/"):
            return f"is outside {self._base_path}/"
        if any(fnmatchcase(url.path, pattern) for pattern in self._exclude):
            return None if url.path == "/robots.txt" else "is excluded"
        return (
            None if self._robots.can_fetch(str(url), USER_AGENT) else "is forbidden by robots.txt"
        )

    @contextmanager
    def open_url(
        self, url: httpx.URL, *, anywhere_on_host: bool = False
    ) -> Iterator[httpx.Response]:
        """Yield the response for `url` after redirects, with its body unread."""
        try:
            for _ in range(_MAX_REDIRECTS):
                if exclusion_reason := self.get_exclusion_reason(
                    url, anywhere_on_host=anywhere_on_host
                ):
                    raise OutOfScopeError(f"{url} {exclusion_reason}")
                retrying = Retrying(
                    retry=retry_if_exception_type((httpx.TransportError, _RetryableStatusError)),
                    stop=stop_after_attempt(_MAX_ATTEMPTS),
                    wait=wait_exponential(
                        2 * self._request_interval_seconds, max=_MAX_DELAY_SECONDS
                    ),
                    reraise=True,
                )
                with closing(retrying(self._send_request, url)) as response:
                    if response.next_request is None:
                        yield response
                        return
                url = response.next_request.url.copy_with(fragment=None)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise SourceUnavailableError(
                f"{url} cannot be fetched: {str(error) or type(error).__name__}"
            ) from error
        raise OutOfScopeError(f"{url} redirects in a circle")

    def _send_request(self, url: httpx.URL) -> httpx.Response:
        time.sleep(max(0, self._next_request_at - time.monotonic()))
        self._next_request_at = time.monotonic() + self._request_interval_seconds
        headers = {b"If-None-Match": self._etags[url]} if url in self._etags else {}
        request = self._http.build_request("GET", url, headers=headers)
        response = self._http.send(request, stream=True)
        if response.is_server_error or response.status_code in (408, 429):
            response.close()
            if (delay := response.headers.get("Retry-After", "")).isdecimal():
                self._next_request_at += min(int(delay), _MAX_DELAY_SECONDS)
            raise _RetryableStatusError(f"{url} answers with status {response.status_code}")
        return response


def read_body(response: httpx.Response) -> bytes:
    if (content_length := response.headers.get("Content-Length", "")).isdecimal():
        check_file_size(int(content_length))
    deadline = time.monotonic() + _DOWNLOAD_TIMEOUT_SECONDS
    body = bytearray()
    for chunk in response.iter_bytes():
        body += chunk
        check_file_size(len(body))
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout(
                f"it takes longer than the limit of {_DOWNLOAD_TIMEOUT_SECONDS} s"
            )
    return bytes(body)
