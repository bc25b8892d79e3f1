"""Hand-over from a private conversation, through each platform's real adapter and its fake."""

import asyncio
from contextlib import AsyncExitStack
from dataclasses import dataclass

import pytest

from adapters.core.events import PlatformUser
from adapters.transport.background_tasks import run_background_tasks
from adapters.web.transcript_store import TranscriptStore
from bot.chat.consumer import InboxConsumer
from bot.chat.factory import create_event_handler
from bot.container import Container
from bot.runtime.platform_runner_factory import create_platform_runner
from bot.storage.display_names import format_names
from bot.storage.heartbeats import HeartbeatPublisher
from tests.support.platform_harness import PlatformHarness, open_harness, wait_for_text, wait_until
from workers import case_manager
from workers.analytics.digest import send_digest_if_due

COMPLAINT = "my manager shouts at me"
CARD_NUMBER = "5555 5555 5555 4444"

CHAT_PLATFORMS = ["slack", "discord", "telegram"]


@dataclass
class Scenario:
    container: Container
    harness: PlatformHarness
    asker: str
    reviewer: PlatformUser
    channel: str
    chat: str = ""

    @property
    def tickets(self):
        return self.container.case_manager.tickets

    def get_channel_text(self):
        return "\n".join(
            visible.text for visible in self.harness.list_visible_messages(self.channel)
        )

    async def send_direct(self, text, expected=None):
        self.chat = await self.harness.send_direct_message(self.asker, text)
        return await wait_for_text(self.harness, expected, self.chat) if expected else None

    async def press_button(self, visible, label, expected):
        await self.harness.press_button(self.asker, visible, label)
        return await wait_for_text(self.harness, expected, self.chat)

    async def wait_for_channel(self, expected):
        return await wait_for_text(self.harness, expected, self.channel)

    async def open_ticket(self):
        preview = await self.send_direct(f"person {COMPLAINT}", "Nothing has been sent")
        await self.press_button(preview, "Send", "I have passed this")
        await self.wait_for_channel(COMPLAINT)
        (ticket,) = await self.tickets.list_cases(self.reviewer)
        return ticket

    async def block_chat(self, chat):
        """Make the platform refuse the bot's messages to `chat`."""
        platform, _, chat_id = chat.partition(":")
        match platform:
            case "slack":
                self.harness.slack.workspace.channels[chat_id].archived = True
            case "discord" if chat == self.channel:
                self.harness.server.channels[chat_id].denied = 1 << 11  # SEND_MESSAGES
            case "discord":
                self.harness.server.blocked_recipients.add(self.asker.partition(":")[2])
            case "telegram":
                self.harness.server.chats[int(chat_id)].bot_status = "kicked"
            case _:
                await TranscriptStore(self.container.redis).delete_conversations(
                    self.asker, chat_id
                )


@pytest.fixture(params=[*CHAT_PLATFORMS, "web"])
def platform(request):
    return request.param


@pytest.fixture
async def scenario(platform, open_chat_driver, redis_url, monkeypatch):
    monkeypatch.setattr(case_manager, "SWEEP_INTERVAL_SECONDS", 0.05)
    async with AsyncExitStack() as stack:
        harness = await stack.enter_async_context(open_harness(platform, redis_url))
        asker, reviewer = harness.add_user("Noor"), harness.add_user("Marta")
        channel = "web:review" if platform == "web" else harness.add_channel("review")
        chat_driver = await open_chat_driver(
            f"admins = ['{reviewer}']\n[collections.default]\n"
            f"[access]\n'{asker}' = ['default']\n'{channel}' = ['default']\n"
            f"[approvals]\nchannel = '{channel}'\nreviewers = ['{reviewer}']"
        )
        services, stop = chat_driver.container, asyncio.Event()
        runner = create_platform_runner(
            harness.create_adapter(), services, HeartbeatPublisher(services.redis, "gateway")
        )
        consumer = InboxConsumer(services.inbox, services.outbox, create_event_handler(services))
        await stack.enter_async_context(services.case_manager.run_sweeper())
        await stack.enter_async_context(
            run_background_tasks(
                runner.run(), consumer.run("messages", 4, stop), consumer.run("clicks", 4, stop)
            )
        )

        async def has_names():
            return platform == "web" or "Marta" in await format_names(services.redis, [reviewer])

        await runner.first_attempt_done.wait()
        await wait_until(has_names)
        yield Scenario(services, harness, asker, PlatformUser(id=reviewer), channel)
        assert not harness.violations


