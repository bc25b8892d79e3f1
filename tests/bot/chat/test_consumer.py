import asyncio
import re
from contextlib import asynccontextmanager

from adapters.core.events import ButtonPressed, Conversation, MessageReceived, PlatformUser
from adapters.queues.inbox import Inbox
from adapters.queues.outbox import Outbox
from adapters.transport.background_tasks import run_background_tasks
from bot.chat import consumer
from bot.chat.consumer import InboxConsumer
from tests.support.platform_harness import wait_until


def message(name, sender="a", chat=None):
    conversation = Conversation(platform="web", chat=chat or name)
    return MessageReceived(
        id=name, sender=PlatformUser(id=sender), conversation=conversation, text="hi"
    )


@asynccontextmanager
async def desks(inbox, redis, handle, *, count=1, concurrency=8, queue="messages"):
    stop = asyncio.Event()
    consumers = [InboxConsumer(inbox, Outbox(redis), handle) for _ in range(count)]
    async with run_background_tasks(*(each.run(queue, concurrency, stop) for each in consumers)):
        yield


async def drained(inbox):
    async def empty():
        return await inbox.count_pending_events() == 0

    await wait_until(empty)


async def test_deduplicates_event_after_acknowledgement(redis):
    inbox = Inbox(redis)
    assert await inbox.enqueue_event(message("1"))
    assert not await inbox.enqueue_event(message("1"))
    await inbox.acknowledge_event(await inbox.claim_event("messages"))
    assert not await inbox.enqueue_event(message("1"))
    assert await inbox.count_pending_events() == 0


async def test_two_consumers_preserve_conversation_order(redis):
    inbox, handled = Inbox(redis), {"x": [], "y": [], "z": []}

    async def handle(event):
        await asyncio.sleep(0.001 * (int(event.id[1:]) % 3))
        handled[event.conversation.chat].append(int(event.id[1:]))

    for number in range(30):
        for chat in handled:
            await inbox.enqueue_event(message(f"{chat}{number}", sender=str(number % 2), chat=chat))
    async with desks(inbox, redis, handle, count=2):
        await drained(inbox)
    assert all(numbers == list(range(30)) for numbers in handled.values())


async def test_flood_from_one_sender_does_not_starve_another(redis):
    inbox = Inbox(redis)
    for number in range(100):
        await inbox.enqueue_event(message(f"flood{number}", sender="flooder"))
    await inbox.enqueue_event(message("calm", sender="other"))
    assert "calm" in [(await inbox.claim_event("messages")).event.id for _ in range(2)]


async def test_throttles_only_repeated_sender(redis, monkeypatch):
    monkeypatch.setattr(consumer, "_ROUND_SECONDS", 3600)
    inbox, handled = Inbox(redis), []

    async def handle(event):
        handled.append(event.sender.id)

    for number in range(10):
        await inbox.enqueue_event(message(f"flood{number}", sender="flooder"))
        await inbox.enqueue_event(message(f"calm{number}", sender=f"other{number}"))
    async with desks(inbox, redis, handle):
        await wait_until(lambda: handled.count("flooder") >= 2)
        await asyncio.sleep(0.2)
    assert (handled.count("flooder"), len(set(handled))) == (2, 11)


async def test_click_bypasses_conversation_backlog(redis):
    inbox, waiting = Inbox(redis), message("1")
    await inbox.enqueue_event(waiting)
    await inbox.enqueue_event(
        ButtonPressed(id="2", sender=waiting.sender, conversation=waiting.conversation, action="a")
    )
    assert (await inbox.claim_event("clicks")).event.id == "2"


async def test_reclaims_event_of_dead_consumer_but_not_of_slow_one(redis):
    inbox, handled = Inbox(redis, lease_seconds=1), []

    async def handle(event):
        handled.append(event.id)
        await asyncio.sleep(2.2)

    await inbox.enqueue_event(message("1"))
    abandoned = await inbox.claim_event("messages")
    async with desks(inbox, redis, handle, count=2):
        await wait_until(lambda: handled)
        assert not await inbox.renew_lease(abandoned)
        await drained(inbox)
    assert handled == ["1"]


async def test_failure_reply_contains_trace_id(redis):
    async def handle(event):
        raise ValueError("secret detail")

    inbox = Inbox(redis)
    await inbox.enqueue_event(message("1"))
    async with desks(inbox, redis, handle):
        await drained(inbox)
    ((_, send),) = await Outbox(redis).read_entries("web")
    assert re.search(r"went wrong.*Reference: `[0-9a-f]{32}`", send.reply.markdown)
    assert "secret" not in send.reply.markdown
