"""Discord's slash commands, clicks and modals."""

from adapters.core.protocols import CommandHelp
from adapters.core.replies import Button, Destination, Form, FormInput, Reply
from bot.chat.commands.registry import list_command_help
from tests.adapters.discord.conftest import ANSWER, update_text
from tests.fakes.discord import state as discord_state
from tests.support.platform_harness import (
    RecordingHost,
    build_chat_destination,
    run_adapter,
    send_reply,
    wait_until,
)


def list_message_summaries(discord):
    return [
        (visible.text, visible.chat, visible.only_for)
        for visible in discord.list_visible_messages()
    ]


async def test_accepts_command_without_optional_arguments(discord, adapter):
    host = RecordingHost()
    host.commands = list_command_help()
    async with run_adapter(adapter, host):
        await discord.send_command(discord.ana, discord.help, "do")
        assert (await host.wait_for_next_event()).text == "do"


async def test_registers_commands_only_when_changed(discord):
    host, writes = RecordingHost(), []
    discord.server.commands["other"] = {"name": "other", "description": "Not ours"}
    added = [CommandHelp(name="allow", summary="Allow this channel", arguments="[COLLECTION]")]
    for extra in ([], [], added, []):
        host.commands += extra
        async with run_adapter(discord.create_adapter(), host):
            writes.append(
                discord.server.calls.count("POST /applications/{application_id}/commands")
            )
    assert writes == [1, 1, 2, 2]
    assert set(discord.server.commands) == {"other", "deskcrew"}


async def test_does_not_acknowledge_unstored_command(discord, host):
    host.failures = 1
    lost = await discord.send_command(discord.ana, discord.help, "help")
    stored = await discord.send_command(discord.ana, discord.help, "ask why?")
    await wait_until(lambda: stored.response)
    assert lost.response is None
    assert [event.text for event in host.events] == ["ask why?"]


async def test_public_reply_deletes_placeholder(discord, adapter, host):
    await discord.send_command(discord.ana, discord.help, "ask when?")
    event = await host.wait_for_next_event()
    await send_reply(adapter, Destination.from_event(event), ANSWER)
    assert not discord.is_typing(discord.help)
    await send_reply(
        adapter, Destination.from_event(event, privately=True), Reply(markdown="secret"), "2"
    )
    assert list_message_summaries(discord) == [
        ("At noon.", discord.help, None),
        ("secret", discord.help, discord.ana),
    ]


async def test_reply_to_command_answer_references_command(discord, adapter, host):
    await discord.send_command(discord.ana, discord.help, "ask when is lunch?")
    command = await host.wait_for_next_event()
    await send_reply(adapter, Destination.from_event(command), ANSWER)
    await discord.send_follow_up(discord.ana, discord.list_visible_messages()[0], "and dinner?")
    assert (await host.wait_for_next_event()).under_command == command.id


async def test_replies_ephemerally_without_send_permission(discord, adapter, host):
    channel = discord.add_channel("closed", denied=discord_state.SEND)
    await discord.send_command(discord.ana, channel, "help")
    await send_reply(adapter, Destination.from_event(await host.wait_for_next_event()), ANSWER)
    assert list_message_summaries(discord) == [("At noon.", channel, discord.ana)]


async def test_private_progress_continues_after_token_expiry(discord, adapter, host):
    interaction = await discord.send_command(discord.ana, discord.help, "reindex")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    [handle] = await send_reply(adapter, to, Reply(markdown="1 of 4"))
    handle = await update_text(adapter, to, handle, "2 of 4")
    interaction.started -= 901
    for text in ("3 of 4", "Done"):
        handle = await update_text(adapter, to, handle, text)
    direct = f"discord:{discord.server.ensure_direct_channel(discord.get_user(discord.ana)).id}"
    assert list_message_summaries(discord) == [
        ("2 of 4", discord.help, discord.ana),
        ("Done", direct, None),
    ]


async def test_does_not_use_expired_token(discord, adapter, host):
    """Discord blocks an IP address that causes too many HTTP 401 responses."""
    await discord.send_command(discord.ana, discord.help, "reindex", age=901)
    await send_reply(
        adapter, Destination.from_event(await host.wait_for_next_event(), privately=True), ANSWER
    )
    assert discord.list_visible_messages(discord.help) == []
    assert len(discord.list_visible_messages()) == 1
    assert not any("/webhooks" in call for call in discord.server.calls)


async def test_private_reply_to_click_does_not_edit_card(discord, adapter, host):
    card = Reply(markdown="Send it?", buttons=(Button(label="Yes", action="card:yes:1"),))
    await send_reply(adapter, build_chat_destination(discord.help), card)
    await discord.press_button(discord.ben, discord.list_visible_messages()[0], "Yes")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    await send_reply(adapter, to, Reply(markdown="No."), "refusal")
    assert list_message_summaries(discord) == [
        ("Send it?", discord.help, None),
        ("No.", discord.help, discord.ben),
    ]


async def test_modal_survives_restart(discord, adapter):
    inputs = (FormInput(name="body", label="Body", initial="a\nb", multiline=False),)
    button = Button(label="Edit", action="card:edit:1", form=Form(title="Edit", inputs=inputs))
    async with run_adapter(adapter) as host:
        host.forms[button.action] = button.form
        await send_reply(
            adapter,
            build_chat_destination(discord.help),
            Reply(markdown="Send it?", buttons=(button,)),
        )
    async with run_adapter(discord.create_adapter(), host):
        click = await discord.press_button(discord.ana, discord.list_visible_messages()[0], "Edit")
        await wait_until(lambda: click.response)
    async with run_adapter(discord.create_adapter(), host):
        discord.submit_modal(click, {"Body": "Hello"})
        event = await host.wait_for_next_event()
    assert (event.action, event.values) == ("card:edit:1", {"body": "Hello"})
