"""Accuracy of search, and its speed beside fastembed and Haystack. See docs/search.md."""

import argparse
import hashlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import closing
from pathlib import Path

from benchmarks.peers.environment import build_peer_environment, ensure_peer_python
from knowledge.knowledge_base import KnowledgeBase
from knowledge.results import Turn
from knowledge.settings import SearchSettings, WeaviateSettings
from knowledge.sources.directory import DirectorySource

ROOT = Path(__file__).resolve().parents[1]
PARTS = ("accuracy", "declining", "search", "indexing")


def main(argv=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help="holds SET/docs and SET/questions.jsonl")
    parser.add_argument("--sets", nargs="+", help="by default all")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--questions", type=int, default=50, help="timed for each set")
    parser.add_argument("--documents", type=int, default=200, help="indexed for each set's timing")
    parser.add_argument("--keep", type=Path, default=ROOT / ".bench_cache" / "retrieval")
    options = parser.parse_args(argv)
    sets = [path.parent for path in sorted(options.directory.resolve().glob("*/questions.jsonl"))]
    sets = [each for each in sets if not options.sets or each.name in options.sets]
    if not sets:
        parser.error(f"there is no question set in {options.directory}")
    stores = {"LanceDB": WeaviateSettings(url=None)}
    if WeaviateSettings().url:
        stores["Weaviate"] = WeaviateSettings(prefix="Benchmark")
    for each in sets:
        if "indexing" in options.parts:
            print_result(each, "indexing", compare_indexing_with_fastembed(each, options.documents))
        if "declining" in options.parts:
            print_result(each, "LanceDB", measure_declining(each, options.keep))
        for store, weaviate in stores.items() if {"accuracy", "search"} & {*options.parts} else ():
            with closing(KnowledgeBase(SearchSettings(), weaviate, options.keep)) as knowledge_base:
                sources = [DirectorySource(each / "docs")]
                knowledge_base.index_collection(
                    each.name, sources, confirmed=True, drop_other_sources=True
                )
                if "accuracy" in options.parts:
                    print_result(each, store, measure_accuracy(knowledge_base, each))
                if "search" in options.parts:
                    print_result(
                        each, store, compare_search_with_haystack(knowledge_base, each, options)
                    )


def print_result(directory, label, result):
    print(f"{directory.name:<14}{label:<10}{result}", flush=True)


def read_questions(directory):
    lines = (directory / "questions.jsonl").read_text("utf-8").splitlines()
    return [json.loads(line) for line in lines]


def parse_history(question):
    return [Turn(**turn) for turn in question.get("history", ())]


def measure_accuracy(knowledge_base, directory):
    hits, cited, quoted, declined = ([], []), ([], []), ([], []), ([], [])
    for each in read_questions(directory):
        result = knowledge_base.search_passages(
            each["question"], [directory.name], parse_history(each)
        )
        quotations = knowledge_base.extract_quotations(
            each["question"], result, parse_history(each)
        )
        half = hashlib.sha256(each["id"].encode()).digest()[0] % 2
        if each["answerable"]:
            hits[half].append(contains_answer(each, result.passages))
            cited[half].append(any(q.passage.source in each["sources"] for q in quotations))
            excerpts = [q.passage.model_copy(update={"text": q.text}) for q in quotations]
            quoted[half].append(contains_answer(each, excerpts))
        else:
            declined[half].append(not quotations)
    shares = {
        "hits": hits,
        "quoted a right source": cited,
        "quoted the answer": quoted,
        "declined the unanswerable": declined,
    }
    return "; ".join(
        f"{name} {format_share(tuning + other)} "
        f"(tuning half {format_share(tuning)}, other {format_share(other)})"
        for name, (tuning, other) in shares.items()
        if tuning or other
    )


