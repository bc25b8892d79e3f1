"""Discord reply destinations, rate limits and errors."""

import asyncio
import logging
import time
import traceback

import pytest

from adapters.core.errors import RetryLaterError, UndeliverableError
from adapters.core.replies import Destination, Reply
from tests.adapters.discord.conftest import ANSWER, update_text
from tests.adapters.discord.discord_harness import MENTION, open_harness
from tests.fakes.discord import state as discord_state
from tests.fakes.discord.server import ApiError, build_rate_limit_error
from tests.support.platform_harness import build_chat_destination, run_adapter, send_reply


async def test_replies_to_mention_in_new_thread(discord, adapter, host):
    await discord.send_mention(discord.ana, discord.help, "when is lunch?")
    event = await host.wait_for_next_event()
    assert event.conversation.chat_id == discord.help
    assert (event.conversation.server, event.conversation.audience) == (
        discord_state.GUILD,
        "mixed",
    )
    assert (event.sender.groups, event.sender.member) == ((discord.staff,), False)
    assert event.conversation.thread not in discord.server.channels
    for key in ("first", "second"):
        await send_reply(adapter, Destination.from_event(event), ANSWER, key)
    assert [visible.thread for visible in discord.list_visible_messages()] == [event.message] * 2
    assert discord.server.channels[event.message].name == "when is lunch?"
    host.followed.add(event.conversation.key)
    await discord.send_follow_up(discord.ana, discord.list_visible_messages()[0], "and dinner?")
    follow_up = await host.wait_for_next_event()
    assert (follow_up.text, follow_up.conversation) == ("and dinner?", event.conversation)


@pytest.mark.parametrize("is_cached", [True, False])
async def test_replies_in_channel_without_thread_permission(discord, adapter, host, is_cached):
    denied = discord_state.OPEN_THREADS | (discord_state.HISTORY if is_cached else 0)
    channel = discord.add_channel("flat", denied=denied if is_cached else 0)
    await discord.send_mention(discord.ana, channel, "when?")
    event = await host.wait_for_next_event()
    discord.get_channel(channel).denied = denied
    await send_reply(adapter, Destination.from_event(event), ANSWER)
    assert [(visible.chat, visible.thread) for visible in discord.list_visible_messages()] == [
        (channel, None)
    ]


async def test_private_thread_reply_never_falls_back_to_channel(discord, adapter, host):
    thread = discord.server.add_channel(
        discord_state.PRIVATE_THREAD, parent=discord.get_channel(discord.help)
    )
    discord.server.send_message(discord.get_user(discord.ana), thread, f"{MENTION} when?")
    event = await host.wait_for_next_event()
    discord.server.set_archived(thread)
    del discord.server.channels[thread.id]
    await discord.send_direct_message(discord.ben, "the archiving has been heard of")
    await host.wait_for_next_event()
    with pytest.raises(UndeliverableError):
        await send_reply(adapter, Destination.from_event(event), ANSWER)
    assert discord.list_visible_messages() == []


async def test_edits_message_in_archived_thread(discord, adapter, host):
    await discord.send_mention(discord.ana, discord.help, "when?")
    to = Destination.from_event(await host.wait_for_next_event())
    [handle] = await send_reply(adapter, to, ANSWER)
    discord.server.set_archived(discord.server.channels[to.conversation.thread])
    assert await update_text(adapter, to, handle, "See https://example.com @everyone") == handle
    [visible] = discord.list_visible_messages()
    assert (visible.text, visible.pings, visible.previews) == (
        "See https://example.com @everyone",
        False,
        False,
    )


async def test_notifies_once_when_direct_messages_are_blocked(discord, adapter, host):
    discord.server.blocked_recipients.add(discord.get_user(discord.ana)["id"])
    await discord.send_mention(discord.ana, discord.help, "reindex")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    for key in ("first", "second"):
        with pytest.raises(UndeliverableError):
            await send_reply(adapter, to, Reply(markdown="secret"), key)
    [notice] = discord.list_visible_messages()
    assert "Allow direct messages" in notice.text
    assert "secret" not in notice.text


@pytest.mark.parametrize("arrived", [True, False])
async def test_finds_sent_message_after_nonce_expiry(discord, adapter, host, arrived):
    to, [part] = build_chat_destination(discord.help), adapter.render_reply(ANSWER)
    discord.server.faults.append("lose" if arrived else ApiError(502))
    with pytest.raises(RetryLaterError):
        await adapter.post_message(to, part, "key", maybe_sent=False)
    discord.server.nonces.clear()
    [state_key] = [key for key in host.state if key.startswith("tried:")]
    host.state[state_key] = discord.server.generate_snowflake(age=600)
    handle = await adapter.post_message(to, part, "key", maybe_sent=True)
    [visible] = discord.list_visible_messages()
    assert handle.endswith(visible.id)


async def test_global_rate_limit_blocks_all_channels_locally(discord, adapter, host):
    discord.server.faults.append(build_rate_limit_error(40, is_global=True))
    for chat in (discord.help, discord.add_channel("other")):
        with pytest.raises(RetryLaterError) as raised:
            await send_reply(adapter, build_chat_destination(chat), ANSWER, chat)
        assert 0 < raised.value.delay <= 40
    assert discord.server.calls.count("POST /channels/{channel_id}/messages") == 1


async def test_rate_limits_sends_per_channel_and_globally():
    async with open_harness(rate_limits=True) as discord:
        discord.server.bucket_seconds = 0.3
        adapter, chats = discord.create_adapter(), [discord.add_channel(f"c{n}") for n in range(75)]
        async with run_adapter(adapter):
            for index in range(8):
                await send_reply(adapter, build_chat_destination(chats[0]), ANSWER, str(index))
            assert discord.server.rate_limited_count == 0

            started = time.monotonic()
            sends = (
                send_reply(adapter, build_chat_destination(chat), ANSWER, chat) for chat in chats
            )
            await asyncio.gather(*sends, return_exceptions=True)
            # Discord allows 50 per second. Assert on time, not 429s: under load, requests arrive in
            # bursts.
            assert time.monotonic() - started >= len(chats) / 50


async def test_errors_and_logs_omit_tokens_and_message_text(discord, adapter, caplog):
    caplog.set_level(logging.DEBUG)
    private_text, errors = "private " + "words", []
    async with run_adapter(adapter) as host:
        await discord.send_command(discord.ana, discord.help, f"ask {private_text}")
        to = Destination.from_event(await host.wait_for_next_event(), privately=True)
        for fault in (build_rate_limit_error(1), ApiError(500), "lose"):
            discord.server.faults.append(fault)
            with pytest.raises(RetryLaterError) as raised:
                await send_reply(adapter, to, Reply(markdown=private_text))
            errors += traceback.format_exception(raised.value)
    for secret in (discord_state.TOKEN, "interaction-secret", private_text):
        assert secret not in caplog.text + "".join(errors)
