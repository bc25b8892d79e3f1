"""Conversion of Telegram messages and commands to events."""

import pytest

from adapters.core.errors import UndeliverableError
from adapters.core.protocols import CommandHelp
from adapters.core.replies import Button, Destination, Reply
from tests.adapters.telegram.conftest import collect_received_texts, upload_photo
from tests.adapters.telegram.telegram_harness import MENTION, parse_numeric_id
from tests.fakes.telegram.state import ANONYMOUS_ADMIN, BOT
from tests.support.platform_harness import RecordingHost, run_adapter, send_reply


@pytest.mark.parametrize(
    ("text", "expected_texts"),
    [
        ("/reindex", ["reindex"]),
        ("/ask@Deskcrew_Bot why\nnot?", ["ask why\nnot?"]),
        ("/start from-a-link", ["help"]),
        ("/unknown@deskcrew_bot", ["unknown"]),
        ("/reindex@other_bot", []),
        ("/weather", []),
        (f"😀 {MENTION} when?", ["😀 when?"]),
        (f"{MENTION}, when?", ["when?"]),
        (f"{MENTION}_two when?", []),
    ],
)
async def test_parses_group_message(telegram, host, text, expected_texts):
    telegram.send_message(telegram.ana, telegram.group, text)
    assert await collect_received_texts(telegram, host) == expected_texts


@pytest.mark.parametrize("name", [{"sender_user_name": "Someone"}, {}])
async def test_forwarded_command_is_plain_message(telegram, host, name):
    origin = {"type": "hidden_user", "date": 1} | name
    telegram.send_message(telegram.ana, telegram.ana, "/reindex", forward_origin=origin)
    event = await host.wait_for_next_event()
    assert (event.kind, event.forwarded) == ("message", True)


async def test_tolerates_fields_unknown_to_aiogram(telegram, adapter, host):
    unknown_field = {"origin": {"type": "newer_than_the_library"}}
    telegram.send_message(telegram.ana, telegram.ana, "when?", external_reply=unknown_field)
    to = Destination.from_event(await host.wait_for_next_event())
    button = Button(label="Yes", action="card:yes:1")
    [handle] = await send_reply(adapter, to, Reply(markdown="Soon."))
    [part] = adapter.render_reply(Reply(markdown="Noon?", buttons=(button,)))
    await adapter.update_message(to, handle, part, transient=False)
    [visible] = telegram.list_visible_messages()
    await telegram.press_button(telegram.ana, visible, "Yes")
    assert (await host.wait_for_next_event()).action == button.action


async def test_non_text_message_produces_event(telegram, host):
    telegram.send_message(telegram.ana, telegram.ana, checklist={"title": "Trip", "tasks": []})
    assert await collect_received_texts(telegram, host) == [""]


async def test_normalizes_command_names(telegram, adapter):
    host = RecordingHost()
    host.commands = [CommandHelp(name="forget-me", summary="Forget me")]
    async with run_adapter(adapter, host):
        assert telegram.server.commands == [{"command": "forget_me", "description": "Forget me"}]
        telegram.send_message(telegram.ana, telegram.group, "/forget_me")
        assert (await host.wait_for_next_event()).text == "forget-me"


async def test_command_carries_photo_in_privacy_mode(telegram, adapter, host):
    group = telegram.add_channel("quiet", bot_status="member")
    telegram.send_message(telegram.ana, group, "/ask does this reach the bot?")
    caption = f"/ask{MENTION} why this error?"
    telegram.send_message(telegram.ana, group, caption, photo=upload_photo(telegram, b"large"))
    event = await host.wait_for_next_event()
    assert (event.text, event.addressed) == ("ask why this error?", True)
    assert await adapter.download_attachment(event.attachments[0]) == b"large"


async def test_message_in_bot_created_topic_is_not_addressed(telegram, adapter, host):
    topic = telegram.server.open_topic(BOT, parse_numeric_id(telegram.group))
    first = telegram.send_message(telegram.ana, telegram.group, "lunch?", topic=topic)
    telegram.send_message(
        telegram.ben, telegram.group, "yes", topic=topic, reply_to=first["message_id"]
    )
    telegram.send_message(telegram.ana, telegram.group, f"{MENTION} when?", topic=topic)
    event = await host.wait_for_next_event()
    assert event.text == "when?"
    await send_reply(adapter, Destination.from_event(event), Reply(markdown="At noon."))
    assert [visible.thread for visible in telegram.list_visible_messages()] == [str(topic)]


async def test_reply_chain_is_not_topic(telegram, host):
    host.followed.add(telegram.group)
    first = telegram.send_message(telegram.ana, telegram.group, "lunch?")
    telegram.send_message(telegram.ben, telegram.group, "yes", reply_to=first["message_id"])
    events = [await host.wait_for_next_event(), await host.wait_for_next_event()]
    assert [(e.conversation.thread, e.addressed, e.to_others) for e in events] == [
        (None, False, False),
        (None, False, True),
    ]


async def test_anonymous_senders_have_unique_ids(telegram, adapter, host):
    group = telegram.server.chats[parse_numeric_id(telegram.group)]
    copied = {"sender_chat": group.json, "is_automatic_forward": True}
    telegram.server.send_message(ANONYMOUS_ADMIN, group.id, f"{MENTION} news", **copied)
    for _ in range(2):
        telegram.server.send_message(ANONYMOUS_ADMIN, group.id, "/reindex", sender_chat=group.json)
    first, second = await host.wait_for_next_event(), await host.wait_for_next_event()
    assert first.text == second.text == "reindex"
    known_ids = {telegram.group, f"telegram:{ANONYMOUS_ADMIN['id']}", second.sender.id}
    assert first.sender.id not in known_ids
    with pytest.raises(UndeliverableError):
        await send_reply(
            adapter, Destination.from_event(first, privately=True), Reply(markdown="secret")
        )
    [notice] = telegram.list_visible_messages()
    assert "your own account" in notice.text
