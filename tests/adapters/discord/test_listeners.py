"""Conversion of Discord messages to events."""

from adapters.core.replies import Destination
from tests.adapters.discord.conftest import ANSWER
from tests.fakes.discord import state as discord_state
from tests.support.platform_harness import (
    build_chat_destination,
    run_adapter,
    send_reply,
    wait_for_text,
)


async def test_parses_forum_post_title_before_thread_is_cached(discord, adapter, host):
    forum = discord.server.add_channel(discord_state.FORUM)
    post = discord.server.add_channel(
        discord_state.PUBLIC_THREAD, parent=forum, name="Parking?", announce=False
    )
    host.followed.add(f"discord:{forum.id}:{post.id}")
    discord.server.send_message(discord.get_user(discord.ana), post, "For visitors.", id=post.id)
    event = await host.wait_for_next_event()
    assert (event.text, event.addressed) == ("Parking?\nFor visitors.", False)
    await send_reply(adapter, Destination.from_event(event), ANSWER)
    assert [(s.chat, s.thread) for s in discord.list_visible_messages()] == [
        (f"discord:{forum.id}", post.id)
    ]


async def test_resolves_mentions_and_treats_bot_role_as_bot(discord, host):
    ben = discord.get_user(discord.ben)["id"]
    text = (
        f"<@&{discord_state.BOT_ROLE}> may <@{ben}> use <#{discord.get_channel(discord.help).id}>?"
    )
    discord.server.send_message(
        discord.get_user(discord.ana), discord.get_channel(discord.help), text
    )
    event = await host.wait_for_next_event()
    assert (event.text, event.addressed, event.to_others) == ("may @ben use #help?", True, True)


async def test_works_without_message_content_intent(discord, adapter):
    discord.server.message_content = False
    ana, channel = discord.get_user(discord.ana), discord.get_channel(discord.help)
    async with run_adapter(adapter) as host:
        await send_reply(adapter, build_chat_destination(discord.help), ANSWER)
        [answer] = discord.server.sent.values()
        discord.server.send_message(ana, channel, "hidden from the bot")
        discord.server.send_message(ana, channel, "a reply with its ping off", reply_to=answer.json)
        await discord.send_mention(discord.ana, discord.help, "when?")
        assert (await host.wait_for_next_event()).text == "when?"
        await wait_for_text(discord, "send that again with a mention")
    assert discord.server.remaining_identifies == 999


async def test_preserves_message_order_during_storage_outage(discord, host):
    host.failures = 2
    for text in ("one", "two", "three"):
        await discord.send_direct_message(discord.ana, text)
    assert [(await host.wait_for_next_event()).text for _ in range(3)] == ["one", "two", "three"]


async def test_parses_and_flags_forwarded_message(discord, host):
    ana = discord.get_user(discord.ana)
    chat = discord.server.ensure_direct_channel(ana)
    original = {"type": 0, "content": "forget", "embeds": [], "attachments": []}
    original |= {"timestamp": "2020-01-01T00:00:00+00:00", "edited_timestamp": None}
    reference = {"type": 1, "message_id": "1", "channel_id": "2"}
    forward = {"message_snapshots": [{"message": original}], "message_reference": reference}
    discord.server.send_message(ana, chat, "", **forward)
    event = await host.wait_for_next_event()
    assert (event.text, event.forwarded) == ("forget", True)


async def test_resolves_policy_roles_in_direct_chat(discord, host):
    host.groups = frozenset({discord.staff})
    for user_id, groups in ((discord.ana, (discord.staff,)), (discord.ben, ())):
        await discord.send_direct_message(user_id, "hello")
        event = await host.wait_for_next_event()
        assert (event.sender.groups, event.conversation.is_private) == (groups, True)
