"""The contract of every adapter. A test is skipped only if the platform lacks the feature."""

import asyncio
import re
from contextlib import suppress
from dataclasses import dataclass

import pytest
from pydantic import TypeAdapter

from adapters.core.errors import MisconfiguredError, RetryLaterError
from adapters.core.events import (
    ButtonPressed,
    CommandReceived,
    Conversation,
    Event,
    MessageReceived,
)
from adapters.core.protocols import Adapter
from adapters.core.replies import (
    Button,
    CitedSource,
    Destination,
    Form,
    FormInput,
    LabeledValue,
    Reply,
)
from adapters.registry import PLATFORMS
from tests.adapters.markdown.samples import extract_words, generate_sample
from tests.support.platform_harness import (
    PlatformHarness,
    RecordingHost,
    open_harness,
    run_adapter,
    send_reply,
    wait_for_text,
    wait_until,
)

APPROVE = Button(label="Approve", action="approval:approve:" + "f" * 47, style="primary")
REJECT = Button(label="Reject", action="approval:reject:1", style="danger")


@dataclass
class AdapterFixture:
    harness: PlatformHarness
    adapter: Adapter
    host: RecordingHost
    requester: str
    reviewer: str
    channel: str | None
    sent_count: int = 0

    def skip_unless_supported(self, feature):
        if feature in self.harness.unsupported_features:
            pytest.skip(f"{self.harness.platform} has no {feature.replace('_', ' ')}")

    async def send_question(self, text="When can I visit?"):
        """Send `text` in a channel, or directly if the platform has none. Return its event."""
        if self.channel:
            await self.harness.send_mention(self.requester, self.channel, text)
        else:
            await self.harness.send_direct_message(self.requester, text)
        return await self.host.wait_for_next_event()

    async def post_reply(self, reply, to=None):
        """Send `reply` and return the resulting visible messages."""
        to = to or Destination.from_event(await self.send_question())
        previous_count = len(self.harness.list_visible_messages())
        self.sent_count += 1
        handles = await send_reply(self.adapter, to, reply, f"key-{self.sent_count}")
        await wait_until(
            lambda: len(self.harness.list_visible_messages()) >= previous_count + len(handles)
        )
        return self.harness.list_visible_messages()[previous_count:]


@pytest.fixture(params=PLATFORMS)
async def harness(request, redis_url):
    async with open_harness(request.param, redis_url) as harness:
        yield harness
        assert harness.violations == []


@pytest.fixture
async def fixture(harness):
    users = harness.add_user("asker"), harness.add_user("reviewer")
    channel = None if "channels" in harness.unsupported_features else harness.add_channel("help")
    adapter = harness.create_adapter()
    async with run_adapter(adapter) as host:
        yield AdapterFixture(harness, adapter, host, *users, channel)


def join_message_texts(messages):
    return "\n".join(message.text for message in messages)


def remove_joiners(text):
    """A platform may need an invisible character to keep `@name` from notifying."""
    return re.sub("[\u200b\u2060]", "", text)


async def test_direct_message_is_decoded_and_round_trips_through_json(fixture):
    text = (
        'Is 1 < 2 && {"a": "<b>"} fine? Write to a.b@example.com, 漢字 😀\nhttps://example.com/?a&b'
    )
    chat = await fixture.harness.send_direct_message(fixture.requester, text)
    event = await fixture.host.wait_for_next_event()
    assert isinstance(event, MessageReceived)
    assert (event.text, event.addressed, event.sender.id) == (text, True, fixture.requester)
    assert (event.conversation.chat_id, event.conversation.audience) == (chat, "private")
    assert event.id.startswith(f"{fixture.adapter.platform}:")
    assert TypeAdapter(Event).validate_json(event.model_dump_json()) == event


async def test_mention_emits_one_event_without_bot_name(fixture):
    fixture.skip_unless_supported("channels")
    first, second = (
        await fixture.send_question("Where do I park?"),
        await fixture.send_question("Where do I park?"),
    )
    assert (first.text, first.addressed, first.sender.id) == (
        "Where do I park?",
        True,
        fixture.requester,
    )
    assert first.conversation.chat_id == fixture.channel
    assert not first.conversation.is_private
    assert fixture.host.events == [first, second]


async def test_redelivery_keeps_the_event_id(fixture):
    fixture.skip_unless_supported("redelivery")
    await fixture.harness.send_direct_message(fixture.requester, "first")
    await fixture.host.wait_for_next_event()
    await fixture.harness.redeliver_last_message()
    await fixture.harness.send_direct_message(fixture.requester, "second")
    assert (await fixture.host.wait_for_next_event()).text == "second"


