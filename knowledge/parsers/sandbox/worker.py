"""The process that parses documents, one after another, under limits that the kernel enforces.

A native parser can hold the interpreter for ever, so nothing here relies on Python code running:
the time limits and the parent's death arrive as signals whose default action ends the process.
"""

import fcntl
import json
import os
import resource
import signal
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

from knowledge.errors import UnreadableDocumentError
from knowledge.parsers.dispatch import parse_document
from knowledge.parsers.limits import (
    MAX_NESTING_DEPTH,
    MEGABYTE,
    ProcessLimits,
    extend_time_limit_for_size,
)
from knowledge.parsers.sandbox.process import DOCUMENT_PREFIX, ERROR_PREFIX, OUT_OF_MEMORY_EXIT_CODE


def _enable_exit_with_parent() -> None:
    """Standard input is a pipe that the parent never writes to; its closing raises SIGIO."""
    fcntl.fcntl(sys.stdin, fcntl.F_SETOWN, os.getpid())
    fcntl.fcntl(sys.stdin, fcntl.F_SETFL, os.O_ASYNC)


def _apply_limits(limits: ProcessLimits) -> None:
    fatal_signals = {signal.SIGALRM, signal.SIGPROF, signal.SIGIO}
    for signal_number in fatal_signals:
        signal.signal(signal_number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, fatal_signals)
    # A core dump would hold the document.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # Fails if the hard limit is already lower, and on macOS.
    with suppress(ValueError):
        resource.setrlimit(resource.RLIMIT_DATA, (limits.memory_megabytes * MEGABYTE,) * 2)
    sys.setrecursionlimit(MAX_NESTING_DEPTH * 6)


def serve_parse_requests(connection: Connection, limits: ProcessLimits) -> None:
    _apply_limits(limits)
    _enable_exit_with_parent()
    while True:
        try:
            filename, encoding, base_url = json.loads(connection.recv_bytes())
            data = connection.recv_bytes()
            signal.setitimer(signal.ITIMER_REAL, limits.timeout_seconds)
            signal.setitimer(signal.ITIMER_PROF, limits.cpu_seconds)
            extend_time_limit_for_size(len(data))
            document = parse_document(filename, data, encoding=encoding, base_url=base_url)
            reply = DOCUMENT_PREFIX + document.model_dump_json().encode()
        except UnreadableDocumentError as error:
            reply = ERROR_PREFIX + str(error).encode()
        except MemoryError:
            os._exit(OUT_OF_MEMORY_EXIT_CODE)
        except EOFError:
            return
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.setitimer(signal.ITIMER_PROF, 0)
        connection.send_bytes(reply)


if __name__ == "__main__":
    serve_parse_requests(
        Connection(int(sys.argv[1])), ProcessLimits.model_validate_json(sys.argv[2])
    )
