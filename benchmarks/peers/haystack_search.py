"""Haystack's hybrid retrieval as its tutorial builds it: in memory, fused by rank, no reranker."""

from haystack import Document, Pipeline
from haystack.components.joiners import DocumentJoiner
from haystack.components.preprocessors import DocumentSplitter
from haystack.components.retrievers.in_memory import (
    InMemoryBM25Retriever,
    InMemoryEmbeddingRetriever,
)
from haystack.document_stores.in_memory import InMemoryDocumentStore
from haystack.document_stores.types import DuplicatePolicy
from haystack_integrations.components.embedders.fastembed import (
    FastembedDocumentEmbedder,
    FastembedTextEmbedder,
)

from benchmarks.peers.embedding import CACHE_DIRECTORY, MODEL

PASSAGE_WORDS = 150
PASSAGES = 5
_EMBEDDER = {"model": MODEL, "cache_dir": CACHE_DIRECTORY, "progress_bar": False}


def load_store(directory, cache_path):
    """The Markdown and text files in `directory`. Their vectors are kept in the file `kept`."""
    if not cache_path.exists():
        files = [path for path in sorted(directory.rglob("*")) if path.suffix in (".md", ".txt")]
        documents = [
            Document(content=path.read_text(errors="replace"), meta={"source": path.name})
            for path in files
        ]
        passages = DocumentSplitter(split_by="word", split_length=PASSAGE_WORDS).run(documents)
        embedder = FastembedDocumentEmbedder(batch_size=1, threads=1, **_EMBEDDER)
        embedder.warm_up()
        store = InMemoryDocumentStore()
        store.write_documents(embedder.run(**passages)["documents"], DuplicatePolicy.SKIP)
        store.save_to_disk(cache_path)
    return InMemoryDocumentStore.load_from_disk(cache_path)


def build_hybrid_pipeline(store):
    """Its passages come out of `joiner`."""
    pipeline = Pipeline()
    pipeline.add_component("embedder", FastembedTextEmbedder(**_EMBEDDER))
    pipeline.add_component("nearest", InMemoryEmbeddingRetriever(store))
    pipeline.add_component("bm25", InMemoryBM25Retriever(store))
    pipeline.add_component("joiner", DocumentJoiner("reciprocal_rank_fusion", top_k=PASSAGES))
    pipeline.connect("embedder", "nearest")
    pipeline.connect("nearest", "joiner")
    pipeline.connect("bm25", "joiner")
    return pipeline


def build_inputs(question):
    return {"embedder": {"text": question}, "bm25": {"query": question}}
