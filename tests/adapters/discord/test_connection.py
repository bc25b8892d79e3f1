"""Discord gateway sessions and configuration checks."""

import asyncio

import pytest

from adapters.core.errors import RetryLaterError
from adapters.core.replies import Destination
from adapters.discord import connection
from tests.adapters.discord.conftest import ANSWER
from tests.adapters.discord.discord_harness import MENTION
from tests.fakes.discord import state as discord_state
from tests.support.platform_harness import RecordingHost, run_adapter, send_reply, wait_until


async def force_new_login(discord, monkeypatch):
    """Keep the gateway unavailable until the adapter has replaced its client."""
    server = discord.server
    monkeypatch.setattr(connection, "_RECONNECT_TIMEOUT_SECONDS", 0.2)
    server.gateway_available = False
    await server.close_sockets(4000)
    await wait_until(lambda: server.calls.count("GET /gateway/bot") >= 2)


async def test_reconnects_after_message_content_intent_is_revoked(discord, adapter, host):
    discord.server.message_content = False
    await discord.server.close_sockets(4014, end_sessions=True)
    await wait_until(lambda: host.connections[-2:] == [False, True])
    await discord.send_mention(discord.ana, discord.help, "when?")
    await send_reply(adapter, Destination.from_event(await host.wait_for_next_event()), ANSWER)
    assert len(discord.list_visible_messages()) == 1


async def test_resumes_dropped_connection_without_losing_events(discord, host):
    await discord.server.close_sockets(4000)
    await discord.send_direct_message(discord.ana, "meanwhile")
    assert (await host.wait_for_next_event()).text == "meanwhile"
    assert (discord.server.resumes, discord.server.remaining_identifies) == (1, 999)
    await discord.server.close_sockets(4009, end_sessions=True)
    await wait_until(lambda: discord.server.remaining_identifies == 998 and host.connections[-1])


async def test_respects_identify_interval(discord, host):
    server = discord.server
    server.identify_interval_seconds = 1.5
    await server.close_sockets(4009, end_sessions=True)
    await wait_until(lambda: server.sessions)
    assert server.remaining_identifies == 998


async def test_backfills_messages_sent_between_sessions(discord, adapter):
    ana, channel = discord.get_user(discord.ana), discord.get_channel(discord.help)
    discord.server.send_message(
        ana, channel, f"{MENTION} long ago", id=discord.server.generate_snowflake(age=3600)
    )
    async with run_adapter(adapter) as host:
        host.groups = frozenset({discord.staff})
        await discord.send_direct_message(discord.ben, "heard")
        await wait_until(lambda: {"heard-until", "direct-chats"} <= set(host.state))
    await discord.send_mention(discord.ana, discord.help, "missed")
    discord.server.send_message(ana, channel, "small talk")
    await discord.send_direct_message(discord.ben, "missed too")
    async with run_adapter(discord.create_adapter(), host):
        events = [await host.wait_for_next_event() for _ in range(3)]
    assert [(e.text, e.sender.groups, e.conversation.is_private) for e in events] == [
        ("heard", (), True),
        ("missed", (discord.staff,), False),
        ("missed too", (), True),
    ]


async def test_never_uses_reserved_identifies(discord, adapter):
    server, host = discord.server, RecordingHost()
    server.remaining_identifies, server.identify_reset_seconds = 20, 0.1
    task = asyncio.create_task(adapter.run(host))
    await wait_until(lambda: server.calls.count("GET /gateway/bot") >= 2)
    assert (server.remaining_identifies, any(host.connections)) == (20, False)
    server.remaining_identifies = 1000
    await wait_until(lambda: any(host.connections))
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)


async def test_checks_intent_endpoint_and_each_id_type(discord, adapter):
    discord.server.message_content = False
    discord.server.interactions_endpoint = "https://example.com/interactions"
    expected = {
        discord.help: (True, "in threads"),
        discord.add_channel("flat", denied=discord_state.OPEN_THREADS): (
            True,
            "create public threads",
        ),
        discord.add_channel("muted", denied=discord_state.SEND): (False, "send messages"),
        discord.add_channel("hidden", denied=discord_state.VIEW): (False, "View Channel"),
        f"discord:{discord_state.GUILD}": (True, "server"),
        discord.staff: (True, "role"),
        discord.ana: (True, "person"),
        "Discord Message Content intent": (True, "Not granted"),
        "Discord interactions": (False, "Interactions Endpoint URL"),
    }
    checks = await adapter.check_configuration(
        [name[8:] for name in expected if name.startswith("discord:")]
    )
    checks_by_subject = {check.subject: check for check in checks}
    for subject, (ok, fragment) in expected.items():
        assert (checks_by_subject[subject].ok, fragment in checks_by_subject[subject].detail) == (
            ok,
            True,
        ), checks_by_subject[subject]
    assert discord.server.remaining_identifies == 1000


async def test_retries_failed_first_gateway_connection(discord, adapter):
    server = discord.server
    server.gateway_available = False

    async def restore_gateway():
        await wait_until(lambda: server.gateway_request_count >= 2)
        server.gateway_available = True

    restoration = asyncio.create_task(restore_gateway())
    async with run_adapter(adapter) as host:
        assert (host.connections[0], server.remaining_identifies) == (False, 999)
    await restoration


async def test_resumes_after_failed_reconnect(discord, host):
    server = discord.server
    server.gateway_available = False
    await server.close_sockets(4000)
    await wait_until(lambda: server.gateway_request_count >= 2)
    server.gateway_available = True
    await wait_until(lambda: server.resumes == 1)
    assert server.remaining_identifies == 999


async def test_logs_in_again_after_reconnect_timeout(discord, host, monkeypatch):
    await force_new_login(discord, monkeypatch)
    assert host.connections[-1] is False


async def test_opens_thread_before_new_session_starts(discord, adapter, host, monkeypatch):
    await discord.send_mention(discord.ana, discord.help, "when is lunch?")
    event = await host.wait_for_next_event()
    discord.server.remaining_identifies, discord.server.identify_reset_seconds = 20, 600
    await force_new_login(discord, monkeypatch)
    for key in ("first", "second"):
        await send_reply(adapter, Destination.from_event(event), ANSWER, key)
    assert [visible.thread for visible in discord.list_visible_messages()] == [event.message] * 2


async def test_send_interrupted_by_new_login_is_retryable(discord, adapter, host, monkeypatch):
    await discord.send_direct_message(discord.ana, "when is lunch?")
    event = await host.wait_for_next_event()

    async def set_state_slowly(*_):
        await force_new_login(discord, monkeypatch)

    monkeypatch.setattr(host, "set_state", set_state_slowly)
    [part] = adapter.render_reply(ANSWER)
    with pytest.raises(RetryLaterError):
        await adapter.post_message(Destination.from_event(event), part, "key", maybe_sent=False)


async def test_checks_identify_budget_after_session_invalidation(discord, host):
    server = discord.server
    server.remaining_identifies, server.identify_reset_seconds = 20, 0.1
    await server.close_sockets(4009, end_sessions=True)
    await wait_until(lambda: server.calls.count("GET /gateway/bot") >= 4)
    assert (server.remaining_identifies, host.connections[-1]) == (20, False)
