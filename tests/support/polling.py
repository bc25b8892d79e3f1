"""Waiting, for tests that have no event loop."""

import time


def wait_until_sync(probe, seconds=60):
    """The first true value of `probe()`."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(0.02)
    return value
