import gzip
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from pydantic import ValidationError

from knowledge.errors import SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers import limits
from knowledge.parsers.dispatch import parse_document
from knowledge.sources.factory import build_sources
from knowledge.sources.settings import CollectionSettings
from tests.support.servers import find_free_ports


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        page = self.server.pages.get(self.path, 404)
        if isinstance(page, list):
            page = page.pop(0)
        if isinstance(page, int):
            page = page, {}, ""
        status, headers, body = page if isinstance(page, tuple) else (200, {}, page)
        if "ETag" in headers and headers["ETag"] == self.headers["If-None-Match"]:
            status, headers, body = 304, {}, ""
        self.server.statuses.append(status)
        self.send_response(status)
        for name, value in ({"Content-Type": "text/html"} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body.encode() if isinstance(body, str) else body)

    def log_message(self, *_):
        pass


@contextmanager
def serve_website():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.requests, server.statuses = {}, [], []
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def site():
    with serve_website() as server:
        yield server


def create_source(url, **settings):
    table = {"url": url, "requests_per_second": 1000, **settings}
    return build_sources(CollectionSettings(websites=[table]))[0]


def list_paths(site, start="/", **settings):
    entries = create_source(site.url + start, **settings).list_entries()
    return [entry.name.removeprefix(site.url) for entry in entries]


def render_links(*targets):
    return "".join(f'<a href="{target}">link</a>' for target in targets)


def build_redirect(target):
    return 302, {"Location": target}, ""


def build_sitemap(root, item, *urls):
    items = "".join(f"<{item}><loc> {url} </loc></{item}>" for url in urls)
    return f'<{root} xmlns="http://www.sitemaps.org/schemas/sitemap/0.9">{items}</{root}>'


def test_crawl_stays_within_its_host_path_and_robots_rules(site):
    with serve_website() as other:
        site.pages = {
            "/robots.txt": "User-agent: *\nDisallow: /help/staff\nDisallow: /*?print",
            "/help": build_redirect("/help/"),
            "/help/": render_links(
                *("a#top", "a?utm_source=x", "a?print=1", "staff/pay", "old/b", "gone", "logo.png"),
                *("/help-internal/", "../shop", "%2e%2e/shop", "mailto:a@example.com", "http://["),
                *(f"{other.url}/help/", "away", "up", "to-staff", "circle", "same"),
            ),
            "/help/a": "A",
            "/help/same": "A",
            "/help/away": build_redirect(f"{other.url}/help/"),
            "/help/up": build_redirect("/shop"),
            "/help/to-staff": build_redirect("/help/staff/pay"),
            "/help/circle": build_redirect("/help/circle"),
        }
        assert list_paths(site, "/help", exclude=["/help/old/*"]) == ["/help/", "/help/a"]
        assert other.requests == []
    assert set(site.requests) == {*site.pages, "/help/gone"}


def test_loads_pages_and_files_with_absolute_links(site):
    site.pages = {
        "/": "<title>Café</title><p>See the <a href='fees'>fee list</a>.".encode("cp1252"),
        "/fees": (200, {"Content-Type": "text/csv"}, "Item,Fee\nBox,5"),
    }
    source = create_source(site.url)
    contents = [source.load_content(entry) for entry in source.list_entries()]
    assert [
        parse_document(content.filename, content.data, base_url=content.base_url).render_text()
        for content in contents
    ] == [
        f"# Café\n\nSee the fee list ({site.url}/fees).",
        "# fees\n\nItem | Fee\nBox | 5",
    ]


def test_noindex_and_nofollow_are_obeyed(site):
    site.pages = {
        "/": '<meta name="robots" content="noindex">' + render_links("a", "b"),
        "/a": '<meta name="ROBOTS" content="nofollow">' + render_links("c"),
        "/b": (200, {"X-Robots-Tag": "noindex"}, "B"),
        "/c": "C",
    }
    assert list_paths(site) == ["/a"]


@pytest.mark.parametrize(
    ("rules", "indexed"),
    [
        ("index, follow, max-image-preview:none", True),
        ("max-snippet: -1, max-image-preview: none", True),
        ("otherbot: noindex, nofollow", True),
        ("otherbot: nofollow, Deskcrew: noindex", False),
        ("max-snippet:20 noindex", False),
        ("unavailable_after: 25 Jun 2030 15:00:00 PST, noindex", False),
        ("NONE", False),
    ],
)
def test_applies_only_directives_for_own_user_agent(site, rules, indexed):
    site.pages = {
        "/": render_links("a", "b"),
        "/a": f'<meta name="robots" content="{rules}">A',
        "/b": (200, {"X-Robots-Tag": rules}, "B"),
    }
    assert list_paths(site)[1:] == (["/a", "/b"] if indexed else [])


def test_later_scan_downloads_only_pages_whose_etag_changed(site):
    site.pages = {
        "/": (200, {"ETag": '"1"', "X-Robots-Tag": "noindex"}, render_links("old", "b", "c")),
        "/old": build_redirect("/a"),
        "/a": (200, {"ETag": 'W/"é"', "Content-Type": "text/plain"}, "A"),
        "/b": (200, {"ETag": '"3"'}, "B"),
        "/c": (200, {"ETag": '"4"'}, "C"),
    }
    source = create_source(site.url)
    first = source.list_entries()
    site.pages |= {"/b": (200, {"ETag": '"5"'}, "New"), "/c": 404}
    for status_of_b in (200, 304):
        site.statuses.clear()
        a, b = source.list_entries()
        assert site.statuses == [404, 304, 302, 304, status_of_b, 404]
        assert a == first[0]
        assert b.version != first[1].version
        assert source.load_content(a).data == b"A"
        assert source.load_content(b).data.endswith(b"New")


