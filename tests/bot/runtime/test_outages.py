"""Loops, leases and queues when Redis, the store or the event loop fails."""

import asyncio
import sys
import time
from contextlib import asynccontextmanager, suppress
from types import SimpleNamespace

import psutil
from redis.exceptions import ConnectionError as RedisConnectionError

from adapters.core.events import Conversation
from adapters.core.replies import Destination, Reply
from adapters.queues.inbox import Inbox
from adapters.queues.outbox import Outbox, SendReply, build_stream_key
from adapters.transport.background_tasks import run_background_tasks
from bot.gateway.dispatcher import OutboxDispatcher
from bot.runtime.supervisor import open_parent_pipe, supervise_process
from bot.storage.embedded_redis import get_embedded_redis_url
from bot.storage.redis_connection import create_redis_client_from_url
from knowledge.errors import StoreError
from knowledge.results import IndexReport
from knowledge.sources.settings import CollectionSettings
from tests.bot.chat.test_consumer import desks, drained, message
from tests.support.deployment import is_running
from tests.support.platform_harness import wait_until
from tests.support.servers import run_redis_server
from workers.indexing.reindexer import Reindexer
from workers.indexing.requests import ReindexRequestStore
from workers.indexing.triggers import ReindexTriggers
from workers.jobs.lease import run_with_lease


async def test_redis_loop_is_cancellable_at_any_iteration(redis_url):
    async with create_redis_client_from_url(redis_url) as redis:

        async def send_commands():
            for _ in range(200):
                await redis.echo("chatter")

        for iteration_count in range(60):
            task = asyncio.create_task(send_commands())
            for _ in range(iteration_count):
                await asyncio.sleep(0)
            task.cancel()
            await asyncio.wait([task])
            assert task.cancelled()
            assert await redis.echo("mine") == "mine"


@asynccontextmanager
async def hold_lease(redis, seconds):
    """Run a task under a lease, and yield the list of its start and stop events."""
    events = []

    async def run_work():
        events.append("started")
        try:
            await asyncio.Event().wait()
        finally:
            events.append("stopped")

    async with run_background_tasks(run_with_lease(redis, "test", run_work, ttl_seconds=seconds)):
        await wait_until(lambda: events)
        yield events


async def test_stalled_owner_keeps_lease_unless_another_acquired_it(redis_url):
    async with create_redis_client_from_url(redis_url) as redis, hold_lease(redis, 1.2) as events:
        time.sleep(1.3)
        await wait_until(lambda: redis.exists("deskcrew:lease:test"))
        assert events == ["started"]
        await redis.set("deskcrew:lease:test", "another")
        await wait_until(lambda: events == ["started", "stopped"])
    async with create_redis_client_from_url(redis_url) as redis:
        assert await redis.get("deskcrew:lease:test") == "another"


async def test_lease_survives_only_outage_shorter_than_ttl(tmp_path):
    async with create_redis_client_from_url(get_embedded_redis_url(tmp_path)) as redis:
        with run_redis_server(tmp_path):
            async with hold_lease(redis, 1.2) as events:
                await redis.shutdown()
                await wait_until(lambda: events == ["started", "stopped"])
        with run_redis_server(tmp_path):
            async with hold_lease(redis, 6) as events:
                await redis.shutdown()
                await asyncio.sleep(1.2)
                assert events == ["started"]


async def test_first_reindex_is_requested_after_redis_recovers(tmp_path):
    async with (
        create_redis_client_from_url(get_embedded_redis_url(tmp_path)) as redis,
        run_background_tasks(ReindexTriggers(redis, {"default": CollectionSettings()}).run()),
    ):
        await asyncio.sleep(0.1)
        with run_redis_server(tmp_path):
            request, _ = await wait_until(ReindexRequestStore(redis).get_oldest_due_request)
    assert request.collections == ("default",)