def measure_declining(directory, data_directory):
    """Index every second document, and ask the questions whose sources are all left out."""

    class EverySecondDocument(DirectorySource):
        def list_entries(self):
            return sorted(super().list_entries(), key=lambda entry: entry.name)[::2]

    source, collection = EverySecondDocument(directory / "docs"), f"{directory.name}-half"
    indexed_names = {entry.name for entry in source.list_entries()}
    declined = []
    with closing(
        KnowledgeBase(SearchSettings(), WeaviateSettings(url=None), data_directory)
    ) as knowledge_base:
        knowledge_base.index_collection(
            collection, [source], confirmed=True, drop_other_sources=True
        )
        for each in read_questions(directory):
            if each["answerable"] and indexed_names.isdisjoint(each["sources"]):
                question, history = each["question"], parse_history(each)
                result = knowledge_base.search_passages(question, [collection], history)
                declined.append(not knowledge_base.extract_quotations(question, result, history))
    return f"declined {format_share(declined)} of {len(declined)} questions without their source"


def format_share(outcomes):
    return f"{statistics.mean(outcomes):.3f}" if outcomes else "none"


def contains_answer(question, passages):
    """Within ten passages and 4,000 characters, a right source holds the start of an answer."""

    def normalize_text(text):
        return "".join(re.findall(r"[^\W_]", text.casefold()))

    used = 0
    for passage in passages[:10]:
        counted = passage.text[: max(0, 4000 - used)]
        used += len(counted)
        if counted and passage.source in question["sources"]:
            answers = question["answers"] or [""]
            if any(normalize_text(answer)[:40] in normalize_text(counted) for answer in answers):
                return True
    return False


def compare_search_with_haystack(knowledge_base, directory, options):
    questions = read_questions(directory)[: options.questions]
    knowledge_base.search_passages("warm", [directory.name])
    seconds = []
    for each in questions:
        start = time.perf_counter()
        knowledge_base.search_passages(each["question"], [directory.name], parse_history(each))
        seconds.append(time.perf_counter() - start)
    options.keep.mkdir(parents=True, exist_ok=True)
    peer = run_peer(
        "search",
        documents=str(directory / "docs"),
        cache_path=str(options.keep.resolve() / f"{directory.name}-haystack.json"),
        questions=[each["question"] for each in questions],
    )
    deskcrew_value, peer_value = 1000 * statistics.median(seconds), 1000 * statistics.median(peer)
    return (
        f"median search {deskcrew_value:.1f} ms, Haystack {peer_value:.1f} ms: "
        f"{deskcrew_value / peer_value:.2f}x its time"
    )


def compare_indexing_with_fastembed(directory, limit):
    """Deskcrew reads, splits, embeds and stores; fastembed only embeds the same passages."""

    class Sample(DirectorySource):
        def list_entries(self):
            entries = sorted(super().list_entries(), key=lambda entry: entry.name)
            return entries[:: -(-len(entries) // limit)]

    with tempfile.TemporaryDirectory() as data:
        knowledge_base = KnowledgeBase(SearchSettings(), WeaviateSettings(url=None), Path(data))
        knowledge_base.preload_dependencies()
        start = time.perf_counter()
        knowledge_base.index_collection("timed", [Sample(directory / "docs")])
        deskcrew_value = time.perf_counter() - start
        passages = [
            "\n".join(filter(None, (passage.title, passage.location, passage.text)))
            for document in knowledge_base.list_documents("timed")
            for passage in knowledge_base.list_passages("timed", document.name)
        ]
    peer_value = run_peer("embed", passages=passages)
    return (
        f"{len(passages)} passages in {deskcrew_value:.1f} s, fastembed {peer_value:.1f} s: "
        f"{peer_value / deskcrew_value:.2f}x"
    )


def run_peer(job, **arguments):
    finished = subprocess.run(
        [ensure_peer_python(), "-m", "benchmarks.peers.timings", job],
        input=json.dumps(arguments).encode(),
        stdout=subprocess.PIPE,
        cwd=ROOT,
        env=os.environ | build_peer_environment(),
        check=True,
    )
    return json.loads(finished.stdout.splitlines()[-1])


if __name__ == "__main__":
    main()
