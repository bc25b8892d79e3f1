"""The parent's handle on one parser subprocess.

It is a fresh interpreter rather than a `multiprocessing` worker: a fork is unsafe beside the
parent's threads, and a spawned worker would import the parent's main module again.
"""

import json
import os
import signal
import subprocess
import sys
from multiprocessing import Pipe
from typing import NamedTuple

from knowledge.documents import Document
from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.limits import ProcessLimits

DOCUMENT_PREFIX, ERROR_PREFIX = b"D", b"R"
OUT_OF_MEMORY_EXIT_CODE = 12
# A parser handles untrusted files, so it inherits none of the deployment's secrets.
_INHERITED_VARIABLE_PREFIXES = ("PATH", "HOME", "TMPDIR", "LANG", "LC_", "LD_", "DYLD_", "PYTHON")


class ParseRequest(NamedTuple):
    filename: str
    encoding: str | None
    base_url: str | None


class ParserProcess:
    def __init__(self, limits: ProcessLimits) -> None:
        self._limits = limits
        self._connection, child_connection = Pipe()
        environment = {
            k: v for k, v in os.environ.items() if k.startswith(_INHERITED_VARIABLE_PREFIXES)
        }
        environment |= {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"}
        arguments = [str(child_connection.fileno()), limits.model_dump_json()]
        with child_connection:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", f"{__package__}.worker", *arguments],
                stdin=subprocess.PIPE,
                # Parsers print warnings that quote the document.
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=[child_connection.fileno()],
                env=environment,
                # Only the parent handles SIGINT from the terminal.
                process_group=0,
            )

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def parse_document(self, request: ParseRequest, data: bytes) -> Document:
        try:
            self._connection.send_bytes(
                json.dumps(request, ensure_ascii=False).encode(errors="replace")
            )
            self._connection.send_bytes(data)
            reply = self._connection.recv_bytes()
        except (EOFError, OSError) as error:
            raise UnreadableDocumentError(self._wait_and_describe_exit()) from error
        if reply.startswith(ERROR_PREFIX):
            raise UnreadableDocumentError(reply[1:].decode())
        return Document.model_validate_json(reply[1:])

    def kill_process(self) -> None:
        self._process.kill()

    def close(self) -> None:
        self.kill_process()
        with self._process:
            self._connection.close()

    def _wait_and_describe_exit(self) -> str:
        exit_code = self._process.wait()
        memory_message = f"more memory than the limit of {self._limits.memory_megabytes:,} MB"
        if exit_code == -signal.SIGALRM:
            timeout_seconds = self._limits.timeout_seconds
            return f"reading it took longer than the limit of {timeout_seconds:g} s; split it"
        if exit_code == -signal.SIGPROF:
            return "reading it passed the time limit for a file of its size; save it again"
        if exit_code == OUT_OF_MEMORY_EXIT_CODE:
            return f"reading it needs {memory_message}; split it"
        return (
            f"its parser exited (status {exit_code}): the file is corrupt or needs {memory_message}"
        )