def test_follows_links_of_undecodable_page(site):
    site.pages = {"/": render_links("a").encode() + b"\x00\x01\x02" * 99, "/a": "A"}
    source = create_source(site.url)
    binary, linked = source.list_entries()
    assert linked.url == f"{site.url}/a"
    with pytest.raises(UnreadableDocumentError, match="binary data"):
        parse_document("a.html", source.load_content(binary).data)


def test_stops_sitemap_scan_after_consecutive_failures(site):
    pages = {f"/{number}": 503 for number in range(30)}
    site.pages = pages | {"/sitemap.xml": build_sitemap("urlset", "url", *pages)}
    with pytest.raises(SourceUnavailableError, match="10 pages in a row"):
        list_paths(site, "/sitemap.xml")
    assert "/10" not in site.requests


def test_version_depends_on_text_but_not_scripts(site):
    site.pages = {"/": ["<script>1</script>A", "<script>2</script>A", "<script>2</script>B"]}
    first, second, third = (create_source(site.url).list_entries() for _ in range(3))
    assert first == second != third


def test_sitemap_lists_pages_and_links_are_not_followed(site):
    pages = build_sitemap(
        "urlset", "url", f"{site.url}/help/a", f"{site.url}/shop", f"{site.url}/help/b"
    )
    site.pages = {
        "/help/sitemap.xml": build_sitemap(
            "sitemapindex", "sitemap", "/1.xml.gz", "/help/sitemap.xml"
        ),
        "/1.xml.gz": gzip.compress(pages.encode()),
        "/help/a": render_links("c"),
        "/help/b": 500,
        "/help/c": "C",
    }
    source = create_source(f"{site.url}/help/sitemap.xml")
    good, broken = source.list_entries()
    assert (good.url, broken.url) == (f"{site.url}/help/a", f"{site.url}/help/b")
    with pytest.raises(UnreadableDocumentError, match="status 500"):
        source.load_content(broken)


@pytest.mark.parametrize(
    ("start", "pages", "cause"),
    [
        ("/", {"/": 503}, "status 503"),
        ("/", {}, "status 404"),
        ("/", {"/": 403}, "status 403"),
        ("/", {"/": "A", "/robots.txt": 500}, r"robots\.txt answers with status 500"),
        (
            "/",
            {"/": "A", "/robots.txt": "User-agent: deskcrew\nDisallow: /"},
            "forbidden by robots",
        ),
        ("/", {"/": render_links("a"), "/a": 429}, "status 429"),
        ("/", {"/": (200, {"Content-Length": "99"}, "cut")}, "cannot be fetched"),
        ("/a/", {"/a/": build_redirect("/login")}, "login is outside /a/"),
        ("/", {"/": render_links(*"abcde")}, "more than 5 pages"),
        ("/sitemap.xml", {"/sitemap.xml": "<html>Maintenance</html>"}, "not a valid sitemap"),
        (
            "/sitemap.xml",
            {"/sitemap.xml": build_sitemap("sitemapindex", "sitemap", "/1.xml")},
            "404",
        ),
        ("/sitemap.xml", {"/sitemap.xml": build_sitemap("urlset", "url")}, "no page"),
        (
            "/sitemap.xml",
            {"/sitemap.xml": build_sitemap("urlset", "url", "http://127.0.0.1:1/a")},
            "127.0.0.1:1/a is on another site",
        ),
    ],
)
def test_partially_listed_site_is_unavailable(site, start, pages, cause):
    site.pages = pages
    with pytest.raises(SourceUnavailableError, match=cause):
        list_paths(site, start, max_pages=5)


def test_site_that_is_down_is_unavailable():
    with pytest.raises(SourceUnavailableError, match="cannot be fetched"):
        create_source(f"http://127.0.0.1:{find_free_ports(1)[0]}").list_entries()


def test_retries_transient_failure(site):
    site.pages = {"/": [503, "A"]}
    assert list_paths(site) == ["/"]


def test_forbidden_or_oversized_page_does_not_fail_source(site, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 100)
    site.pages = {"/": render_links("a", "b"), "/a": 403, "/b": "b" * 101}
    source = create_source(site.url)
    for entry, cause in zip(source.list_entries()[1:], ["status 403", "larger than"], strict=True):
        with pytest.raises(UnreadableDocumentError, match=cause):
            source.load_content(entry)


def test_crawl_delay_is_obeyed(site, monkeypatch):
    delays = []
    monkeypatch.setattr("knowledge.sources.website.client.time.sleep", delays.append)
    site.pages = {
        "/robots.txt": "User-agent: *\nCrawl-delay: 50",
        "/": render_links("a"),
        "/a": "A",
    }
    assert list_paths(site) == ["/", "/a"]
    assert delays[-1] > 10


def test_website_setting_accepts_url_or_table_without_credentials():
    (source,) = build_sources(CollectionSettings(websites=["https://example.com/help/"]))
    assert source.id == "website:https://example.com/help/"
    with pytest.raises(ValidationError, match="password"):
        CollectionSettings(websites=["https://me:secret@example.com/"])


@pytest.mark.parametrize(
    "hidden_page",
    ["<style></style><p hidden>Fees</p>", "<style>p { display: none }</style><p>Fees</p>"],
)
def test_hiding_text_changes_version(site, hidden_page):
    source = create_source(site.url)
    site.pages["/"] = "<style></style><p>Fees</p>"
    (visible,) = source.list_entries()
    site.pages["/"] = hidden_page
    assert source.list_entries()[0].version != visible.version
