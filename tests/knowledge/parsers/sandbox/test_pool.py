import json
import signal
import subprocess
import sys
import unicodedata
from concurrent.futures import CancelledError
from pathlib import Path

import psutil
import pytest

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers import limits
from knowledge.parsers.dispatch import parse_document
from knowledge.parsers.formats import is_document
from knowledge.parsers.limits import ProcessLimits
from knowledge.parsers.sandbox.pool import ParserPool
from tests.support.document_files import build_pdf, build_workbook, serialize_document
from tests.support.polling import wait_until_sync

SAMPLES = Path(__file__).parents[5] / "shared" / "data" / "files"
# Matching so many open elements keeps the native HTML parser busy for minutes.
# Lexbor takes time quadratic in the number of attributes of one element.
ENDLESS = b"<a %b>" % b" ".join(b"x%d" % number for number in range(500_000))


def list_parser_processes(parent=None):
    children = psutil.Process(parent).children()
    alive = [child for child in children if child.status() != psutil.STATUS_ZOMBIE]
    return {child for child in alive if "knowledge.parsers.sandbox.worker" in child.cmdline()}


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_future_gets_its_own_document(parser_pool):
    futures = [parser_pool.submit_document(f"{n}.txt", f"Text {n}".encode()) for n in range(40)]
    assert [f.result().blocks[0].text for f in futures] == [f"Text {n}" for n in range(40)]


@pytest.mark.parametrize(
    ("filename", "data", "cause"),
    [
        ("old.DOC", b"x", r"\.doc files are not supported; save it as \.docx"),
        ("photo.png", b"x", "not supported"),
        ("a.txt", b"", "empty"),
        ("a.md", b" \n", "no text"),
        ("a.txt", b"\x89PNG\r\n\x1a\n" + bytes(range(256)), "binary"),
        (
            "a.pdf",
            b"%PDF-1.7 private words",
            r"^the file is corrupt or is not a \.pdf file \(\w+\)$",
        ),
    ],
)
def test_parse_error_names_cause(parser_pool, filename, data, cause):
    with pytest.raises(UnreadableDocumentError, match=cause):
        parser_pool.parse_document(filename, data)


@pytest.mark.parametrize("filename", ["caf\udce9.txt", "\ud83d.txt", "---.txt"])
def test_any_file_name_gives_title(parser_pool, filename):
    assert parser_pool.parse_document(filename, b"Text").title


def test_extensions_are_matched_in_any_case():
    assert [is_document(name) for name in ("a/B.PDF", "a.Doc", "pdf")] == [True, True, False]


def test_large_file_is_rejected_before_any_process_starts(monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILE_BYTES", 10)
    before = list_parser_processes()
    with ParserPool() as parser_pool:
        with pytest.raises(UnreadableDocumentError, match="larger than the limit"):
            parser_pool.parse_document("a.txt", bytes(11))
        assert list_parser_processes() == before


def test_native_parser_is_stopped_at_time_limit():
    expected_error = pytest.raises(
        UnreadableDocumentError, match=r"longer than the limit of 1\.5 s"
    )
    with ParserPool(1, ProcessLimits(timeout_seconds=1.5)) as parser_pool, expected_error:
        parser_pool.parse_document("a.html", ENDLESS)


def test_kills_parser_at_cpu_time_limit():
    with ParserPool(1, ProcessLimits(cpu_seconds=0.5)) as parser_pool:
        with pytest.raises(UnreadableDocumentError, match="time limit for a file of its size"):
            parser_pool.parse_document("a.html", b"<template>" + b"<dl>" * 90_000)
        assert parser_pool.parse_document("a.txt", b"Fine").blocks[0].text == "Fine"


def test_pages_and_unpacked_bytes_extend_cpu_time_limit():
    files = {
        "a.pdf": build_pdf(*[lambda canvas: canvas.drawString(50, 500, "Words")] * 40),
        "a.xlsx": serialize_document(build_workbook([[f"{n} {'a' * 30_000}"] for n in range(70)])),
    }
    for filename, data in files.items():
        signal.setitimer(signal.ITIMER_PROF, 1000)
        try:
            parse_document(filename, data)
        finally:
            remaining, _ = signal.setitimer(signal.ITIMER_PROF, 0)
        assert remaining > 1010, filename


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the memory limit")
def test_memory_limit_rejects_one_file_and_pool_recovers():
    with ParserPool(1, ProcessLimits(memory_megabytes=200)) as parser_pool:
        with pytest.raises(UnreadableDocumentError, match="memory than the limit of 200 MB"):
            parser_pool.parse_document("a.html", b"<p>a" * 3_000_000)
        assert parser_pool.parse_document("a.txt", b"Fine").blocks[0].text == "Fine"


def test_replaces_dead_process_and_passes_no_secrets(monkeypatch):
    monkeypatch.setenv("SLACK_BOT_TOKEN", "secret")
    before = list_parser_processes()
    with ParserPool(1) as parser_pool:
        parser_pool.parse_document("a.txt", b"One")
        (child,) = list_parser_processes() - before
        assert "SLACK_BOT_TOKEN" not in child.environ()
        child.send_signal(signal.SIGSEGV)
        wait_until_sync(lambda: has_ended(child))
        assert parser_pool.parse_document("a.txt", b"Two").blocks[0].text == "Two"
    assert list_parser_processes() == before


def test_close_cancels_futures_without_parse_error():
    before = list_parser_processes()
    with ParserPool(1) as parser_pool:
        futures = [parser_pool.submit_document("a.html", ENDLESS) for _ in range(2)]
        wait_until_sync(lambda: list_parser_processes() - before)
    for future in futures:
        with pytest.raises(CancelledError):
            future.result()
    assert list_parser_processes() == before


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere it ends at the time limit")
def test_busy_process_ends_when_its_parent_is_killed():
    script = (
        "from knowledge.parsers.sandbox.pool import ParserPool as R; r = R(1);"
        "page = b'<a %b>' % b' '.join(b'x%d' % number for number in range(500_000));"
        "r.parse_document('a.html', b'warm'); print(flush=True); r.parse_document('a.html', page)"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        try:
            parent.stdout.readline()
            (child,) = list_parser_processes(parent.pid)
            idle = child.cpu_times().user
            wait_until_sync(lambda: child.cpu_times().user > idle + 0.5)
        finally:
            parent.kill()
    wait_until_sync(lambda: has_ended(child))


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="needs the sample files in ../shared/data/files")
def test_sample_files_yield_expected_phrases_or_error(parser_pool):
    def normalize_text(text):
        return " ".join(unicodedata.normalize("NFKC", text).split())

    cases = list(map(json.loads, (SAMPLES / "expected.jsonl").read_bytes().splitlines()))
    futures = [
        parser_pool.submit_document(case["file"], (SAMPLES / case["file"]).read_bytes())
        for case in cases
    ]
    for case, future in zip(cases, futures, strict=True):
        if future.exception() or not case["must_contain"]:
            assert case["or_refuse"] in str(future.exception()), case["file"]
        else:
            text = normalize_text(future.result().render_text())
            assert [p for p in case["must_contain"] if normalize_text(p) not in text] == [], case[
                "file"
            ]


@pytest.mark.parametrize("base", ["", '<base href="../b/">'])
def test_passes_encoding_and_base_url_to_parser(parser_pool, base):
    data = f'{base}<a href="c">Да</a>'.encode("koi8-r")
    future = parser_pool.submit_document(
        "a.html", data, encoding="koi8-r", base_url="https://x.test/a/"
    )
    assert future.result().blocks[0].text == f"Да (https://x.test/{'b' if base else 'a'}/c)"