async def test_own_messages_other_bots_edits_and_unknown_events_produce_nothing(fixture):
    fixture.skip_unless_supported("channels")
    question = await fixture.send_question()
    fixture.host.followed |= {question.conversation.key, fixture.channel}
    await fixture.post_reply(Reply(markdown="From nine."), Destination.from_event(question))
    await fixture.harness.send_ignorable_events(fixture.channel)
    await fixture.send_question("still there?")
    assert [event.text for event in fixture.host.events] == [question.text, "still there?"]


async def test_replies_go_to_their_own_conversation(fixture):
    fixture.skip_unless_supported("channels")
    in_channel = await fixture.send_question()
    direct_chat = await fixture.harness.send_direct_message(fixture.requester, "And privately?")
    direct = await fixture.host.wait_for_next_event()
    assert direct.conversation.key != in_channel.conversation.key
    await fixture.post_reply(Reply(markdown="for you"), Destination.from_event(direct))
    await fixture.post_reply(Reply(markdown="for all"), Destination.from_event(in_channel))
    visible = [(message.chat, message.text) for message in fixture.harness.list_visible_messages()]
    assert visible == [(direct_chat, "for you"), (fixture.channel, "for all")]


async def test_a_follow_up_continues_the_conversation(fixture):
    fixture.skip_unless_supported("channels")
    question = await fixture.send_question()
    fixture.host.followed.add(question.conversation.key)
    [answer] = await fixture.post_reply(
        Reply(markdown="From nine."), Destination.from_event(question)
    )
    await fixture.harness.send_follow_up(fixture.requester, answer, "And on Sundays?")
    follow_up = await fixture.host.wait_for_next_event()
    assert (follow_up.text, follow_up.to_others) == ("And on Sundays?", False)
    assert follow_up.conversation.key == question.conversation.key


async def test_command_emits_event_and_private_progress_ends_in_final_version(fixture):
    fixture.skip_unless_supported("commands")
    await fixture.harness.send_command(fixture.requester, fixture.channel, "ask why < 2?")
    event = await fixture.host.wait_for_next_event()
    assert isinstance(event, CommandReceived)
    assert (event.text, event.sender.id) == ("ask why < 2?", fixture.requester)
    to = Destination.from_event(event, privately=True)
    if not fixture.adapter.capabilities.ephemeral:
        await fixture.harness.send_direct_message(
            fixture.requester, "A bot may write only to those who wrote to it."
        )
    await fixture.adapter.set_typing_indicator(to, True)
    [handle] = await send_reply(fixture.adapter, to, Reply(markdown="step 0"))
    for step in range(1, 9):
        [part] = fixture.adapter.render_reply(Reply(markdown=f"step {step}"))
        handle = await fixture.adapter.update_message(to, handle, part, transient=step < 8)
    await wait_for_text(fixture.harness, "step 8")
    for visible in fixture.harness.list_visible_messages():
        assert visible.only_for == fixture.requester or visible.chat != fixture.channel


async def test_a_private_reply_is_never_public(fixture):
    fixture.skip_unless_supported("channels")
    direct_chat = await fixture.harness.send_direct_message(fixture.requester, "hello")
    await fixture.host.wait_for_next_event()
    to = Destination.from_event(await fixture.send_question(), privately=True)
    [visible] = await fixture.post_reply(Reply(markdown="secret"), to)
    assert visible.text == "secret"
    assert visible.only_for == fixture.requester or visible.chat == direct_chat


async def test_configured_chat_can_be_described_checked_and_posted_to(fixture):
    fixture.skip_unless_supported("channels")
    chat = Conversation.from_chat_id(fixture.channel)
    described = await fixture.adapter.describe_chat(chat.chat)
    assert (described.chat_id, described.is_private) == (fixture.channel, False)
    checks = await fixture.harness.create_adapter().check_configuration([chat.chat])
    assert checks[0].ok
    assert fixture.harness.list_visible_messages() == []
    [visible] = await fixture.post_reply(Reply(title="A card"), Destination(conversation=chat))
    assert (visible.chat, visible.text) == (fixture.channel, "A card")


async def test_post_triggers_no_mentions_or_previews(fixture):
    mention_text = "@everyone @here <!channel> <@1> <@&2> @someone [x](tg://user?id=1) <b>&amp;amp;"
    reply = Reply(
        title=mention_text,
        markdown=f"{mention_text}\n\n![chart](https://example.com/a.png) [y](javascript:alert(1))",
        facts=(LabeledValue(label=mention_text, value=mention_text),),
        sources=(
            CitedSource(number=1, title=mention_text, url="https://example.com/hours"),
            CitedSource(number=2, title="app", url="tg://user?id=1"),
        ),
        footer=mention_text,
    )
    [visible] = await fixture.post_reply(reply)
    assert remove_joiners(visible.text).count(mention_text.removesuffix("amp;")) == 6
    assert (visible.pings, visible.previews) == (False, False)
    assert set(visible.links) == {"https://example.com/a.png", "https://example.com/hours"}


