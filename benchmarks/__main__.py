"""`make bench`, or `make bench ARGS="PART ..."`. docs/performance.md explains each part."""

import argparse
import asyncio
import os
import platform
import time
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

import psutil

from benchmarks.speed.corpora import Corpus, select_corpora
from benchmarks.speed.model import FakeModelProcess, run_model_process
from benchmarks.speed.service import clear_service_variables

# Each part's function in benchmarks.speed, and its heading.
PARTS = {
    "help": ("starting.measure_help", "The command line alone"),
    "interfaces": (
        "questions.measure_interfaces",
        "A question through each interface, instant model",
    ),
    "lean": ("questions.compare_with_lean_peer", "Slack event to reply, instant model"),
    "stock": ("questions.compare_with_stock_stack", "Slack event to reply, model answering in 1 s"),
    "crew": ("crew.measure_crew", "Slack event to a crew's result, model answering in 1 s"),
    "clicks": ("clicks.measure_clicks", "Deciding click to tool start"),
    "sustained": ("load.measure_sustained_load", "Steady load, model answering in 2 s"),
    "saturation": ("load.measure_saturation", "Saturation, model answering in 2 s"),
    "burst": ("load.measure_burst", "A burst and a flood, model answering in 2 s"),
    "starting": ("starting.measure_startup", "Starting"),
    "memory": ("memory.measure_memory", "Memory of all processes (PSS)"),
    "reindexing": ("indexing.measure_reindex", "Reindexing in a running service"),
    "indexing": ("indexing.measure_first_index", "A first index"),
    "retrieval": (
        "indexing.compare_retrieval",
        "Indexing and search beside fastembed and Haystack",
    ),
}
LONG_PARTS = {
    "soak": ("memory.measure_soak", "Memory of all processes (PSS) over 20,000 questions"),
    "growth": ("indexing.measure_growth", "Indexing ten times the large corpus"),
    "weaviate": ("weaviate.measure_search_at_scale", "Search among 250,000 passages in Weaviate"),
}


@dataclass
class BenchmarkContext:
    small: Corpus
    large: Corpus
    model: FakeModelProcess
    scale: float

    def scale_count(self, count):
        return max(round(count * self.scale), 1)


def main():
    known = PARTS | LONG_PARTS
    parser = argparse.ArgumentParser(prog="make bench", description=__doc__)
    parser.add_argument(
        "parts",
        nargs="*",
        metavar="PART",
        help=f"by default {', '.join(PARTS)}; only when named: {', '.join(LONG_PARTS)}",
    )
    parser.add_argument("--small", metavar="DIRECTORY", help="documents for the small corpus")
    parser.add_argument("--large", metavar="DIRECTORY", help="documents for the large corpus")
    parser.add_argument("--scale", type=float, default=1, help="multiplies counts and durations")
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in known]:
        parser.error(f"there is no part {unknown[0]}; choose among {', '.join(known)}")
    for directory in filter(None, (options.small, options.large)):
        if not Path(directory).is_dir():
            parser.error(f"there is no directory {directory}")

    clear_service_variables()
    # An installed program has its bytecode, and is not compiled again at each start.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    small, large = select_corpora(options.small, options.large)
    gigabytes = psutil.virtual_memory().total / 1e9
    print(f"{os.cpu_count()} cores, {gigabytes:.0f} GB, Python {platform.python_version()}")
    print(f"Small corpus: {small.source}\nLarge corpus: {large.source}")
    with run_model_process() as model:
        for name in options.parts or PARTS:
            _run_part(name, *known[name], BenchmarkContext(small, large, model, options.scale))


def _run_part(name, function, heading, run):
    print(f"\n{name}: {heading} (load average {os.getloadavg()[0]:.1f})", flush=True)
    module, _, function = function.partition(".")
    started_at = time.monotonic()
    run.model.set_latency(0)
    asyncio.run(getattr(import_module(f"benchmarks.speed.{module}"), function)(run))
    print(f"  ({time.monotonic() - started_at:.0f} s)")


if __name__ == "__main__":
    main()
