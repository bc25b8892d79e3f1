"""A guard for libraries that swallow `CancelledError`, which makes their callers unstoppable."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def propagate_cancellation() -> Iterator[None]:
    """Raise `CancelledError` on any exit if the task was cancelled during the block."""
    task = asyncio.current_task()
    initial_cancel_count = task.cancelling() if task else 0
    try:
        yield
    finally:
        if task and task.cancelling() > initial_cancel_count:
            raise asyncio.CancelledError
