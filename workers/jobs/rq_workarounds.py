"""The two things that RQ has no public API for. Each has a test that fails when RQ changes."""

from typing import Any, cast

from redis.asyncio.client import Pipeline
from rq import Queue, SimpleWorker
from rq.serializers import JSONSerializer

_MIN_REDIS_VERSION = (6, 2, 0)


class SignalFreeWorker(SimpleWorker):
    """A worker that can run outside the main thread, where `signal.signal` raises.

    The alternative, `WorkerPool`, needs one process for each concurrent job.
    """

    def _install_signal_handlers(self) -> None:
        """Do nothing: the event loop in the main thread handles signals."""


def enqueue_in_transaction(
    transaction: Pipeline, queue_name: str, function_name: str, **options: Any
) -> None:
    """Buffer `Queue.enqueue_call(function_name, **options)` in the asynchronous `transaction`.

    RQ accepts only synchronous pipelines, but an approval and its job must be committed together.
    If RQ knows the server version it only buffers commands, which both pipeline types do alike.
    """
    pipeline = cast(Any, transaction)
    queue = Queue(queue_name, pipeline, serializer=JSONSerializer)
    queue.redis_server_version = _MIN_REDIS_VERSION
    queue.enqueue_call(function_name, pipeline=pipeline, **options)
