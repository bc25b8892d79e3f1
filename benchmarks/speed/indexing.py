"""A first index, a reindex in a running service, and how both grow with the corpus."""

import asyncio
import itertools
import os
import shutil
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from statistics import median

import numpy as np
import psutil

from benchmarks.retrieval import compare_indexing_with_fastembed, run_peer
from benchmarks.speed.corpora import ROOT
from benchmarks.speed.report import format_distribution, format_duration, print_result
from benchmarks.speed.service import (
    build_collection_policy,
    create_scratch_directory,
    ensure_cached_index,
    open_service,
    read_stored_rows,
    run_command,
)
from knowledge.knowledge_base import KnowledgeBase
from knowledge.settings import SearchSettings, WeaviateSettings
from tests.support.deployment import Deployment


async def measure_first_index(run):
    for corpus in (run.small, run.large):
        with create_scratch_directory() as directory:
            deployment = Deployment(directory, build_collection_policy(corpus))
            seconds, peak = await _measure_time_and_memory(
                run_command(deployment, "index"), "deskcrew"
            )
            passages = len(read_stored_rows(deployment.data_directory / "index"))
        size = f"{passages:,} passages, {passages / seconds:.0f} a second, at most {peak:.0f} MB"
        print_result(f"deskcrew index, {corpus.name}", f"{format_duration(seconds)}; {size}")


async def measure_reindex(run):
    corpus, count = run.large, run.scale_count(5)
    async with open_service(corpus, run.model) as service:
        seconds = []
        for _ in range(count + 1):
            started_at = time.monotonic()
            report = await service.send_admin_command("reindex", "0 added, 0 changed")
            seconds.append(report.at - started_at)
        _print_measurement(f"{corpus.name}, `reindex` with no change", seconds[1:], 1)

        with closing(
            KnowledgeBase(SearchSettings(), WeaviateSettings(), service.deployment.data_directory)
        ) as knowledge_base:
            knowledge_base.search_passages("warm", ["default"])
            files = corpus.text_paths[:: len(corpus.text_paths) // count or 1][:count]
            seconds = [await _time_edit_until_searchable(path, knowledge_base) for path in files]
        _print_measurement(f"{corpus.name}, edited file to searchable", seconds, 2)


async def measure_growth(run):
    """With stored vectors in place of the model, whose cost for a passage cannot grow."""
    corpus, figures = run.large, []
    vectors = corpus.cache_directory / "vectors.npy"
    np.save(
        vectors, [row.vector for row in read_stored_rows(await ensure_cached_index(corpus))[::10]]
    )
    for times in (1, 10):
        with create_scratch_directory() as directory:
            for copy in range(times):
                target = Path(directory, "docs", str(copy))
                shutil.copytree(corpus.documents_directory, target, copy_function=os.link)
            indexer = _run_python_module("benchmarks.speed.without_embedding", vectors, directory)
            seconds, peak = await _measure_time_and_memory(indexer, "without_embedding")
        figures.append(seconds)
        print_result(
            f"{times} × {corpus.name}, less embedding",
            f"{format_duration(seconds)}, at most {peak:.0f} MB",
        )
    ratio = figures[1] / figures[0]
    print_result("Ratio of times", f"{ratio:.1f}", "≤ 10", met=ratio <= 10)


async def compare_retrieval(run):
    for corpus in (run.small, run.large):
        questions = list(itertools.islice(corpus.generate_questions(), run.scale_count(40)))
        data = (await ensure_cached_index(corpus)).parent
        with closing(KnowledgeBase(SearchSettings(), WeaviateSettings(), data)) as knowledge_base:
            knowledge_base.search_passages("warm", ["default"])
            deskcrew_value = median(time_searches(knowledge_base, questions))
        cache_path = corpus.cache_directory / "lean" / "store.json"
        cache_path.parent.mkdir(exist_ok=True)
        peer = {
            "documents": str(corpus.documents_directory),
            "cache_path": str(cache_path),
            "questions": questions,
        }
        peer_value = median(run_peer("search", **peer))
        figure = (
            f"{format_duration(deskcrew_value)}, Haystack {format_duration(peer_value)}: "
            f"{deskcrew_value / peer_value:.2f}"
        )
        print_result(
            f"{corpus.name}, median search", figure, "≤ 0.5", met=deskcrew_value <= peer_value / 2
        )
        print_result(
            f"{corpus.name}, indexing a sample",
            compare_indexing_with_fastembed(corpus.cache_directory, run.scale_count(250)),
        )


def time_searches(knowledge_base, questions):
    seconds = []
    for question in questions:
        started_at = time.monotonic()
        if not knowledge_base.search_passages(question, ["default"]).passages:
            raise RuntimeError("A search found nothing")
        seconds.append(time.monotonic() - started_at)
    return seconds


async def _run_python_module(module, *arguments):
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-m", module, *arguments, cwd=ROOT
    )
    if await process.wait():
        raise RuntimeError(f"{module} failed")


async def _time_edit_until_searchable(path, knowledge_base):
    original, stamp, code = path.read_bytes(), path.stat(), f"ZQ{time.time_ns()}"

    async def wait_for_presence(present):
        async with asyncio.timeout(60):
            while present != any(
                code in passage.text
                for passage in knowledge_base.search_passages(code, ["default"]).passages
            ):
                await asyncio.sleep(0.05)

    started_at = time.monotonic()
    try:
        path.write_bytes(original + f"\n\n## Gate code\n\nThe gate code is {code}.\n".encode())
        await wait_for_presence(present=True)
        seconds = time.monotonic() - started_at
    finally:
        path.write_bytes(original)
        os.utime(path, ns=(stamp.st_atime_ns, stamp.st_mtime_ns))
    await wait_for_presence(present=False)
    await asyncio.sleep(1.5)
    return seconds


async def _measure_time_and_memory(work, program):
    """Return the duration of `work` in seconds, and the peak PSS of `program`'s tree in MB."""
    started_at, task, peak = time.monotonic(), asyncio.ensure_future(work), 0
    while not (await asyncio.wait([task], timeout=0.1))[0]:
        with suppress(psutil.Error):
            for child in psutil.Process().children():
                if any(word.endswith(program) for word in child.cmdline()):
                    process_tree = [child, *child.children(recursive=True)]
                    peak = max(
                        peak, sum(each.memory_full_info().pss for each in process_tree) / 1e6
                    )
    task.result()
    return time.monotonic() - started_at, peak


def _print_measurement(label, seconds, target):
    print_result(
        label, format_distribution(seconds), f"≤ {target} s", met=median(seconds) <= target
    )