async def test_event_interrupted_by_outage_is_retried_before_lease_expires(redis):
    inbox, attempts = Inbox(redis, lease_seconds=3600), []

    async def handle_event(event):
        attempts.append(event.id)
        if len(attempts) == 1:
            raise RedisConnectionError

    await inbox.enqueue_event(message("1"))
    async with desks(inbox, redis, handle_event):
        await drained(inbox)
    assert attempts == ["1", "1"]


async def test_learned_answer_is_indexed_after_store_recovers(redis):
    outcomes = [StoreError("Weaviate does not answer."), IndexReport(collection="default")]

    def index_collection(*_, **__):
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    async def load_learned_source(collection):
        return None

    collections = {"default": CollectionSettings()}
    reindexer = Reindexer(
        redis, SimpleNamespace(index_collection=index_collection), collections, load_learned_source
    )
    await ReindexRequestStore(redis).request_learned_reindex("default")
    await reindexer.run({})
    await wait_until(ReindexRequestStore(redis).get_oldest_due_request)
    await reindexer.run({})
    assert outcomes == []
    assert not await redis.exists("deskcrew:reindex:orders")


async def test_unparsable_entry_does_not_block_queue(redis):
    inbox, outbox = Inbox(redis), Outbox(redis)
    for name in ("damaged", "sound"):
        await inbox.enqueue_event(event := message(name, chat="one"))
    await redis.lset(f"deskcrew:inbox:messages:lane:{event.conversation.key}", 0, "a\n{")
    assert (await wait_until(lambda: inbox.claim_event("messages"))).event.id == "sound"

    await redis.xadd(build_stream_key("web"), {"errand": "{"})
    destination = Destination(conversation=Conversation.from_chat_id("web:one"))
    await outbox.enqueue_entries(
        SendReply(to=destination, key="sound", reply=Reply(markdown="hello"))
    )
    assert [entry.key for _, entry in await outbox.read_entries("web")] == ["sound"]
    assert await redis.xlen(build_stream_key("web")) == 1


async def test_only_latest_card_version_is_delivered_after_outage(redis):
    outbox, delivered = Outbox(redis), []
    destination = Destination(conversation=Conversation.from_chat_id("web:one"))
    queued = [("card", 1), ("other", 1), ("card", 3), ("card", 2)]
    await outbox.enqueue_entries(
        *(SendReply(to=destination, key=key, version=n, reply=Reply()) for key, n in queued)
    )

    async def deliver_entry(send):
        delivered.append((send.key, send.version))

    async with run_background_tasks(OutboxDispatcher("web", outbox, deliver_entry).run()):
        await wait_until(lambda: len(delivered) == len(queued))
    assert delivered[:2] == [("card", 3), ("other", 1)]


async def test_dispatcher_stops_if_sdk_swallows_cancellation(redis):
    outbox, delivered = Outbox(redis), []
    destination = Destination(conversation=Conversation.from_chat_id("web:one"))
    await outbox.enqueue_entries(
        *(SendReply(to=destination, key=key, reply=Reply()) for key in ("first", "second"))
    )

    async def deliver_entry(send):
        delivered.append(send.key)
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(30 if send.key == "first" else 0)

    async with run_background_tasks(OutboxDispatcher("web", outbox, deliver_entry).run()):
        await wait_until(lambda: delivered)
    assert delivered == ["first"]


async def test_supervisor_kills_subprocesses_of_exited_child(tmp_path):
    pids = tmp_path / "pids"
    pids.touch()
    child = (
        "import subprocess, sys;"
        "print(subprocess.Popen(['sleep', '60']).pid, file=open(sys.argv[1], 'a'))"
    )
    with open_parent_pipe() as pipe:
        command = [sys.executable, "-c", child, str(pids)]
        async with run_background_tasks(
            supervise_process("it", command, stdin_pipe=pipe, is_fatal_exit_code=lambda _: False)
        ):
            await wait_until(lambda: len(pids.read_text().split()) > 1)
            first = int(pids.read_text().split()[0])
            with suppress(psutil.NoSuchProcess):
                grandchild = psutil.Process(first)
                await wait_until(lambda: not is_running(grandchild))