async def test_preview_names_readers_and_can_be_cancelled(scenario):
    preview = await scenario.send_direct(f"person {COMPLAINT}", "Nothing has been sent")
    for expected in ("Marta", scenario.reviewer.id, scenario.channel, COMPLAINT):
        assert expected in preview.text
    assert await scenario.tickets.list_cases(scenario.reviewer) == []
    cancelled = await scenario.press_button(preview, "Cancel", "Nothing was sent")
    assert cancelled.buttons == ()
    assert await scenario.tickets.list_cases(scenario.reviewer) == []
    assert scenario.get_channel_text() == ""


async def test_an_emergency_alerts_at_once_and_its_text_waits_for_confirmation(scenario):
    preview = await scenario.send_direct("I can't breathe", "not your words")
    assert "emergency number" in preview.text
    alert = await scenario.wait_for_channel("Urgent")
    assert "Noor" in alert.text
    assert "breathe" not in scenario.get_channel_text()
    await scenario.harness.press_button(scenario.asker, preview, "Send")
    await scenario.wait_for_channel("can't breathe")
    (ticket,) = await scenario.tickets.list_cases(scenario.reviewer)
    assert ticket.urgent


async def test_the_digest_counts_a_direct_message_without_quoting_it(scenario):
    services = scenario.container
    await scenario.send_direct("Is there a swimming pool?", "found no answer")
    await wait_until(lambda: services.gaps.list_topics(["default"]))
    await services.redis.set("deskcrew:gaps:digest", "2001-W01")
    await send_digest_if_due(services.redis, services.gaps, scenario.channel, ["default"])
    assert "pool" not in (await scenario.wait_for_channel("1 unanswered")).text


async def test_details_and_sentences_that_begin_like_commands_reach_the_reviewer(scenario):
    ticket = await scenario.open_ticket()
    answer = await scenario.send_direct("Plan was agreed in March", "is not on ticket")
    assert "March" not in scenario.get_channel_text()
    await scenario.press_button(answer, "Add to ticket", "I have added that")
    await scenario.wait_for_channel("Plan was agreed in March")
    await scenario.tickets.claim_ticket(ticket.id, scenario.reviewer)
    for text in ("Ask my colleague", "Person I spoke to was rude", "Pending"):
        await scenario.send_direct(text)
        await scenario.wait_for_channel(text)
    await scenario.send_direct(f"My card is {CARD_NUMBER}")
    await scenario.wait_for_channel("My card is [CARD]")
    await scenario.send_direct("ask When are the visiting hours?", "10:00")
    await scenario.wait_for_channel("ask When are the visiting hours?")
    ticket = await scenario.tickets.get_case(ticket.id, scenario.reviewer)
    assert len(ticket.messages) == 6
    assert CARD_NUMBER not in ticket.model_dump_json() + scenario.get_channel_text()


async def test_notifies_reviewer_of_undelivered_reply(scenario):
    ticket = await scenario.open_ticket()
    await scenario.tickets.send_reply(ticket.id, scenario.reviewer, "First reply")
    await wait_for_text(scenario.harness, "First reply", scenario.chat)
    await scenario.block_chat(scenario.chat)
    await scenario.tickets.send_reply(ticket.id, scenario.reviewer, "Second reply")
    await scenario.wait_for_channel("was not delivered")
    await scenario.wait_for_channel("NOT DELIVERED")
    ticket = await scenario.tickets.get_case(ticket.id, scenario.reviewer)
    assert [message.undelivered for message in ticket.messages] == [False, True]


@pytest.mark.parametrize("platform", CHAT_PLATFORMS)
async def test_notifies_requester_when_channel_rejects_ticket(scenario):
    await scenario.block_chat(scenario.channel)
    preview = await scenario.send_direct(f"person {COMPLAINT}", "Nothing has been sent")
    notice = await scenario.press_button(preview, "Send", "I could not deliver")
    (ticket,) = await scenario.tickets.list_cases(scenario.reviewer)
    assert ticket.id in notice.text
