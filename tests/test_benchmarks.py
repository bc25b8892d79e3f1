"""The benchmarks are not run by the tests, so this keeps their entrance and inputs from rotting."""

import itertools
import re
import subprocess
import sys
from importlib import import_module

import pytest

from benchmarks.__main__ import LONG_PARTS, PARTS
from benchmarks.speed.corpora import ROOT, write_documents
from benchmarks.speed.report import compute_p95


def test_the_cheapest_part_runs():
    command = [sys.executable, "-m", "benchmarks", "help", "--scale", "0.1"]
    finished = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr
    assert re.search(r"deskcrew --help +median [\d.]+ m?s, n=1", finished.stdout)


@pytest.mark.parametrize("part", PARTS | LONG_PARTS)
def test_each_part_can_be_imported(part):
    module, _, function = (PARTS | LONG_PARTS)[part][0].partition(".")
    assert callable(getattr(import_module(f"benchmarks.speed.{module}"), function))


def test_the_generated_corpus_is_the_same_each_time(tmp_path):
    for name in ("one", "other"):
        write_documents(tmp_path / name, 3)
    one, other = (
        [p.read_text() for p in sorted(tmp_path.glob(f"{n}/*"))] for n in ("one", "other")
    )
    assert one == other
    assert all(first != second for first, second in itertools.combinations(one, 2))


def test_p95_is_a_value_that_nineteen_in_twenty_do_not_pass():
    assert compute_p95(range(100, 0, -1)) == 95
    assert compute_p95([7]) == 7
