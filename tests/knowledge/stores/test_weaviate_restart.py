import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import pytest

from bot.sample import HANDBOOK_DIRECTORY
from knowledge.errors import StoreError
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource
from tests.support.servers import find_free_ports, run_weaviate_server


@pytest.mark.skipif(not shutil.which("weaviate"), reason="restarts the `weaviate` on PATH")
def test_starting_server_is_not_treated_as_empty(tmp_path):
    ports = find_free_ports(6)
    settings = WeaviateSettings(url=f"http://127.0.0.1:{ports[0]}", grpc_port=ports[1])

    def wait_for_result():
        deadline = time.monotonic() + 150
        while time.monotonic() < deadline:
            with suppress(StoreError):
                return knowledge_base.search_passages("visiting hours", ["default"]).passages
            time.sleep(0.05)
        raise TimeoutError

    with closing(KnowledgeBase(SearchSettings(), settings, tmp_path)) as knowledge_base:
        with run_weaviate_server(tmp_path / "weaviate", ports):
            knowledge_base.index_collection("default", [DirectorySource(HANDBOOK_DIRECTORY)])
        with ThreadPoolExecutor() as pool:
            search_future = pool.submit(wait_for_result)
            with run_weaviate_server(tmp_path / "weaviate", ports):
                assert search_future.result()
