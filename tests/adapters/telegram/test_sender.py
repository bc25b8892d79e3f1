"""Telegram reply destinations, rate limits and errors."""

import asyncio
import logging
import time
import traceback

import pytest

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.events import Attachment
from adapters.core.replies import Destination, LabeledValue, Reply
from tests.adapters.telegram.conftest import CARD
from tests.adapters.telegram.telegram_harness import open_harness, parse_numeric_id
from tests.fakes.telegram.server import TOKEN, ApiError
from tests.support.platform_harness import (
    build_chat_destination,
    run_adapter,
    send_reply,
    wait_until,
)


async def test_reposts_answer_when_progress_message_was_deleted(telegram, adapter, host):
    to = build_chat_destination(telegram.group)
    [handle] = await send_reply(adapter, to, Reply(footer="Searching…"))
    telegram.server.faults.append(ApiError(400, "Bad Request: MESSAGE_ID_INVALID"))
    [part] = adapter.render_reply(Reply(markdown="At noon."))
    assert await adapter.update_message(to, handle, part, transient=False) != handle
    assert telegram.list_visible_messages()[-1].text == "At noon."


async def test_oversized_request_is_undeliverable(telegram, adapter, host):
    telegram.server.faults.append(ApiError(413, "Request Entity Too Large"))
    with pytest.raises(UndeliverableError):
        await send_reply(adapter, build_chat_destination(telegram.group), CARD)


@pytest.mark.parametrize("announce", [True, False])
async def test_replies_follow_supergroup_migration(telegram, adapter, host, announce):
    old, new = telegram.add_channel("small", "group"), "telegram:-1009"
    await telegram.send_mention(telegram.ana, old, "when?")
    to = Destination.from_event(await host.wait_for_next_event())
    [handle] = await send_reply(adapter, to, Reply(markdown="Looking"))
    telegram.server.migrate_chat(
        telegram.get_user(telegram.ana), parse_numeric_id(old), -1009, announce=announce
    )
    await wait_until(lambda: bool(host.migrations) == announce)
    await adapter.update_message(
        to, handle, adapter.render_reply(Reply(markdown="Noon"))[0], transient=False
    )
    await send_reply(adapter, to, Reply(markdown="Or later"))
    assert [visible.text for visible in telegram.list_visible_messages(new)] == ["Noon", "Or later"]
    assert host.migrations == [(str(parse_numeric_id(old)), "-1009")]


async def test_notifies_once_when_user_has_not_started_bot(telegram, adapter, host):
    new_user = telegram.add_user("@everybody", started=False)
    await telegram.send_command(new_user, telegram.group, "reindex")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    for _ in range(2):
        with pytest.raises(UndeliverableError):
            await send_reply(adapter, to, Reply(markdown="secret"))
    [notice] = telegram.list_visible_messages()
    assert "t.me/deskcrew_bot" in notice.text
    assert "secret" not in notice.text
    assert not notice.pings
    await telegram.send_direct_message(new_user, "/start")
    [handle] = await send_reply(adapter, to, Reply(markdown="1 of 2"))
    await adapter.update_message(
        to, handle, adapter.render_reply(Reply(markdown="2 of 2"))[0], transient=True
    )
    assert [visible.text for visible in telegram.list_visible_messages(new_user)] == ["2 of 2"]


async def test_replaces_attached_file_only_when_changed(telegram, adapter, host):
    def render_file(value):
        return adapter.render_reply(Reply(facts=(LabeledValue(label="Body", value=value),)))[0]

    to = build_chat_destination(telegram.group)
    handle = await adapter.post_message(to, render_file("a" * 5000), "key", maybe_sent=False)
    assert (
        await adapter.update_message(to, handle, render_file("a" * 5000), transient=False) == handle
    )
    await adapter.update_message(to, handle, render_file("b" * 5000), transient=False)
    assert [visible.files for visible in telegram.list_visible_messages()] == [
        {"1-body.txt": b"b" * 5000}
    ]


async def test_blanks_message_too_old_to_delete(telegram, adapter, host):
    [handle] = await send_reply(adapter, build_chat_destination(telegram.group), CARD)
    [sent] = telegram.server.chats[parse_numeric_id(telegram.group)].sent.values()
    sent.json["date"] = int(time.time()) - 49 * 3600
    await adapter.delete_message(build_chat_destination(telegram.group), handle)
    assert [(visible.text, visible.buttons) for visible in telegram.list_visible_messages()] == [
        ("…", ())
    ]


async def test_rate_limits_sends_and_skips_progress_updates():
    async with open_harness(rate_limits=True) as telegram:
        adapter, reply = telegram.create_adapter(), Reply(markdown="Hello")
        user_ids = [telegram.add_user(f"Person {index}") for index in range(50)]
        async with run_adapter(adapter):
            sends = (
                send_reply(adapter, build_chat_destination(user_id), reply) for user_id in user_ids
            )
            await asyncio.gather(*sends, return_exceptions=True)
            # Without the limiter, 20 are rejected. Under load, a few can arrive in a burst.
            assert telegram.server.rate_limited_count < 10
            telegram.server.rate_limits = False
            to = build_chat_destination(group := telegram.add_channel("busy"))
            [handle] = await send_reply(adapter, to, reply)
            for step in range(30):
                [part] = adapter.render_reply(Reply(markdown=f"Step {step}"))
                await adapter.update_message(to, handle, part, transient=True)
                await asyncio.sleep(0.01)
            await adapter.update_message(
                to, handle, adapter.render_reply(reply)[0], transient=False
            )
        assert [visible.text for visible in telegram.list_visible_messages(group)] == ["Hello"]
        assert telegram.server.calls.count("editMessageText") < 10


async def test_errors_and_logs_omit_token_and_message_text(telegram, adapter, host, caplog):
    caplog.set_level(logging.DEBUG)
    private_text = "private " + "words"
    faults = [
        ApiError(502, "Bad Gateway"),
        ApiError(400, f'Bad Request: tag "{private_text}"'),
        "lose",
    ]
    telegram.server.faults.extend(faults)
    telegram.server.files["gone"] = b""
    attempts = [
        send_reply(adapter, build_chat_destination(telegram.ana), Reply(markdown=private_text))
        for _ in faults
    ]
    attempts.append(adapter.download_attachment(Attachment(name="a", handle="gone")))
    telegram.server.files["gone"] = b"x" * (21 << 20)
    errors = await asyncio.gather(*attempts, return_exceptions=True)
    assert {type(error) for error in errors} == {RetryLaterError, UndeliverableError}
    output = caplog.text + "".join("".join(traceback.format_exception(e)) for e in errors)
    assert TOKEN.partition(":")[2] not in output
    assert private_text not in output
