"""Builds the sources of a collection from its settings."""

from knowledge.sources.directory import DirectorySource
from knowledge.sources.s3 import S3Source
from knowledge.sources.settings import CollectionSettings
from knowledge.sources.source import Source


def build_sources(settings: CollectionSettings) -> list[Source]:
    sources: list[Source] = []
    if settings.path is not None:
        sources.append(DirectorySource(settings.path, settings.base_url))
    if settings.websites:
        # Imported here, since a directory needs no HTTP client.
        from knowledge.sources.website.crawler import WebsiteSource

        sources += map(WebsiteSource, settings.websites)
    sources += map(S3Source, settings.s3)
    return sources
