"""Fault tests of real platform runners and a real inbox consumer against each fake platform."""

import asyncio
import re
from contextlib import AsyncExitStack, asynccontextmanager
from types import SimpleNamespace

import pytest

from adapters.core.events import Conversation
from adapters.core.replies import Destination, Reply
from adapters.queues.outbox import SendReply
from adapters.transport.background_tasks import run_background_tasks
from bot.chat.consumer import InboxConsumer
from bot.chat.factory import create_event_handler
from bot.config.settings import load_settings
from bot.container import Container
from bot.runtime.platform_runner_factory import create_platform_runner
from bot.storage import heartbeats
from bot.storage.redis_connection import create_redis_client_from_url
from crew.outcomes import Answer
from knowledge.errors import StoreError
from tests.support.platform_harness import open_harness, wait_for_text, wait_until
from tests.support.servers import run_redis_server

all_chat_platforms = pytest.mark.parametrize("platform", ["slack", "discord", "telegram"])


class GatewayFixture:
    def __init__(self, harness, working_directory, redis, exit_stack):
        self.harness = harness
        self.user, self.chat = harness.add_user("asker"), harness.add_channel("help")
        (working_directory / "deskcrew.toml").write_text(
            f"[collections.default]\n[access]\n'{self.chat}' = ['default']\n"
            "[limits]\nperson_per_minute = 1000\nchat_per_minute = 1000"
        )
        self.container = Container(load_settings(), redis, exit_stack)

    @asynccontextmanager
    async def run_gateway(self):
        """Run a platform runner, and drain it on exit as the gateway process does."""
        heartbeat_publisher = heartbeats.HeartbeatPublisher(self.container.redis, "gateway")
        runner = create_platform_runner(
            self.harness.create_adapter(), self.container, heartbeat_publisher
        )
        async with run_background_tasks(runner.run(), heartbeat_publisher.publish_heartbeats()):
            yield runner
            await runner.drain_deliveries()

    def run_consumer(self, respond):
        container = self.container
        container.responder = SimpleNamespace(answer_request=respond)
        consumer = InboxConsumer(container.inbox, container.outbox, create_event_handler(container))
        return run_background_tasks(consumer.run("messages", 8, asyncio.Event()))

    async def get_component_error(self):
        return (await heartbeats.get_component_errors(self.container.redis)).get(
            self.harness.platform, "no heartbeat"
        )

    async def is_healthy(self):
        return await self.get_component_error() is None

    async def send_question(self, text):
        await self.harness.send_mention(self.user, self.chat, text)

    def list_texts(self):
        return [message.text for message in self.harness.list_visible_messages()]


@asynccontextmanager
async def open_fixture(platform, working_directory, url):
    async with (
        open_harness(platform, url) as harness,
        create_redis_client_from_url(url) as redis,
        AsyncExitStack() as exit_stack,
    ):
        yield GatewayFixture(harness, working_directory, redis, exit_stack)
        assert not harness.violations


async def echo_question(request, on_progress=None):
    return Answer(reply=request.question)


@all_chat_platforms
async def test_unresponsive_connection_is_unhealthy_until_reconnected(
    platform, working_directory, redis_url
):
    async with (
        open_fixture(platform, working_directory, redis_url) as fixture,
        fixture.run_gateway(),
        fixture.run_consumer(echo_question),
    ):
        await wait_until(fixture.is_healthy)

        async def keep_connection_stalled():
            while True:  # Under load, polling can miss one short unhealthy interval.
                fixture.harness.stall_connection()
                await asyncio.sleep(10)

        async with run_background_tasks(keep_connection_stalled()):
            assert "connection lost" in await wait_until(fixture.get_component_error, 60)
        await wait_until(fixture.is_healthy)
        await fixture.send_question("still there")
        await wait_for_text(fixture.harness, "still there")


@all_chat_platforms
async def test_failure_after_progress_ends_in_generic_error_reply(
    platform, working_directory, redis_url
):
    async def raise_store_error(request, on_progress):
        await wait_until(lambda: fixture.harness.is_typing(fixture.chat))
        await on_progress("Planning")
        await wait_for_text(fixture.harness, "Planning")
        failed.set()
        raise StoreError("secret detail")

    failed = asyncio.Event()
    async with (
        open_fixture(platform, working_directory, redis_url) as fixture,
        fixture.run_gateway(),
        fixture.run_consumer(raise_store_error),
    ):
        await wait_until(fixture.is_healthy)
        await fixture.send_question("anything")
        await wait_for_text(fixture.harness, "went wrong", seconds=60)
        if platform == "slack":  # Elsewhere the typing indicator only expires.
            await wait_until(lambda: not fixture.harness.is_typing(fixture.chat))
        assert failed.is_set()
        (text,) = fixture.list_texts()
        assert re.search(r"Reference: [0-9a-f]{32}", text)
        assert "secret" not in text


async def test_overlapping_gateways_poll_exclusively_and_reply_once(
    working_directory, redis_url, caplog
):
    async with (
        open_fixture("telegram", working_directory, redis_url) as fixture,
        fixture.run_consumer(echo_question),
    ):
        questions = [f"question {number}" for number in range(30)]
        server, original_send = fixture.harness.server, fixture.harness.server._send_message

        async def send_slowly(**arguments):
            # The delay makes the old gateway stop between a send and its response.
            result = original_send(**arguments)
            await asyncio.sleep(0.03)
            return result

        server._send_message = send_slowly
        old_gateway = AsyncExitStack()
        await old_gateway.enter_async_context(fixture.run_gateway())
        await wait_until(fixture.is_healthy)

        async def run_new_gateway():
            async with fixture.run_gateway() as runner:
                standby_runner.set_result(runner)
                await asyncio.Event().wait()

        standby_runner = asyncio.Future()
        new_gateway_task = asyncio.create_task(run_new_gateway())
        try:
            for question in questions[:20]:
                await fixture.send_question(question)
            await wait_until(lambda: len(fixture.list_texts()) >= 5)
            assert not (await standby_runner).first_attempt_done.is_set()
            await old_gateway.aclose()
            for question in questions[20:]:
                await fixture.send_question(question)
            await wait_for_text(fixture.harness, questions[-1])
        finally:
            new_gateway_task.cancel()
            await asyncio.wait([new_gateway_task])
        assert fixture.list_texts() == questions
    assert "Another program is polling" not in caplog.text


async def test_redis_outage_after_send_causes_no_duplicate_on_telegram(working_directory):
    with run_redis_server(working_directory / "redis", fsync=True) as url:
        async with (
            open_fixture("telegram", working_directory, url) as fixture,
            fixture.run_gateway(),
        ):
            server, original_send = fixture.harness.server, fixture.harness.server._send_message

            async def send_and_stop_redis(**arguments):
                server._send_message = original_send
                await fixture.container.redis.shutdown()
                stopped.set()
                return original_send(**arguments)

            def enqueue_reply(text):
                to = Destination(conversation=Conversation.from_chat_id(fixture.chat))
                return fixture.container.outbox.enqueue_entries(
                    SendReply(to=to, key=text, reply=Reply(markdown=text))
                )

            stopped, server._send_message = asyncio.Event(), send_and_stop_redis
            await enqueue_reply("first")
            await stopped.wait()
            await asyncio.sleep(0.5)
            with run_redis_server(working_directory / "redis"):
                await enqueue_reply("second")
                await wait_for_text(fixture.harness, "second")
            assert fixture.list_texts() == ["first", "second"]
