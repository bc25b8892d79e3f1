"""Tests of outbox delivery, through the real Slack SDK."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from adapters.core.errors import RetryLaterError
from adapters.core.events import Attachment, Conversation
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import DownloadAttachment, Outbox, SendReply
from adapters.transport.background_tasks import run_background_tasks
from bot.gateway import dispatcher
from bot.gateway.delivery import MessageDeliverer
from bot.gateway.dispatcher import OutboxDispatcher
from tests.support.platform_harness import open_harness, run_adapter, wait_for_text, wait_until
from workers.jobs.lease import run_with_lease


class DeliveryFixture:
    def __init__(self, harness, adapter, redis):
        self.harness, self.outbox = harness, Outbox(redis)
        self.deliverer = MessageDeliverer(adapter, redis)
        self.chat, self.other_chat = harness.add_channel("one"), harness.add_channel("two")

    def build_entry(self, key, text, chat=None, **fields):
        to = Destination(conversation=Conversation.from_chat_id(chat or self.chat))
        return SendReply(to=to, key=key, reply=Reply(markdown=text), **fields)

    def list_texts(self):
        return [message.text for message in self.harness.list_visible_messages(self.chat)]

    @asynccontextmanager
    async def run_dispatcher(self):
        async def is_outbox_empty():
            return not await self.outbox.read_entries("slack")

        async with run_background_tasks(
            OutboxDispatcher("slack", self.outbox, self.deliverer.deliver_entry).run()
        ):
            yield
            await wait_until(is_outbox_empty)


@pytest.fixture
async def fixture(redis, redis_url):
    async with open_harness("slack", redis_url) as harness:
        adapter = harness.create_adapter()
        async with run_adapter(adapter):
            yield DeliveryFixture(harness, adapter, redis)
        assert not harness.violations


async def test_posts_once_and_ignores_stale_versions(fixture):
    for text, version in [("one", 1), ("again", 1), ("three", 3), ("two", 2)]:
        await fixture.deliverer.deliver_entry(fixture.build_entry("card", text, version=version))
    assert fixture.list_texts() == ["three"]
    assert await fixture.outbox.get_delivered_version("card") == 3


async def test_stops_retrying_download_after_timeout(fixture, monkeypatch):
    attempts = []

    async def raise_unavailable(entry):
        attempts.append(entry)
        raise RetryLaterError("The file server is down", delay=0.01)

    monkeypatch.setattr(dispatcher, "DOWNLOAD_TIMEOUT_SECONDS", 0.5)
    monkeypatch.setattr(fixture.deliverer, "deliver_entry", raise_unavailable)
    attachment = Attachment(name="a.txt", handle="F1")
    await fixture.outbox.enqueue_entries(
        DownloadAttachment(
            to=fixture.build_entry("", "").to, attachment=attachment, result_key="result"
        )
    )
    async with fixture.run_dispatcher():
        pass
    assert len(attempts) > 1


async def test_adds_and_deletes_parts_on_edit(fixture):
    await fixture.deliverer.deliver_entry(fixture.build_entry("card", "short", version=1))
    await fixture.deliverer.deliver_entry(fixture.build_entry("card", "word " * 12_000, version=2))
    assert len(fixture.list_texts()) > 1
    assert "".join(fixture.list_texts()).count("word") == 12_000
    await fixture.deliverer.deliver_entry(fixture.build_entry("card", "short again", version=3))
    assert fixture.list_texts() == ["short again"]


async def test_rate_limit_delays_only_its_chat_and_preserves_order(fixture):
    fixture.harness.rate_limit_next_send(1)
    await fixture.outbox.enqueue_entries(
        *(fixture.build_entry(f"m{n}", f"number {n}") for n in range(4))
    )
    async with fixture.run_dispatcher():
        await wait_until(
            lambda: any(call.method == "chat.postMessage" for call in fixture.harness.slack.calls)
        )
        await fixture.outbox.enqueue_entries(
            fixture.build_entry("other", "elsewhere", fixture.other_chat)
        )
        await wait_for_text(fixture.harness, "elsewhere")
    assert fixture.list_texts() == [f"number {n}" for n in range(4)]


async def test_answer_replaces_progress_whose_response_was_lost(fixture):
    fixture.harness.lose_next_send_result()
    async with fixture.run_dispatcher():
        await fixture.outbox.enqueue_entries(
            fixture.build_entry("reply:1", "working", version=1, transient=True)
        )
        await wait_for_text(fixture.harness, "working")
        await fixture.outbox.enqueue_entries(
            fixture.build_entry("reply:1", "the answer", version=1000)
        )
    assert fixture.list_texts() == ["the answer"]


async def test_missing_chat_does_not_block_outbox(fixture):
    await fixture.outbox.enqueue_entries(
        fixture.build_entry("reply:1", "lost", "slack:CGONE"), fixture.build_entry("m", "kept")
    )
    async with fixture.run_dispatcher():
        pass
    assert fixture.list_texts() == ["kept"]


async def test_lease_is_exclusive_and_passes_to_next_owner(redis):
    owners = []

    def hold_lease(name):
        async def record_owner():
            owners.append(name)
            try:
                await asyncio.Event().wait()
            finally:
                owners.remove(name)

        return run_with_lease(redis, "test", record_owner, ttl_seconds=1.2)

    first = asyncio.create_task(hold_lease("first"))
    await wait_until(lambda: owners)
    async with run_background_tasks(hold_lease("second")):
        await asyncio.sleep(1.6)
        assert owners == ["first"]
        first.cancel()
        await wait_until(lambda: owners == ["second"])


async def test_low_priority_entries_are_reordered_except_within_thread(redis):
    outbox, delivered_keys = Outbox(redis), []

    def build_entry(key, thread, **fields):
        to = Destination(conversation=Conversation(platform="slack", chat="C1", thread=thread))
        return SendReply(to=to, key=key, reply=Reply(markdown=key), **fields)

    async def record_delivery(entry):
        delivered_keys.append(entry.key)

    await outbox.enqueue_entries(
        build_entry("busy 1", "1", gives_way=True),
        build_entry("busy 2", "2", gives_way=True),
        build_entry("busy 3", None, gives_way=True),
        build_entry("answer", None),
        build_entry("answer in 2", "2"),
    )
    async with run_background_tasks(OutboxDispatcher("slack", outbox, record_delivery).run()):
        await wait_until(lambda: len(delivered_keys) == 5)
    assert delivered_keys == ["answer", "busy 2", "answer in 2", "busy 1", "busy 3"]
