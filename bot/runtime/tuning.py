"""Allocator and garbage collector settings for the memory and click latency benchmarks."""

import ctypes
import gc
import os
import platform

# Parameters of glibc's mallopt(3).
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_ON_GLIBC = platform.libc_ver()[0] == "glibc"


def tune_process() -> None:
    """Call before numpy is imported or a thread is started."""
    # The matrices are small, and OpenBLAS's extra threads would spin after each product.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # At the default of 2,000, collections that free nothing delay the acknowledgements of a burst.
    gc.set_threshold(20_000)
    if _ON_GLIBC:
        # By default glibc gives threads their own arenas and retains large freed blocks, which
        # raises the indexer's peak memory: by 8 MB for 27 documents.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_ARENA_MAX, 2)
        mallopt(_MMAP_THRESHOLD, 2**20)
        mallopt(_TRIM_THRESHOLD, 2**22)


def release_memory() -> None:
    """Return freed memory to the operating system. Call after loading or indexing.

    Without `malloc_trim`, an idle indexer retains 28 MB more and a desk 10 MB more.
    """
    gc.collect()
    if _ON_GLIBC:
        ctypes.CDLL(None).malloc_trim(0)


def freeze_loaded_objects() -> None:
    """Exclude all existing objects from garbage collection. Call after loading libraries."""
    # A full collection over the desk's imports pauses it for 95 to 125 ms; a click may take 50.
    gc.freeze()
