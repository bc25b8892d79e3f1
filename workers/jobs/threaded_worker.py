"""An RQ worker that performs each job in its own thread, so a slow job delays no other."""

import logging
import threading
import time
from collections.abc import Callable
from typing import Any

from redis import Redis, RedisError
from rq import Queue, worker_registration
from rq.exceptions import DequeueTimeout, StopRequested
from rq.executions import Execution
from rq.job import Job
from rq.serializers import JSONSerializer
from rq.timeouts import BaseDeathPenalty
from rq.worker import WorkerStatus

from workers.jobs.allow_list import UnknownJobError
from workers.jobs.error_handling import log_and_suppress_errors, log_failure
from workers.jobs.rq_workarounds import SignalFreeWorker

logger = logging.getLogger(__name__)

RECONNECT_DELAY_SECONDS = 1.0
_POLL_TIMEOUT_SECONDS = 1
_HEARTBEAT_INTERVAL_SECONDS = 10.0
_HEARTBEAT_TTL_SECONDS = 90


class JobFailedError(Exception):
    """Replaces a handler's logged exception, whose message may quote user text, in RQ's records."""


class JobThreads:
    """Counts running job threads. Unlike `ThreadPoolExecutor`, it never blocks process exit."""

    def __init__(self, max_count: int) -> None:
        self.max_count = max_count
        self._count = 0
        self._count_changed = threading.Condition()

    def wait_until_below(self, count: int, timeout_seconds: float) -> bool:
        """Return True once fewer than `count` threads run, or False after `timeout_seconds`."""
        with self._count_changed:
            return self._count_changed.wait_for(lambda: self._count < count, timeout_seconds)

    def start_thread(self, target: Callable[[], None]) -> None:
        def run_target() -> None:
            try:
                target()
            finally:
                with self._count_changed:
                    self._count -= 1
                    self._count_changed.notify_all()

        with self._count_changed:
            threading.Thread(target=run_target, daemon=True).start()
            self._count += 1


class _NoTimeout(BaseDeathPenalty):
    """Tools have their own timeouts, and a reindex may take any time."""

    def setup_death_penalty(self) -> None:
        pass

    def cancel_death_penalty(self) -> None:
        pass


class ThreadedWorker(SignalFreeWorker):
    """Dequeues until `stopping` is set. `work` returns once the running jobs have ended."""

    death_penalty_class = _NoTimeout

    def __init__(
        self,
        queue_name: str,
        connection: Redis,
        job_class: type[Job],
        threads: JobThreads,
        stopping: threading.Event,
    ) -> None:
        super().__init__(
            [queue_name], connection=connection, job_class=job_class, serializer=JSONSerializer
        )
        self._threads = threads
        self._stopping = stopping
        self._next_heartbeat_at = 0.0

    def subscribe(self) -> None:
        """Ignore RQ's remote commands, which send signals to this process or a forked child."""

    def get_heartbeat_ttl(self, job: Job, working_time: float = 0.0) -> int:
        return _HEARTBEAT_TTL_SECONDS

    def heartbeat(self, timeout: int | None = None, pipeline: Any = None) -> None:
        """Write only within `pipeline`: each separate write would wait for an fsync in Redis."""
        if pipeline is not None:
            super().heartbeat(_HEARTBEAT_TTL_SECONDS, pipeline)

    def dequeue_job_and_maintain_ttl(
        self, timeout: int | None, max_idle_time: int | None = None
    ) -> tuple[Job, Queue] | None:
        """Leave jobs queued for other workers while all threads are in use."""
        threads = self._threads
        while not (self._stopping.is_set() and threads.wait_until_below(1, _POLL_TIMEOUT_SECONDS)):
            try:
                self._run_periodic_tasks()
                has_capacity = threads.wait_until_below(threads.max_count, _POLL_TIMEOUT_SECONDS)
                if has_capacity and not self._stopping.is_set():
                    return Queue.dequeue_any(
                        self.queues,
                        _POLL_TIMEOUT_SECONDS,
                        self.connection,
                        job_class=self.job_class,
                        serializer=self.serializer,
                    )
            except DequeueTimeout:
                continue
            except RedisError as error:
                log_failure("Dequeuing a job", error)
                self._next_heartbeat_at = 0.0
                self._stopping.wait(RECONNECT_DELAY_SECONDS)
        raise StopRequested

    def execute_job(self, job: Job, queue: Queue) -> None:
        def run_job() -> None:
            with log_and_suppress_errors(f"Recording the status of job {job.id}"):
                execution = self.prepare_execution(job)
                try:
                    self.perform_job(job, queue, execution)
                finally:
                    # RQ skips this if Redis is unreachable when the job ends.
                    self.executions.pop(execution.id, None)
                if not self.executions:
                    self.set_state(WorkerStatus.IDLE)

        self._threads.start_thread(run_job)

    def handle_exception(self, job: Job, *exc_info: Any) -> None:
        """Log without the exception's message or the job's arguments."""
        error = exc_info[1]
        if isinstance(error, UnknownJobError):
            logger.error("%s", error)
        elif not isinstance(error, JobFailedError):
            log_failure(f"Job {job.id}", error)

    def _run_periodic_tasks(self) -> None:
        """Renew the worker and its started jobs, so that RQ does not mark them as abandoned."""
        if time.monotonic() < self._next_heartbeat_at:
            return
        executions: list[Execution] = list(self.executions.values())
        with self.connection.pipeline() as pipeline:
            self.heartbeat(pipeline=pipeline)
            worker_registration.register(self, pipeline)  # Redis may have restarted empty.
            self.set_state(WorkerStatus.BUSY if executions else WorkerStatus.IDLE, pipeline)
            for execution in executions:
                registry = self.queues[0].started_job_registry
                execution.heartbeat(registry, _HEARTBEAT_TTL_SECONDS, pipeline)
            pipeline.execute()
        self._next_heartbeat_at = time.monotonic() + _HEARTBEAT_INTERVAL_SECONDS
        if self.should_run_maintenance_tasks:
            self.run_maintenance_tasks()  # type: ignore[no-untyped-call]
