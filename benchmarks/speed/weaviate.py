"""Search in a real Weaviate that holds the large corpus many times over.

Embedding that much would take far longer than the rest of the benchmark. So a copy of a passage
keeps its text, and takes its vector blended with a random other's, which makes all of them differ.
"""

import itertools
import json
import os
import shutil
from contextlib import closing
from uuid import uuid4

import numpy as np

from benchmarks.speed.indexing import time_searches
from benchmarks.speed.report import compute_p95, format_distribution, print_result
from benchmarks.speed.service import ensure_cached_index, read_stored_rows
from knowledge.embedding.embedder import Embedder
from knowledge.indexing.writer import IndexWriter
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.stores.protocols import DocumentRecord
from knowledge.stores.weaviate import WeaviateStore
from tests.support.servers import find_free_ports, run_weaviate_server

PASSAGES = 250_000
_DOCUMENT_PASSAGES = 1000
_WARM_UP_COUNT = 30


async def measure_search_at_scale(run):
    if not shutil.which("weaviate"):
        print_result("Skipped", "there is no `weaviate` program on PATH")
        return
    corpus, expected = run.large, run.scale_count(PASSAGES)
    directory = corpus.cache_directory / f"weaviate-{expected}"
    rows = read_stored_rows(await ensure_cached_index(corpus))
    with run_weaviate_server(directory / "data", _load_ports(directory)) as (url, grpc):
        os.environ.update(WEAVIATE_URL=url, WEAVIATE_GRPC_PORT=str(grpc))
        settings = WeaviateSettings()
        del os.environ["WEAVIATE_URL"], os.environ["WEAVIATE_GRPC_PORT"]
        with closing(WeaviateStore(settings)) as store:
            stored_count = _fill_store(store, rows, expected)
        with closing(KnowledgeBase(SearchSettings(), settings, directory)) as knowledge_base:
            questions = itertools.islice(
                corpus.generate_questions(), _WARM_UP_COUNT + run.scale_count(300)
            )
            seconds = time_searches(knowledge_base, questions)[_WARM_UP_COUNT:]
            print_result(knowledge_base.check_store(), f"{stored_count:,} passages")
            print_result(
                "Search, embedding included",
                format_distribution(seconds),
                "p95 ≤ 50 ms",
                met=compute_p95(seconds) <= 0.05,
            )


def _load_ports(directory):
    """Weaviate's data remembers the address of its cluster."""
    directory.mkdir(parents=True, exist_ok=True)
    if not (cache_path := directory / "ports.json").exists():
        cache_path.write_text(json.dumps(find_free_ports(6)))
    return json.loads(cache_path.read_text())


def _fill_store(store, rows, expected):
    """Write passages until `store` has `expected`, and return the stored count."""
    writer = IndexWriter(store, "default", Embedder(), lambda: None)
    stored_count = sum(record.passages for record in writer.index.read_records())
    if stored_count < expected:
        print_result(f"Writing {expected - stored_count:,} passages", "(once)")
    while stored_count < expected:
        size, revision = min(_DOCUMENT_PASSAGES, expected - stored_count), str(uuid4())
        others = np.random.default_rng(stored_count).integers(len(rows), size=size)
        copies = []
        for position, other in enumerate(others):
            row = rows[(stored_count + position) % len(rows)]
            vector = row.vector + (stored_count + position >= len(rows)) * 0.5 * rows[other].vector
            vector /= np.linalg.norm(vector)
            copies.append(row._replace(revision=revision, position=position, vector=vector))
        record = DocumentRecord(
            revision=revision, source_id="copies", name=str(stored_count), passages=size
        )
        if refused := writer.replace_documents([record], copies, []):
            raise RuntimeError(refused[revision])
        stored_count += size
    writer.finalize_index()
    return stored_count
