"""Decides from the current settings which collection may serve a document.

A document belongs to the most specific collection that contains it. If several collections name
the same location, each serves it except `DEFAULT_COLLECTION`, which members read without a grant.
"""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from posixpath import dirname, normpath, splitext
from urllib.parse import unquote, urlsplit

from knowledge.sources.directory import get_directory, normalize_path
from knowledge.sources.s3 import S3Source
from knowledge.sources.settings import CollectionSettings, S3Settings, WebsiteSettings

DEFAULT_COLLECTION = "default"
WEBSITE_ID_PREFIX = "website:"

type NameFilter = Callable[[str], bool]


@dataclass(frozen=True)
class Scope:
    collections: Mapping[str, CollectionSettings]
    relative_paths: Mapping[str, Path] = field(default_factory=dict)
    """Each `path` that the policy file gives relative to its own directory, by collection."""
    host_id: str = ""
    """Identifies this host and data directory. Empty if no other host can share the store."""
    has_override: bool = False
    """The default collection's `path` comes from this host and not from the policy file."""

    def get_override_host(self, collection: str, source_id: str) -> str | None:
        """Return the value of `DocumentRecord.override_host` for the documents of `source_id`."""
        is_override = self.has_override and collection == DEFAULT_COLLECTION
        return self.host_id if is_override and get_directory(source_id) else None

    def create_filter(
        self, collection: str, source_id: str, override_host: str | None = None
    ) -> NameFilter:
        """Return a predicate for the document names of `source_id` that `collection` may serve.

        The predicate resolves symbolic links as they are now, so callers must not keep it.
        """
        if (settings := self.collections.get(collection)) is None:
            return _reject_all
        if directory := get_directory(source_id):
            root = self._find_root(collection, directory, override_host)
            return self._create_directory_filter(collection, root) if root else _reject_all
        if source_id.startswith(WEBSITE_ID_PREFIX):
            url = source_id.removeprefix(WEBSITE_ID_PREFIX)
            sites = [site for site in settings.websites if str(site.url) == url]
            return self._create_website_filter(collection, sites) if sites else _reject_all
        if source_id.startswith("s3://"):
            bucket = next((each for each in settings.s3 if S3Source(each).id == source_id), None)
            return self._create_bucket_filter(collection, bucket) if bucket else _reject_all
        # Learned answers are assigned to a collection by a reviewer, not by the settings.
        return lambda _: True

    def find_owner(self, path: Path) -> str | None:
        """Return the most specific collection whose directory contains `path`."""
        real_path = _resolve(path)
        owners = [
            (len(root.parts), name != DEFAULT_COLLECTION, name)
            for name, settings in self.collections.items()
            if settings.path and real_path.is_relative_to(root := _resolve(settings.path))
        ]
        return max(owners)[2] if owners else None

    def _find_root(self, collection: str, indexed: Path, override_host: str | None) -> Path | None:
        """Return this host's path for the directory `indexed`, or None if it is not configured."""
        path = self.collections[collection].path
        if path is None:
            # Only the indexing host knows its own DESKCREW_DOCS and `default-folder` file.
            is_remote = self.host_id and override_host and override_host != self.host_id
            return indexed if is_remote else None
        root = normalize_path(path)
        if _resolve(root) == _resolve(indexed):
            return root
        # The indexing host may keep the policy file in another directory.
        parts = self.relative_paths.get(collection, Path()).parts
        suffix = tuple(part for part in parts if part != "..")
        is_relocated = (
            collection in self.relative_paths
            and override_host is None
            and indexed.parts[len(indexed.parts) - len(suffix) :] == suffix
            and not indexed.is_relative_to(Path(*root.parts[: len(root.parts) - len(suffix)]))
            and not (os.access(indexed, os.F_OK) and os.access(root, os.F_OK))
        )
        return root if is_relocated else None

    def _get_others(self, collection: str) -> list[CollectionSettings]:
        return [settings for name, settings in self.collections.items() if name != collection]

    def _create_directory_filter(self, collection: str, path: Path) -> NameFilter:
        root = _resolve(path)
        other_roots = [_resolve(each.path) for each in self._get_others(collection) if each.path]
        nested = [other for other in other_roots if _takes_precedence(other, root, collection)]
        return lambda name: (
            not any(
                (root / name).is_relative_to(other) or _resolve(root / name).is_relative_to(other)
                for other in nested
            )
        )

    def _create_bucket_filter(self, collection: str, bucket: S3Settings) -> NameFilter:
        root = _get_prefix_path(bucket)
        nested = [
            _get_prefix_path(other)
            for settings in self._get_others(collection)
            for other in settings.s3
            # An unset `endpoint_url` may be any server, through AWS_ENDPOINT_URL.
            if other.bucket == bucket.bucket
            and len({other.endpoint_url, bucket.endpoint_url} - {None}) < 2
            and _takes_precedence(_get_prefix_path(other), root, collection)
        ]
        return lambda name: not any(map(PurePosixPath(f"{root}/{name}").is_relative_to, nested))

    def _create_website_filter(self, collection: str, sites: list[WebsiteSettings]) -> NameFilter:
        start_url = str(sites[0].url)
        root = _get_site_root(start_url)
        others = [site for each in self._get_others(collection) for site in each.websites]
        nested = [
            other_root
            for site in others
            if (other_root := _get_site_root(str(site.url))) != root
            and other_root.is_relative_to(root)
        ]
        tied = [
            site
            for site in others
            if collection == DEFAULT_COLLECTION and _is_same_site(str(site.url), start_url)
        ]

        def is_served(url: str) -> bool:
            path = unquote(urlsplit(url).path)

            def is_included(site: WebsiteSettings) -> bool:
                return not any(fnmatchcase(path, pattern) for pattern in site.exclude)

            return (
                any(map(is_included, sites))
                and not any(map(is_included, tied))
                and not any(map(_locate_page(url, path).is_relative_to, nested))
            )

        return is_served


def get_site_directory(url_path: str) -> str:
    """`/help/start.html` stands for its directory; `/help` and `/docs/v1.2` are directories."""
    return (dirname(url_path) if splitext(url_path)[1][1:2].isalpha() else url_path).rstrip("/")


def is_sitemap(url_path: str) -> bool:
    return url_path.lower().endswith((".xml", ".xml.gz", "/sitemap"))


def _is_same_site(url: str, other_url: str) -> bool:
    # Two sitemaps in one directory list different pages, but a crawl can reach any of them.
    if is_sitemap(urlsplit(url).path) and is_sitemap(urlsplit(other_url).path):
        return url == other_url
    return _get_site_root(url) == _get_site_root(other_url)


def _get_site_root(url: str) -> PurePosixPath:
    return _locate_page(url, get_site_directory(unquote(urlsplit(url).path)))


def _locate_page(url: str, url_path: str) -> PurePosixPath:
    return PurePosixPath(urlsplit(url).netloc + normpath(url_path.replace("\\", "/") or "/"))


def _get_prefix_path(bucket: S3Settings) -> PurePosixPath:
    return PurePosixPath(bucket.bucket, bucket.prefix.strip("/"))


def _takes_precedence(other: Path | PurePosixPath, root: Path | PurePosixPath, name: str) -> bool:
    return other.is_relative_to(root) and (other != root or name == DEFAULT_COLLECTION)


def _resolve(path: Path) -> Path:
    return Path(os.path.realpath(normalize_path(path)))


def _reject_all(_: str) -> bool:
    return False
