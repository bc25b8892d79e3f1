"""An S3 bucket or prefix as a document source. It uses boto3's default credential chain."""

from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING

from knowledge.errors import KnowledgeError, SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers.limits import check_file_size
from knowledge.sources.files import build_document_url, is_indexable
from knowledge.sources.settings import S3Settings
from knowledge.sources.source import Content, Entry

if TYPE_CHECKING:
    from types_boto3_s3 import S3Client


class S3Source:
    def __init__(self, settings: S3Settings) -> None:
        self._settings = settings
        # With a trailing slash, so that `help` does not match `help-internal/`.
        self._prefix = f"{settings.prefix.strip('/')}/".lstrip("/")
        self._uri = f"s3://{settings.bucket}/{self._prefix}"

    @property
    def id(self) -> str:
        endpoint = self._settings.endpoint_url
        return f"{self._uri} at {endpoint}" if endpoint else self._uri

    def list_entries(self) -> list[Entry]:
        versions = {}
        with _translate_errors(SourceUnavailableError, f"{self._uri} cannot be listed"):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=self._settings.bucket, Prefix=self._prefix
            )
            for page in pages:
                for item in page.get("Contents", ()):
                    name = item["Key"].removeprefix(self._prefix)
                    versions[name] = f"{item['Size']}-{item['ETag']}"
        # boto3 parses a sign-in page as an empty listing, and a truncated listing as complete.
        if page.get("IsTruncated", True):
            raise SourceUnavailableError(
                f"{self._uri} gave no whole listing; check that `endpoint_url` is an S3 server"
            )
        return [
            Entry(name=name, version=version, url=build_document_url(name, self._settings.base_url))
            for name, version in versions.items()
            if is_indexable(name)
        ]

    def load_content(self, entry: Entry) -> Content:
        with _translate_errors(UnreadableDocumentError, "it cannot be downloaded"):
            key = self._prefix + entry.name
            response = self._client.get_object(Bucket=self._settings.bucket, Key=key)
            with closing(response["Body"]) as body:
                check_file_size(response["ContentLength"])
                return Content(filename=entry.name, data=body.read())

    @cached_property
    def _client(self) -> S3Client:
        import boto3
        from botocore.config import Config

        endpoint = self._settings.endpoint_url
        return boto3.Session().client(
            "s3",
            region_name=self._settings.region,
            endpoint_url=str(endpoint) if endpoint else None,
            config=Config(connect_timeout=10, read_timeout=30, retries={"mode": "standard"}),
        )


@contextmanager
def _translate_errors(error_class: type[KnowledgeError], message_prefix: str) -> Iterator[None]:
    if find_spec("boto3") is None:
        raise error_class(f"{message_prefix}: install Deskcrew's `s3` extra")
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        yield
    except (BotoCoreError, ClientError) as error:
        raise error_class(f"{message_prefix}: {error}") from error
