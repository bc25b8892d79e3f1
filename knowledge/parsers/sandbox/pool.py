"""Parses documents in subprocesses, so that no file can crash or block the caller."""

import os
import threading
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from typing import Self

from knowledge.documents import Document
from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.formats import get_parser_module_name
from knowledge.parsers.limits import ProcessLimits, check_file_size
from knowledge.parsers.sandbox.process import ParseRequest, ParserProcess

DEFAULT_WORKER_COUNT = min(os.cpu_count() or 1, 4)


class ParserPool:
    """Thread-safe. A subprocess starts on demand and is reused until `close`."""

    def __init__(
        self, workers: int = DEFAULT_WORKER_COUNT, limits: ProcessLimits | None = None
    ) -> None:
        self._limits = limits or ProcessLimits()
        self._executor = ThreadPoolExecutor(workers, thread_name_prefix="parser")
        self._lock = threading.Lock()
        self._processes: dict[int, ParserProcess] = {}
        self._closed = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def parse_document(self, filename: str, data: bytes) -> Document:
        """Block until `data` is parsed. Raise `UnreadableDocumentError` with the cause."""
        return self.submit_document(filename, data).result()

    def submit_document(
        self,
        filename: str,
        data: bytes,
        *,
        encoding: str | None = None,
        base_url: str | None = None,
    ) -> Future[Document]:
        """Return a future that may raise `UnreadableDocumentError`, and that `close` cancels.

        `encoding` is the declared charset of a text format. Relative links in HTML are resolved
        against `base_url`.
        """
        request = ParseRequest(filename, encoding, base_url)
        return self._executor.submit(self._parse_in_subprocess, request, data)

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for process in self._processes.values():
                process.kill_process()
        self._executor.shutdown(cancel_futures=True)
        with self._lock:
            while self._processes:
                self._processes.popitem()[1].close()

    def _parse_in_subprocess(self, request: ParseRequest, data: bytes) -> Document:
        get_parser_module_name(request.filename)
        check_file_size(len(data))
        try:
            return self._ensure_thread_process().parse_document(request, data)
        except UnreadableDocumentError:
            if self._closed:
                raise CancelledError from None
            raise

    def _ensure_thread_process(self) -> ParserProcess:
        thread_id = threading.get_ident()
        with self._lock:
            if self._closed:
                raise CancelledError
            if thread_id in self._processes and not self._processes[thread_id].is_alive:
                self._processes.pop(thread_id).close()
            if thread_id not in self._processes:
                self._processes[thread_id] = ParserProcess(self._limits)
            return self._processes[thread_id]
