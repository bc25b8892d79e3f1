"""Runs an RQ worker whose job functions are coroutines on the process's event loop.

RQ runs each job at most once. Work that must survive a crash has its own record in Redis, from
which its job is enqueued again.
"""

import asyncio
import threading
from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial

from opentelemetry import context, propagate
from redis import Redis
from rq.job import Job

from workers.jobs.allow_list import build_job_class
from workers.jobs.error_handling import log_and_suppress_errors, log_failure
from workers.jobs.queues import JobHandler, JobPayload, QueueName, build_queue_name
from workers.jobs.threaded_worker import (
    RECONNECT_DELAY_SECONDS,
    JobFailedError,
    JobThreads,
    ThreadedWorker,
)

CONCURRENCY: Mapping[QueueName, int] = {"actions": 64, "indexing": 1}
# Procfile hosts send SIGKILL 30 s after SIGTERM.
DRAIN_TIMEOUT_SECONDS = 25.0


async def run_worker(
    redis_url: str,
    queue: QueueName,
    handlers_context: AbstractAsyncContextManager[Mapping[str, JobHandler]],
    *,
    stop: asyncio.Event,
) -> None:
    """Run jobs from `queue` with the handlers that `handlers_context` yields, until `stop` is set.

    Running jobs then have `DRAIN_TIMEOUT_SECONDS` to finish before they are cancelled.
    """
    loop = asyncio.get_running_loop()
    running_tasks: set[asyncio.Task[None]] = set()
    stopping, stopped = threading.Event(), asyncio.Event()

    async with handlers_context as handlers:

        async def run_task(name: str, payload: JobPayload, trace: dict[str, str]) -> None:
            task = asyncio.create_task(_call_handler(name, handlers[name], payload, trace))
            running_tasks.add(task)
            task.add_done_callback(running_tasks.discard)
            await task

        def run_job(name: str, payload: JobPayload, trace: dict[str, str]) -> None:
            asyncio.run_coroutine_threadsafe(run_task(name, payload, trace), loop).result()

        job_class = build_job_class({name: partial(run_job, name) for name in handlers})

        def run_worker_thread() -> None:
            _run_until_stopped(redis_url, queue, job_class, stopping)
            with suppress(RuntimeError):  # The drain timed out, and the loop is closed.
                loop.call_soon_threadsafe(stopped.set)

        threading.Thread(target=run_worker_thread, daemon=True).start()
        try:
            await stop.wait()
        finally:
            stopping.set()
            with suppress(TimeoutError):
                await asyncio.wait_for(stopped.wait(), DRAIN_TIMEOUT_SECONDS)
            for task in running_tasks:
                task.cancel()
            await asyncio.gather(*running_tasks, return_exceptions=True)


async def _call_handler(
    name: str, handler: JobHandler, payload: JobPayload, trace: dict[str, str]
) -> None:
    context.attach(propagate.extract(trace))
    try:
        await handler(payload)
    except Exception as error:
        log_failure(f"Job {name}", error)
        raise JobFailedError(f"Job {name} failed with {type(error).__name__}") from None


def _run_until_stopped(
    redis_url: str, queue: QueueName, job_class: type[Job], stopping: threading.Event
) -> None:
    """Blocking. Restart the RQ worker whenever it exits, which it does on some Redis errors."""
    threads = JobThreads(CONCURRENCY[queue])
    with Redis.from_url(redis_url) as connection:
        while not stopping.is_set():
            with log_and_suppress_errors(f"The {queue} worker"):
                name = build_queue_name(queue)
                worker = ThreadedWorker(name, connection, job_class, threads, stopping)
                worker.work(logging_level="WARNING")
            stopping.wait(RECONNECT_DELAY_SECONDS)
        # A worker that exited on an error has not waited for its jobs.
        threads.wait_until_below(1, DRAIN_TIMEOUT_SECONDS)
