import os
import sys
from uuid import uuid4

import boto3
import pytest
from moto.server import ThreadedMotoServer

from knowledge.errors import SourceUnavailableError, UnreadableDocumentError
from knowledge.parsers import limits
from knowledge.sources.factory import build_sources
from knowledge.sources.settings import CollectionSettings
from tests.knowledge.sources.website.test_crawler import serve_website
from tests.support.servers import find_free_ports


@pytest.fixture(scope="module")
def endpoint():
    """A real S3 server on loopback, with the developer's own AWS settings hidden."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_MAX_ATTEMPTS": "1",
            "MOTO_S3_DEFAULT_MAX_KEYS": "2",
        }.items():
            patch.setenv(name, value)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        yield f"http://127.0.0.1:{server.get_host_and_port()[1]}"
        server.stop()


@pytest.fixture
def bucket(endpoint):
    return boto3.resource("s3", endpoint_url=endpoint).create_bucket(Bucket=uuid4().hex)


def create_source(endpoint, bucket, **settings):
    table = {"bucket": bucket, "endpoint_url": endpoint, **settings}
    return build_sources(CollectionSettings(s3=[table]))[0]


def test_every_page_of_documents_under_prefix_is_listed(endpoint, bucket):
    expected = ["a b+ü.md", "c.PDF", "old.doc", "sub/d.txt"]
    for name in [*expected, ".e.md", "logo.png", "sub/"]:
        bucket.put_object(Key=f"help/{name}", Body=name.encode())
    bucket.put_object(Key="help-internal/f.md", Body=b"private")
    source = create_source(endpoint, bucket.name, prefix="help", base_url="https://example.com/")
    entries = source.list_entries()
    assert [entry.name for entry in entries] == expected
    assert [source.load_content(entry).data.decode() for entry in entries] == expected
    assert entries[0].url == "https://example.com/a%20b%2B%C3%BC.md"


def test_detects_changed_oversized_and_deleted_objects(endpoint, bucket, monkeypatch):
    source = create_source(endpoint, bucket.name)
    bucket.put_object(Key="a.md", Body=b"one")
    (entry,) = source.list_entries()
    assert source.list_entries() == [entry]
    bucket.put_object(Key="a.md", Body=b"two")
    assert source.list_entries()[0].version != entry.version
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 2)
    with pytest.raises(UnreadableDocumentError, match="larger than"):
        source.load_content(entry)
    bucket.Object("a.md").delete()
    with pytest.raises(UnreadableDocumentError, match="NoSuchKey"):
        source.load_content(entry)


def test_missing_bucket_or_server_is_unavailable(endpoint):
    with pytest.raises(SourceUnavailableError, match="NoSuchBucket"):
        create_source(endpoint, "missing").list_entries()
    with pytest.raises(SourceUnavailableError, match="Could not connect"):
        create_source(f"http://127.0.0.1:{find_free_ports(1)[0]}", "docs").list_entries()


def test_error_names_missing_s3_extra(endpoint, monkeypatch):
    monkeypatch.setitem(sys.modules, "boto3", None)
    with pytest.raises(SourceUnavailableError, match="`s3` extra"):
        create_source(endpoint, "docs").list_entries()


@pytest.mark.parametrize(
    "page",
    [
        "<html><body>Sign in</body></html>",
        "",
        "<ListBucketResult><IsTruncated>true</IsTruncated></ListBucketResult>",
    ],
)
def test_incomplete_listing_is_unavailable(endpoint, page):
    with serve_website() as server:
        server.pages = {"/docs?list-type=2&prefix=&encoding-type=url": page}
        with pytest.raises(SourceUnavailableError, match="endpoint_url"):
            create_source(server.url, "docs").list_entries()
        assert server.statuses == [200]
