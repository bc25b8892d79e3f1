"""Resource limits per document. A document that exceeds one is rejected."""

import signal

from pydantic import BaseModel

from knowledge.errors import UnreadableDocumentError

MEGABYTE = 1024 * 1024
MAX_FILE_BYTES = 100 * MEGABYTE
MAX_UNPACKED_BYTES = 500 * MEGABYTE
MAX_PAGES = 2_000
MAX_SCANNED_PAGES = 200
MAX_CHARACTERS = 20_000_000
MAX_NESTING_DEPTH = 500
# CPU time added to a document's limit, each several times what real files need.
SECONDS_PER_MEGABYTE = 10
SECONDS_PER_PAGE = 0.5
SECONDS_PER_SCANNED_PAGE = 30


class ProcessLimits(BaseModel, frozen=True):
    """Enforced by the kernel on the process that parses a document."""

    cpu_seconds: float = 10
    """The initial CPU time limit. It can be low, because load on the host does not consume it."""
    timeout_seconds: float = 120
    """The wall-clock limit, independent of the CPU time limit."""
    memory_megabytes: int = 2048


def extend_time_limit(extra_seconds: float, timer: int = signal.ITIMER_PROF) -> None:
    """Add `extra_seconds` to `timer`. Outside the parser subprocess no timer is running."""
    remaining, _ = signal.getitimer(timer)
    if remaining:
        signal.setitimer(timer, remaining + extra_seconds)


def extend_time_limit_for_size(size_bytes: int) -> None:
    extend_time_limit(size_bytes / MEGABYTE * SECONDS_PER_MEGABYTE)


def check_file_size(size_bytes: int) -> None:
    if size_bytes > MAX_FILE_BYTES:
        raise UnreadableDocumentError(
            f"the file is larger than the limit of {MAX_FILE_BYTES // MEGABYTE} MB; split it"
        )


def check_page_count(count: int, unit: str = "pages") -> None:
    if count > MAX_PAGES:
        raise UnreadableDocumentError(
            f"it has {count:,} {unit}, more than the limit of {MAX_PAGES:,}; split it"
        )


def check_character_count(count: int) -> None:
    if count > MAX_CHARACTERS:
        raise UnreadableDocumentError(
            f"it has more text than the limit of {MAX_CHARACTERS:,} characters; split it"
        )
