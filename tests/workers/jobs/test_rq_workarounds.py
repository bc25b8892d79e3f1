"""Each test fails when RQ changes the behaviour that a workaround depends on."""

import asyncio

import pytest
from rq import SimpleWorker

from workers.jobs.rq_workarounds import SignalFreeWorker, enqueue_in_transaction


async def test_only_signal_free_worker_runs_outside_main_thread(harness, monkeypatch):
    # Stopping the subscription's thread can take RQ's whole 60-second poll.
    monkeypatch.setattr(SimpleWorker, "subscribe", lambda _: None)
    options = {"burst": True, "logging_level": "WARNING"}
    stock_worker = SimpleWorker([harness.queue])
    with pytest.raises(ValueError, match="main thread"):
        await asyncio.to_thread(stock_worker.work, **options)
    stock_worker.teardown()
    await asyncio.to_thread(SignalFreeWorker([harness.queue]).work, **options)


async def test_job_is_stored_only_when_transaction_commits(harness):
    async with harness.redis.pipeline() as transaction:
        enqueue_in_transaction(transaction, harness.queue.name, "record", args=(1,), ttl=60)
        assert await harness.redis.keys("rq:*") == []
        await transaction.execute()
    (job,) = harness.queue.jobs
    assert (job.func_name, list(job.args), job.get_status()) == ("record", [1], "queued")
    assert 0 < await harness.redis.ttl(job.key) <= 60
