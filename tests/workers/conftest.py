import pytest

from tests.support.worker_harness import WorkerHarness


@pytest.fixture
def harness(redis, redis_url):
    harness = WorkerHarness(redis, redis_url)
    yield harness
    harness.queue.connection.close()
