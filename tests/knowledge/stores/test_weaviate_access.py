"""API keys and TLS against a real Weaviate, and the hosts of Weaviate Cloud."""

import shutil
from contextlib import closing

import pytest
import trustme
import weaviate

from knowledge.errors import StoreError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource
from knowledge.stores.weaviate import WeaviateStore
from knowledge.stores.weaviate_connection import build_connection_params
from tests.support.servers import find_free_ports, run_weaviate_server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """A server with TLS on both ports, limited to the three classes of one deployment."""
    if not shutil.which("weaviate"):
        pytest.skip("starts the `weaviate` on PATH")
    directory = tmp_path_factory.mktemp("secured")
    authority, pem = trustme.CA(), str(directory / "server.pem")
    authority.cert_pem.write_to_path(directory / "authority.pem")
    authority.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(pem)
    https, *ports = find_free_ports(7)
    with run_weaviate_server(
        directory / "data",
        ports,
        ["--scheme", "https", "--tls-port", str(https), "--tls-certificate", pem, "--tls-key", pem],
        GRPC_CERT_FILE=pem,
        GRPC_KEY_FILE=pem,
        AUTHENTICATION_ANONYMOUS_ACCESS_ENABLED="false",
        AUTHENTICATION_APIKEY_ENABLED="true",
        AUTHENTICATION_APIKEY_ALLOWED_KEYS="write-key,read-key",
        AUTHENTICATION_APIKEY_USERS="writer,reader",
        AUTHORIZATION_ADMINLIST_ENABLED="true",
        AUTHORIZATION_ADMINLIST_USERS="writer",
        AUTHORIZATION_ADMINLIST_READONLY_USERS="reader",
        MAXIMUM_ALLOWED_COLLECTIONS_COUNT="3",
    ) as (_, grpc_port):
        yield (
            directory / "authority.pem",
            {"url": f"https://127.0.0.1:{https}", "grpc_port": grpc_port},
        )


@pytest.fixture
def build_settings(server, monkeypatch):
    authority, connection = server
    monkeypatch.setenv("SSL_CERT_FILE", str(authority))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return lambda **changes: WeaviateSettings(**connection | {"api_key": "write-key\n"} | changes)


def test_documents_are_indexed_and_found_with_key_over_tls(build_settings, tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "parking.md").write_text("Parking is free on Sundays.")
    with closing(KnowledgeBase(SearchSettings(), build_settings(), tmp_path)) as knowledge_base:
        assert (
            knowledge_base.index_collection("default", [DirectorySource(tmp_path / "docs")]).added
            == 1
        )
        (passage,) = knowledge_base.search_passages("parking", ["default"]).passages
    assert passage.text == "Parking is free on Sundays."


@pytest.mark.parametrize("key", [None, "wrong-key", "read-key", "“write-key”"])
def test_error_names_api_key_without_write_access(build_settings, key):
    WeaviateStore(build_settings()).close()
    expected_error = pytest.raises(StoreError, match="WEAVIATE_API_KEY")
    with (
        expected_error,
        closing(WeaviateStore(build_settings(api_key=key))) as store,
        store.hold_lock("name"),
    ):
        pass


def test_rejects_certificate_of_unknown_authority(build_settings, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    with pytest.raises(StoreError, match=r"certificate .* set SSL_CERT_FILE"):
        WeaviateStore(build_settings())


def test_reports_collection_count_limit(build_settings):
    WeaviateStore(build_settings()).close()
    with pytest.raises(StoreError, match="needs three"):
        WeaviateStore(build_settings(prefix="Second"))


@pytest.mark.parametrize("form", ["https://{}", "https://{}/", "http://{}", "{}"])
@pytest.mark.parametrize("host", ["abc.c0.europe-west3.gcp.weaviate.cloud", "a.weaviate.network"])
def test_cloud_connection_params_match_weaviate_helper(form, host):
    # This helper builds a client without connecting it.
    expected = weaviate.use_async_with_weaviate_cloud(host, "key")._connection._connection_params
    assert build_connection_params(WeaviateSettings(url=form.format(host))) == expected
