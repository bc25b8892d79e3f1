"""Times fastembed and Haystack on the job that standard input describes, and prints JSON."""

import json
import sys
import time
from pathlib import Path

from fastembed import TextEmbedding

from benchmarks.peers import embedding, haystack_search


def time_embedding(passages):
    """fastembed's defaults: the unquantised model, in batches of 256."""
    embedding.register_model("onnx/model.onnx")
    model = TextEmbedding(embedding.MODEL, cache_dir=embedding.CACHE_DIRECTORY)
    list(model.embed(["warm"]))
    start = time.perf_counter()
    list(model.embed(passages))
    return time.perf_counter() - start


def time_peer_searches(documents, cache_path, questions):
    embedding.register_model()
    store = haystack_search.load_store(Path(documents), Path(cache_path))
    pipeline = haystack_search.build_hybrid_pipeline(store)
    pipeline.run(haystack_search.build_inputs("warm"))
    seconds = []
    for question in questions:
        start = time.perf_counter()
        pipeline.run(haystack_search.build_inputs(question))
        seconds.append(time.perf_counter() - start)
    return seconds


if __name__ == "__main__":
    job = {"embed": time_embedding, "search": time_peer_searches}[sys.argv[1]]
    print(json.dumps(job(**json.load(sys.stdin))))
