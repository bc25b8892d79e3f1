"""Telegram callback queries and form prompts."""

from adapters.core.replies import Button, Destination, Reply
from tests.adapters.telegram.conftest import CARD, FORM
from tests.adapters.telegram.telegram_harness import parse_numeric_id
from tests.support.platform_harness import (
    RecordingHost,
    build_chat_destination,
    run_adapter,
    send_reply,
    wait_for_text,
    wait_until,
)


async def test_form_accepts_only_clicking_user_and_survives_restart(telegram):
    host, adapter = RecordingHost(), telegram.create_adapter()
    host.forms["card:edit:1"] = FORM
    async with run_adapter(adapter, host):
        await send_reply(adapter, build_chat_destination(telegram.group), CARD)
        [card] = telegram.list_visible_messages()
        await telegram.press_button(telegram.ana, card, "Edit")
        [subject] = await wait_until(lambda: telegram.list_prompts(telegram.ana))
        assert "Hi <@all>" in subject.parsed.text
        telegram.answer_prompt(telegram.ben, subject, "Ben's subject")
        await wait_for_text(telegram, "Only the person who pressed")
        telegram.answer_prompt(telegram.ana, subject, "-")
        await wait_until(lambda: len(host.state) == 2 and not telegram.server.updates)
    async with run_adapter(telegram.create_adapter(), host):
        body = telegram.list_prompts(telegram.ana)[1]
        telegram.answer_prompt(telegram.ana, body, "-")
        await wait_for_text(telegram, "needs an answer")
        telegram.answer_prompt(telegram.ana, body, "Hello")
        await telegram.redeliver_last_message()
        telegram.answer_prompt(telegram.ana, body, "Hello again")
        await wait_for_text(telegram, "has been answered")
    [event] = host.events
    assert event.values == {"subject": "Hi <@all>", "body": "Hello"}
    assert (event.sender.id, event.action) == (telegram.ana, "card:edit:1")
    assert card.id.endswith(f":{event.message}")


async def test_form_on_channel_post_prompts_in_private_chat(telegram, adapter, host):
    channel = telegram.add_channel("reviews", "channel")
    await send_reply(adapter, build_chat_destination(channel), CARD)
    await telegram.press_button(
        telegram.ana, telegram.list_visible_messages()[0], "Edit", {"Body": "Hello"}
    )
    event = await host.wait_for_next_event()
    assert (event.conversation.chat_id, event.values["body"]) == (channel, "Hello")
    assert {prompt.chat for prompt in telegram.list_prompts(telegram.ana)} == {
        parse_numeric_id(telegram.ana)
    }


async def test_short_private_reply_to_click_is_alert(telegram, adapter, host):
    card = Reply(markdown="Send it?", buttons=(Button(label="Yes", action="card:yes:1"),))
    await send_reply(adapter, build_chat_destination(telegram.group), card)
    await telegram.press_button(telegram.ana, telegram.list_visible_messages()[0], "Yes")
    to = Destination.from_event(await host.wait_for_next_event(), privately=True)
    await send_reply(adapter, to, Reply(markdown="You are not a reviewer."))
    await send_reply(adapter, to, Reply(markdown="A click takes one answer."))
    assert [
        (s.text, s.chat, s.only_for) for s in telegram.list_visible_messages() if not s.buttons
    ] == [
        ("A click takes one answer.", telegram.ana, None),
        ("You are not a reviewer.", telegram.group, telegram.ana),
    ]


async def test_answers_callback_query_without_reply(telegram, adapter, host):
    card = Reply(markdown="Useful?", buttons=(Button(label="Yes", action="vote:up:1"),))
    await send_reply(adapter, build_chat_destination(telegram.group), card)
    click = await telegram.press_button(telegram.ana, telegram.list_visible_messages()[0], "Yes")
    await wait_until(lambda: click in telegram.server.answers)
