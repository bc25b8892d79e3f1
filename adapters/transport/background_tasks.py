"""Background tasks whose lifetime is an `async with` block."""

import asyncio
import logging
from collections.abc import AsyncIterator, Coroutine
from contextlib import aclosing, asynccontextmanager

logger = logging.getLogger(__name__)


class BackgroundTasks:
    """A set of optional tasks: a failure is logged and cancels no other task."""

    def __init__(self) -> None:
        self._tasks: set[asyncio.Task[None]] = set()

    async def aclose(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    def start_task(self, coroutine: Coroutine[object, object, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(coroutine)
        self._tasks.add(task)
        task.add_done_callback(self._handle_task_done)
        return task

    def _handle_task_done(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            coroutine_name = getattr(task.get_coro(), "__qualname__", "A task")
            logger.warning("%s failed: %s", coroutine_name, type(error).__name__)


@asynccontextmanager
async def run_background_tasks(
    *coroutines: Coroutine[object, object, None],
) -> AsyncIterator[BackgroundTasks]:
    """Run `coroutines` until the block exits; if one fails, the block raises its exception.

    Yield a `BackgroundTasks` for optional tasks, which are also cancelled on exit.
    """
    try:
        async with asyncio.TaskGroup() as group, aclosing(BackgroundTasks()) as optional_tasks:
            required_tasks = [group.create_task(coroutine) for coroutine in coroutines]
            yield optional_tasks
            for task in required_tasks:
                task.cancel()
    except ExceptionGroup as errors:
        raise errors.exceptions[0] from None