async def test_edit_triggers_no_mentions_or_previews(fixture):
    to = Destination.from_event(await fixture.send_question())
    [handle] = await send_reply(fixture.adapter, to, Reply(markdown="Searching…"))
    [part] = fixture.adapter.render_reply(
        Reply(markdown="@everyone: [hours](https://example.com/hours)")
    )
    await fixture.adapter.update_message(to, handle, part, transient=False)
    await wait_for_text(fixture.harness, "hours")
    [visible] = fixture.harness.list_visible_messages()
    assert (visible.links, visible.pings, visible.previews) == (
        ("https://example.com/hours",),
        False,
        False,
    )


async def test_splits_emoji_and_chinese_text_without_loss(fixture):
    to = Destination.from_event(await fixture.send_question())
    for unit, count in (("😀", 1001), ("😀", 2001), ("漢", 1334), ("漢", 4097), ("👩‍👩‍👧", 900)):
        messages = await fixture.post_reply(Reply(markdown=unit * count), to)
        assert "".join(message.text for message in messages) == unit * count
        assert all(message.text.replace(unit, "") == "" for message in messages)


async def test_a_long_answer_is_split_between_sentences_with_its_buttons_last(fixture):
    fixture.skip_unless_supported("length_limit")
    sentences = [f"第{number}条规定探视时间从上午九点开始。" for number in range(300)]
    messages = await fixture.post_reply(Reply(markdown="".join(sentences), buttons=(APPROVE,)))
    assert len(messages) > 1
    assert all(message.text.endswith("。") for message in messages)
    assert [message.buttons for message in messages] == [()] * (len(messages) - 1) + [("Approve",)]


async def test_lays_out_three_column_table(fixture):
    table = "|Ward|Opens|Closes|\n|-|-|-|\n|East|09:00|20:00|\n|West|10:00|18:00|"
    [visible] = await fixture.post_reply(Reply(markdown=table))
    assert "|" not in visible.text
    assert re.search(r"Ward\s+Opens\s+Closes.*East\s+09:00\s+20:00\s+West", visible.text, re.S)


async def test_any_markdown_is_accepted_with_no_text_lost(fixture):
    to = Destination.from_event(await fixture.send_question())
    for seed in range(30):
        markdown = generate_sample(seed)
        messages = await fixture.post_reply(Reply(markdown=markdown), to)
        assert set(extract_words(join_message_texts(messages))) == set(extract_words(markdown)), (
            f"seed {seed}"
        )
        for message in messages:
            assert not message.pings and not message.previews, f"seed {seed}"
            assert all(
                link.startswith(("http://", "https://", "mailto:")) for link in message.links
            )


async def test_labeled_values_are_plain_text_with_invisible_characters_escaped(fixture):
    values = ["*a* _b_ [c](https://example.com) <i>", "one\n\n> two\n  # three", "a\u202eb\u200b"]
    facts = tuple(LabeledValue(label=f"fact {n}", value=value) for n, value in enumerate(values))
    [visible] = await fixture.post_reply(Reply(facts=facts))
    assert values[0] in visible.text
    assert values[1] in visible.text
    assert "a⟨U+202E⟩b⟨U+200B⟩" in visible.text
    assert visible.links == ()


async def test_delivers_oversized_labeled_value_untruncated(fixture):
    value = "\n".join(f"line {number} of a long letter" for number in range(600))
    reply = Reply(
        title="Send?", facts=(LabeledValue(label="body", value=value),), buttons=(APPROVE,)
    )
    messages = await fixture.post_reply(reply)
    attached = [data.decode() for message in messages for data in message.files.values()]
    assert attached == [value] or value in join_message_texts(messages)


async def test_button_event_has_action_and_sender(fixture):
    question = await fixture.send_question()
    reply = Reply(title="Send?", buttons=(APPROVE, REJECT))
    [card] = await fixture.post_reply(reply, Destination.from_event(question))
    user = fixture.reviewer if fixture.channel else fixture.requester
    for button in (APPROVE, REJECT, REJECT):
        await fixture.harness.press_button(user, card, button.label)
        event = await fixture.host.wait_for_next_event()
        assert isinstance(event, ButtonPressed)
        assert (event.action, event.sender.id) == (button.action, user)
        assert event.conversation.chat_id == question.conversation.chat_id


