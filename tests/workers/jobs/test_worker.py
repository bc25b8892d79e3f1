import asyncio
import os
import signal
import subprocess
import sys
from contextlib import asynccontextmanager, nullcontext

from opentelemetry import trace
from redis.asyncio import Redis
from rq import Callback
from rq.worker_registration import WORKERS_BY_QUEUE_KEY

from tests.support.platform_harness import wait_until
from tests.support.servers import run_redis_server
from tests.support.worker_harness import ANA
from workers.jobs import threaded_worker
from workers.jobs.queues import JobQueues, build_queue_name
from workers.jobs.worker import run_worker


@asynccontextmanager
async def start_worker(url, handlers, queue="actions"):
    stop = asyncio.Event()
    task = asyncio.create_task(run_worker(url, queue, nullcontext(handlers), stop=stop))
    try:
        async with asyncio.timeout(60):
            yield
    finally:
        stop.set()
        await task


async def count_workers(redis, queue):
    """Return the number of workers that RQ has registered for `queue`."""
    keys = await redis.smembers(WORKERS_BY_QUEUE_KEY % build_queue_name(queue))
    return await redis.exists(*keys) if keys else 0


async def test_slow_tool_does_not_delay_other_actions(harness, redis_url):
    finished, release = asyncio.Queue(), asyncio.Event()

    async def run_tool():
        if len(harness.tool_calls) <= 10:
            await release.wait()
        finished.put_nowait(True)
        return "Refunded"

    harness.tool_override = run_tool
    async with (
        start_worker(redis_url, harness.case_manager.handlers),
        harness.case_manager.run_sweeper(),
    ):
        for _ in range(11):
            await harness.approvals.approve_request((await harness.request_approval()).id, 1, ANA)
        await finished.get()
        assert finished.empty()
        release.set()
    assert await harness.approvals.list_cases(ANA) == []
    assert len(harness.tool_calls) == 11


async def test_runs_only_allow_listed_handlers_and_logs_no_user_text(redis, redis_url, caplog):
    seen = asyncio.Queue()

    async def fail(payload):
        raise ValueError(payload["text"])

    async def record_trace_id(payload):
        seen.put_nowait(trace.get_current_span().get_span_context().trace_id)

    queues = JobQueues(redis)
    await queues.enqueue_job("actions", "fail", {"text": "MARKER"})
    await queues.enqueue_job("actions", "builtins.dict", {})
    await queues.enqueue_job("indexing", "note", {})
    with trace.use_span(trace.NonRecordingSpan(trace.SpanContext(7, 8, is_remote=False))):
        await queues.enqueue_job("actions", "note", {})
    async with start_worker(redis_url, {"fail": fail, "note": record_trace_id}):
        assert await seen.get() == 7
        assert (await count_workers(redis, "actions"), await count_workers(redis, "indexing")) == (
            1,
            0,
        )
    assert "Job fail failed with ValueError" in caplog.text
    assert "no handler" in caplog.text
    assert "MARKER" not in caplog.text
    assert (await queues.count_queued_jobs("indexing"), await count_workers(redis, "actions")) == (
        1,
        0,
    )
    for key in await redis.keys("rq:job:*") + await redis.keys("rq:results:*"):
        assert await redis.ttl(key) > 0, key


