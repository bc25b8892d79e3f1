"""Telegram update polling and configuration checks."""

from itertools import count

import aiohttp
import pytest

from adapters.core.errors import MisconfiguredError
from tests.adapters.telegram.conftest import collect_received_texts, upload_photo
from tests.adapters.telegram.telegram_harness import MENTION, parse_numeric_id
from tests.fakes.telegram.server import TOKEN
from tests.support.platform_harness import RecordingHost, run_adapter, wait_until


async def test_confirms_update_only_after_storing(telegram, host):
    host.failures = 10**6
    await telegram.send_direct_message(telegram.ana, "hello")
    await wait_until(lambda: host.failures <= 10**6 - 2)
    assert len(telegram.server.updates) == 1
    host.failures = 0
    assert (await host.wait_for_next_event()).text == "hello"
    await wait_until(lambda: not telegram.server.updates)


async def test_album_is_one_event_across_restart(telegram):
    def add_photo(caption=None):
        extra = {"photo": upload_photo(telegram), "media_group_id": "9"}
        telegram.send_message(telegram.ana, telegram.group, caption, **extra)

    host = RecordingHost()
    add_photo()
    async with run_adapter(telegram.create_adapter(), host):
        add_photo(f"{MENTION} what are these?")
        await telegram.send_direct_message(telegram.ben, "not held up")
        assert (await host.wait_for_next_event()).text == "not held up"
    assert len(telegram.server.updates) == 3
    add_photo()
    async with run_adapter(telegram.create_adapter(), host):
        album = await host.wait_for_next_event()
        await wait_until(lambda: not telegram.server.updates)
    assert (album.text, len(album.attachments), len(host.events)) == ("what are these?", 3, 2)


async def test_dispatches_album_before_next_message(telegram, host):
    for _ in range(2):
        telegram.send_message(
            telegram.ana, telegram.ana, photo=upload_photo(telegram), media_group_id="9"
        )
    await telegram.send_direct_message(telegram.ana, "what are these?")
    assert await collect_received_texts(telegram, host) == ["", "what are these?"]


async def test_invalid_update_does_not_block_next(telegram, host):
    telegram.server.deliver_update(message={"message_id": "not a number"})
    assert await collect_received_texts(telegram, host) == []


async def test_accepts_update_ids_restarting_lower(telegram, host):
    await telegram.send_direct_message(telegram.ana, "before")
    await host.wait_for_next_event()
    await wait_until(lambda: not telegram.server.updates)
    call_count = len(telegram.server.calls)
    await wait_until(lambda: len(telegram.server.calls) > call_count)
    await wait_until(lambda: not telegram.server.updates)
    telegram.server.update_ids = count(5)
    host.failures = 1
    await telegram.send_direct_message(telegram.ana, "after")
    assert (await host.wait_for_next_event()).text == "after"


async def test_reports_and_recovers_from_second_poller(telegram, host):
    await wait_until(lambda: telegram.server.calls.count("getUpdates") >= 2)
    async with aiohttp.request("POST", f"{telegram.server.url}/bot{TOKEN}/getUpdates"):
        await wait_until(lambda: host.connections[-2:] == [False, True])
    assert await collect_received_texts(telegram, host) == []


async def test_webhook_raises_misconfigured_error(telegram, adapter):
    telegram.server.webhook = "https://example.com/secret-path"
    with pytest.raises(MisconfiguredError, match="deleteWebhook"):
        await adapter.run(RecordingHost())
    [failed] = [check for check in await adapter.check_configuration([]) if not check.ok]
    assert failed.subject == "Telegram webhook"
    assert "secret-path" not in failed.detail


async def test_checks_privacy_mode_and_each_chat(telegram, adapter):
    chats = [
        telegram.group,
        telegram.add_channel("quiet", bot_status="member"),
        telegram.add_channel("gone", bot_status="kicked"),
        telegram.ana,
        "telegram:404",
    ]
    checks = await adapter.check_configuration([str(parse_numeric_id(chat)) for chat in chats])
    checks_by_subject = {check.subject: check for check in checks}
    assert [checks_by_subject[chat].ok for chat in chats] == [True, True, False, True, False]
    assert "/setprivacy" in checks_by_subject["Telegram privacy mode"].detail
    assert "every message" in checks_by_subject[chats[0]].detail
    assert "privacy mode" in checks_by_subject[chats[1]].detail
    assert "getUpdates" not in telegram.server.calls