async def test_forms_and_handles_survive_restart(harness):
    user, host = harness.add_user("reviewer"), RecordingHost()
    form = Form(title="Reject", inputs=(FormInput(name="reason", label="Why?"),))
    host.forms[REJECT.action] = form
    reply = Reply(title="Send?", buttons=(REJECT.model_copy(update={"form": form}),))
    async with run_adapter(adapter := harness.create_adapter(), host):
        await harness.send_direct_message(user, "hello")
        to = Destination.from_event(await host.wait_for_next_event())
        [handle] = await send_reply(adapter, to, reply)
        card = await wait_for_text(harness, "Send?")
    async with run_adapter(adapter := harness.create_adapter(), host):
        await harness.press_button(user, card, "Reject", {"Why?": "Wrong <address> & more"})
        event = await host.wait_for_next_event()
        assert (event.action, event.sender.id) == (REJECT.action, user)
        assert event.values == {"reason": "Wrong <address> & more"}
        await adapter.update_message(
            to, handle, adapter.render_reply(Reply(title="Refused"))[0], transient=False
        )
        edited = await wait_for_text(harness, "Refused")
        assert (edited.id, edited.buttons) == (card.id, ())


async def test_a_message_can_be_deleted(fixture):
    to = Destination.from_event(await fixture.send_question())
    [handle] = await send_reply(fixture.adapter, to, Reply(markdown="Searching…"))
    await wait_for_text(fixture.harness, "Searching")
    await fixture.adapter.delete_message(to, handle)
    await wait_until(lambda: fixture.harness.list_visible_messages() == [])


async def test_shows_typing_indicator(fixture):
    event = await fixture.send_question()
    assert not fixture.harness.is_typing(event.conversation.chat_id)
    await fixture.adapter.set_typing_indicator(Destination.from_event(event), True)
    await wait_until(lambda: fixture.harness.is_typing(event.conversation.chat_id))
    await fixture.adapter.set_typing_indicator(Destination.from_event(event), False)


async def test_parses_and_downloads_attachment(fixture):
    fixture.skip_unless_supported("files")
    await fixture.harness.send_direct_message(
        fixture.requester, "Why this error?", file=("log.txt", b"out of paper")
    )
    event = await fixture.host.wait_for_next_event()
    [attachment] = event.attachments
    assert (event.text, attachment.name, attachment.size) == ("Why this error?", "log.txt", 12)
    assert await fixture.adapter.download_attachment(attachment) == b"out of paper"
    tokens = [value for name, value in fixture.harness.environment.items() if "TOKEN" in name]
    assert not any(token in event.model_dump_json() for token in tokens)


async def test_rate_limit_raises_retry_later_with_delay(fixture):
    fixture.skip_unless_supported("rate_limits")
    to = Destination.from_event(await fixture.send_question())
    fixture.harness.rate_limit_next_send(47)
    with pytest.raises(RetryLaterError) as raised:
        await send_reply(fixture.adapter, to, Reply(markdown="From nine."))
    assert raised.value.delay == pytest.approx(47, abs=1)
    assert fixture.harness.list_visible_messages() == []


async def test_retry_after_lost_response_posts_no_duplicate(fixture):
    fixture.skip_unless_supported("finding_lost_sends")
    to = Destination.from_event(await fixture.send_question())
    [part] = fixture.adapter.render_reply(Reply(markdown="From nine."))
    fixture.harness.lose_next_send_result()
    with suppress(RetryLaterError):
        await fixture.adapter.post_message(to, part, "lost", maybe_sent=False)
    handle = await fixture.adapter.post_message(to, part, "lost", maybe_sent=True)
    await fixture.adapter.post_message(to, part, "never sent", maybe_sent=True)
    [edit] = fixture.adapter.render_reply(Reply(markdown="From ten."))
    await fixture.adapter.update_message(to, handle, edit, transient=False)
    await wait_for_text(fixture.harness, "From ten.")
    assert [message.text for message in fixture.harness.list_visible_messages()] == [
        "From ten.",
        "From nine.",
    ]


async def test_reports_and_reopens_unresponsive_connection(fixture):
    fixture.skip_unless_supported("connection")
    connection_states = fixture.host.connections
    connection_states.clear()
    fixture.harness.stall_connection()
    await wait_until(lambda: False in connection_states and connection_states[-1])
    assert (await fixture.send_question("back again?")).text == "back again?"


async def test_invalid_token_error_names_setting(harness):
    if "tokens" in harness.unsupported_features:
        pytest.skip(f"{harness.platform} has no tokens")
    setting = rf"{harness.platform.upper()}_\w*TOKEN"
    with pytest.raises(MisconfiguredError, match=setting):
        await asyncio.wait_for(harness.create_adapter(wrong_token=True).run(RecordingHost()), 30)
    failed = [
        check
        for check in await harness.create_adapter(wrong_token=True).check_configuration([])
        if not check.ok
    ]
    assert re.search(setting, failed[0].detail)