def read_rq_info(redis_url):
    command = [sys.executable, "-m", "rq.cli", "info", "--raw", "--url", redis_url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


async def test_rq_info_shows_queued_started_finished_and_failed_jobs(harness, redis_url):
    queues, release = JobQueues(harness.redis), asyncio.Event()

    async def fail(payload):
        raise ValueError(harness.build_message().text)

    harness.tool_override = release.wait
    await harness.approvals.approve_request((await harness.request_approval()).id, 1, ANA)
    await queues.enqueue_job("actions", "fail", {})
    assert "deskcrew-actions 2, 0 executing, 0 finished, 0 failed" in read_rq_info(redis_url)
    async with start_worker(redis_url, {**harness.case_manager.handlers, "fail": fail}):
        await wait_until(lambda: harness.tool_calls and harness.queue.failed_job_registry.count)
        output = await asyncio.to_thread(read_rq_info, redis_url)
        release.set()
    assert "deskcrew-actions 0, 1 executing, 0 finished, 1 failed" in output
    assert "busy" in output
    assert "deskcrew-actions 0, 0 executing, 1 finished, 1 failed" in read_rq_info(redis_url)
    (failed_id,) = harness.queue.failed_job_registry.get_job_ids()
    traceback = harness.queue.fetch_job(failed_id).latest_result().exc_string
    assert "Job fail failed with ValueError" in traceback
    assert harness.build_message().text not in traceback


async def test_runs_job_of_previous_release_and_ignores_callbacks(harness, redis_url):
    payloads = asyncio.Queue()
    callback = Callback("no_such_module.callback")
    job = harness.queue.enqueue_call(
        "record", args=({"id": "A-1"}, {}), description="record", on_success=callback
    )
    async with start_worker(redis_url, {"record": payloads.put}):
        assert await payloads.get() == {"id": "A-1"}
    assert job.get_status() == "finished"


async def test_long_job_is_not_marked_abandoned(harness, redis_url, monkeypatch):
    monkeypatch.setattr(threaded_worker, "_HEARTBEAT_INTERVAL_SECONDS", 0)
    release, registry = asyncio.Event(), harness.queue.started_job_registry

    def get_expiry_times():
        return [
            score for _, score in registry.connection.zrange(registry.key, 0, -1, withscores=True)
        ]

    await JobQueues(harness.redis).enqueue_job("actions", "wait", {})
    async with start_worker(redis_url, {"wait": lambda _: release.wait()}):
        await wait_until(get_expiry_times)
        first = get_expiry_times()
        await wait_until(lambda: get_expiry_times() > first)
        release.set()


async def test_indexing_queue_runs_one_job_at_a_time(redis, redis_url):
    queues, queue_lengths = JobQueues(redis), asyncio.Queue()

    async def index(payload):
        await asyncio.sleep(0.1)
        queue_lengths.put_nowait(await queues.count_queued_jobs("indexing"))

    for _ in range(2):
        await queues.enqueue_job("indexing", "index", {})
    async with start_worker(redis_url, {"index": index}, "indexing"):
        assert [await queue_lengths.get(), await queue_lengths.get()] == [1, 0]


async def test_worker_reconnects_after_redis_restart(tmp_path):
    seen = asyncio.Queue()

    async def round_trip(url, number):
        async with Redis.from_url(url, decode_responses=True) as redis:
            await JobQueues(redis).enqueue_job("actions", "note", {"number": number})
        assert await seen.get() == {"number": number}

    with run_redis_server(tmp_path) as url:
        pass
    async with start_worker(url, {"note": seen.put}):
        for number in range(2):
            with run_redis_server(tmp_path):
                await round_trip(url, number)


DRAIN_SCRIPT = """
import asyncio, signal, sys
from contextlib import asynccontextmanager
from workers.jobs.worker import run_worker

async def slow(payload):
    print("started", flush=True)
    await asyncio.to_thread(sys.stdin.readline)
    await asyncio.sleep(1.5)
    print("finished", flush=True)

@asynccontextmanager
async def opened():
    yield {"slow": slow}
    print("closed", flush=True)

async def main():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    await run_worker(sys.argv[1], "actions", opened(), stop=stop)

asyncio.run(main())
"""


async def test_sigterm_drains_running_job(redis, redis_url):
    await JobQueues(redis).enqueue_job("actions", "slow", {})
    command = [sys.executable, "-c", DRAIN_SCRIPT, redis_url]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            assert process.stdout.readline() == "started\n"
            os.kill(process.pid, signal.SIGTERM)
            assert process.communicate("\n", timeout=60)[0] == "finished\nclosed\n"
            assert process.returncode == 0
        finally:
            process.kill()
