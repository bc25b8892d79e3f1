import time
from types import SimpleNamespace

import pytest

from adapters.core.errors import MisconfiguredError, RetryLaterError, UndeliverableError
from adapters.core.events import MAX_ATTACHMENT_BYTES, Attachment, Conversation, PlatformUser
from adapters.core.replies import Button, Destination, LabeledValue, Reply
from adapters.slack import private_sender
from tests.adapters.slack.adapter_fixture import open_adapter_fixture
from tests.fakes.slack import validation
from tests.fakes.slack.server import FakeSlack

LONG_FACTS = (LabeledValue(label="body", value="A long letter. " * 400),)


@pytest.fixture
async def fixture():
    async with open_adapter_fixture() as fixture:
        yield fixture


@pytest.fixture
def advance_clock(fixture, monkeypatch):
    """Advance the clock for the adapter's private messages and the fake's response URLs."""
    clock = SimpleNamespace(ahead=0, time=lambda: time.time() + clock.ahead)
    monkeypatch.setattr(private_sender, "time", clock)

    def advance_seconds(seconds):
        clock.ahead += seconds
        for url in fixture.slack.workspace.response_urls.values():
            url.issued -= seconds

    return advance_seconds


async def test_threads_replies_in_direct_messages(fixture):
    question = await fixture.slack.send_direct_message(fixture.member, "When?")
    await fixture.post_reply(
        Destination.from_event(await fixture.host.wait_for_next_event()), "From nine."
    )
    assert [message.thread for message in fixture.slack.list_bot_messages()] == [question.ts]


async def test_renders_style_separately_from_text(fixture):
    [part] = fixture.adapter.render_reply(Reply(markdown="**a** <@U1>\n\n> b\n\n```\nc\n```"))
    assert part.text == "a &lt;@U1&gt;\n\nb\n\nc"
    first, quote, _, code = part.blocks[0]["elements"]
    assert first["elements"][0] == {"type": "text", "text": "a", "style": {"bold": True}}
    assert (quote["type"], code["type"]) == ("rich_text_quote", "rich_text_preformatted")


async def test_every_part_fits_chat_update_limit(fixture):
    to = Destination.from_event(await fixture.send_question())
    handle = await fixture.post_reply(to, "Searching…")
    for part in fixture.adapter.render_reply(Reply(markdown="漢<&" * 1000)):
        assert await fixture.adapter.update_message(to, handle, part, transient=False) == handle
    assert "".join(fixture.slack.list_bot_messages()[0].versions[1:]) == "漢<&" * 1000


async def test_edits_in_place_when_links_are_unchanged(fixture):
    to = Destination(conversation=Conversation.from_chat_id(f"slack:{fixture.channel}"))
    handle = await fixture.post_reply(to, "Open: https://example.com")
    assert await fixture.update_reply(to, handle, "Closed: https://example.com") == handle
    assert not fixture.slack.list_bot_messages()[0].previews


@pytest.mark.parametrize("failing_method", ["chat.postMessage", "chat.delete"])
async def test_reposts_once_when_edit_adds_link(fixture, failing_method):
    to = Destination.from_event(await fixture.send_question())
    handle = await fixture.post_reply(to, "Searching…")
    fixture.slack.fail_next(failing_method, "lose")
    with pytest.raises(RetryLaterError):
        await fixture.update_reply(to, handle, "See https://example.com")
    await fixture.update_reply(to, handle, "See https://example.com")
    assert [message.text for message in fixture.slack.list_bot_messages()] == [
        "See https://example.com"
    ]


async def test_reposts_when_edited_message_was_deleted(fixture):
    to = Destination.from_event(await fixture.send_question())
    handle = await fixture.post_reply(to, "Searching…")
    fixture.slack.list_bot_messages()[0].deleted = True
    await fixture.update_reply(to, handle, "From nine.")
    assert [message.text for message in fixture.slack.list_bot_messages()] == ["From nine."]


async def test_paginates_history_to_find_unconfirmed_post(fixture):
    slack, to = (
        fixture.slack,
        Destination(conversation=Conversation.from_chat_id(f"slack:{fixture.channel}")),
    )
    [part] = fixture.adapter.render_reply(Reply(title="Send?"))
    slack.fail_next("chat.postMessage", "lose")
    with pytest.raises(RetryLaterError):
        await fixture.adapter.post_message(to, part, "card", maybe_sent=False)
    for _ in range(250):
        slack.workspace.add_message(fixture.channel, fixture.member, {"text": "chatter"})
    await fixture.adapter.post_message(to, part, "card", maybe_sent=True)
    assert len(slack.get_calls("chat.postMessage")) == 1


@pytest.mark.parametrize(
    ("fault", "error"),
    [
        (500, RetryLaterError),
        ("drop", RetryLaterError),
        ("internal_error", RetryLaterError),
        ("org_login_required", RetryLaterError),
        ("ekm_access_denied", UndeliverableError),
        ("token_revoked", MisconfiguredError),
        ("missing_scope", MisconfiguredError),
    ],
)
async def test_translates_api_errors_without_retrying(fixture, fault, error):
    to = Destination.from_event(await fixture.send_question())
    fixture.slack.fail_next("chat.postMessage", fault)
    with pytest.raises(error):
        await fixture.post_reply(to, "From nine.")
    assert len(fixture.slack.get_calls("chat.postMessage")) == 1


async def test_ignores_typing_indicator_failure(fixture):
    to = Destination.from_event(await fixture.send_question())
    question = fixture.slack.workspace.messages[to.in_reply_to]
    fixture.slack.fail_next("reactions.add", 500)
    for is_typing, reactions in ((True, set()), (True, {"eyes"}), (False, set()), (False, set())):
        await fixture.adapter.set_typing_indicator(to, is_typing)
        assert question.reactions == reactions


async def test_skips_reactions_while_rate_limited(fixture):
    to = Destination.from_event(await fixture.send_question())
    fixture.slack.fail_next("reactions.remove", 429, retry_after=60)
    for is_typing in (False, True, False):
        await fixture.adapter.set_typing_indicator(to, is_typing)
    calls = [call.method for call in fixture.slack.calls if call.method.startswith("reactions")]
    assert calls == ["reactions.remove"]


@pytest.mark.parametrize(
    ("faults", "expected_search_count"), [([429, 429], 0), ([429, "lose"], 1), ([503, 429], 1)]
)
async def test_searches_only_for_posts_with_unknown_result(fixture, faults, expected_search_count):
    to = Destination.from_event(await fixture.send_question())
    [part] = fixture.adapter.render_reply(Reply(markdown="From nine."))
    for attempt, fault in enumerate(faults):
        fixture.slack.fail_next("chat.postMessage", fault)
        with pytest.raises(RetryLaterError):
            await fixture.adapter.post_message(to, part, "key", maybe_sent=attempt > 0)
    await fixture.adapter.post_message(to, part, "key", maybe_sent=True)
    assert len(fixture.slack.get_calls("conversations.replies")) == expected_search_count
    assert len(fixture.slack.list_bot_messages()) == 1


async def test_replies_privately_to_command_in_direct_chat_between_users(fixture):
    members = [fixture.member, fixture.slack.add_user("guest", guest=True)]
    event = await fixture.send_command(
        fixture.slack.add_channel("", members, id="D0TWO", kind="im", bot=False)
    )
    assert event.conversation.audience == "members"
    await fixture.post_reply(Destination.from_event(event), "From nine.")
    assert [message.only_for for message in fixture.slack.list_bot_messages()] == [fixture.member]


@pytest.mark.parametrize("kind", ["channel", "group"])
async def test_replies_to_command_in_channel_without_bot(fixture, kind):
    channel = fixture.slack.add_channel("elsewhere", kind=kind, bot=False)
    to = Destination.from_event(await fixture.send_command(channel))
    await fixture.adapter.set_typing_indicator(to, True)
    await fixture.post_reply(to, "From nine.")
    await fixture.adapter.set_typing_indicator(to, False)
    [message] = fixture.slack.list_bot_messages()
    assert (message.channel, message.only_for) == (channel, fixture.member)
    assert message.versions == ["Working on it…", "From nine."]


@pytest.mark.parametrize("rule", ["non_threadable_channel", "read_only_channel", "thread_locked"])
async def test_replies_privately_when_posting_is_restricted(fixture, rule):
    to = Destination.from_event(await fixture.send_question())
    fixture.slack.fail_next("chat.postMessage", f"restricted_action_{rule}")
    await fixture.post_reply(to, "From nine.")
    [message] = fixture.slack.list_bot_messages()
    assert (message.text, message.only_for) == ("From nine.", fixture.member)


async def test_deletes_command_placeholder_after_public_reply(fixture):
    to = Destination.from_event(await fixture.send_command())
    await fixture.adapter.set_typing_indicator(to, True)
    await fixture.post_reply(to, "From nine.")
    await fixture.adapter.set_typing_indicator(to, False)
    assert [(message.text, message.only_for) for message in fixture.slack.list_bot_messages()] == [
        ("From nine.", None)
    ]


async def test_parts_beyond_response_url_limit_stay_private(fixture):
    channel = fixture.slack.add_channel("elsewhere", bot=False)
    await fixture.post_reply(
        Destination.from_event(await fixture.send_command(channel)), "x" * 28_000
    )
    messages = fixture.slack.list_bot_messages()
    assert "".join(message.text for message in messages) == "x" * 28_000
    assert all(message.only_for or message.channel.startswith("D") for message in messages)


async def test_short_private_progress_updates_one_message(fixture, advance_clock):
    to = Destination.from_event(await fixture.send_command(), privately=True)
    await fixture.adapter.set_typing_indicator(to, True)
    handle = await fixture.post_reply(to, "0")
    for step in range(1, 6):
        advance_clock(3)
        handle = await fixture.update_reply(to, handle, str(step), transient=True)
    await fixture.update_reply(to, handle, "done")
    [message] = fixture.slack.list_bot_messages()
    assert (message.only_for, message.versions[-1]) == (fixture.member, "done")
    assert len(message.versions) == 5


async def test_long_private_progress_moves_to_direct_message(fixture, advance_clock):
    to = Destination.from_event(await fixture.send_command(), privately=True)
    handle = await fixture.post_reply(to, "0")
    for step in range(1, 9):
        advance_clock(600)
        handle = await fixture.update_reply(to, handle, str(step), transient=True)
    await fixture.update_reply(to, handle, "done")
    notice, direct_message = fixture.slack.list_bot_messages()
    assert "direct messages" in notice.text
    assert (direct_message.channel[0], direct_message.versions) == ("D", [*"12345678", "done"])


async def test_delivers_result_after_response_url_expires(fixture, advance_clock):
    to = Destination.from_event(await fixture.send_command(), privately=True)
    handle = await fixture.post_reply(to, "0")
    advance_clock(31 * 60)
    fixture.slack.fail_next("chat.postMessage", "lose")
    with pytest.raises(RetryLaterError):
        await fixture.update_reply(to, handle, "progress", transient=True)
    await fixture.update_reply(to, handle, "done")
    last = fixture.slack.list_bot_messages()[-1]
    assert (last.channel[0], last.text) == ("D", "done")


async def test_private_reply_to_click_does_not_modify_card(fixture):
    card = await fixture.post_card(Button(label="Show sources", action="sources:show:1"))
    await fixture.slack.click_button(fixture.member, card, "Show sources")
    await fixture.post_reply(
        Destination.from_event(await fixture.host.wait_for_next_event(), privately=True), "Text"
    )
    message = fixture.slack.list_bot_messages()[-1]
    assert (card.versions, message.only_for, message.thread) == (
        ["Send?"],
        fixture.member,
        card.thread,
    )


async def test_private_reply_goes_to_only_for_instead_of_command_sender(fixture):
    other = fixture.slack.add_user("other")
    to = Destination.from_event(await fixture.send_command())
    await fixture.post_reply(
        to.model_copy(update={"only_for": PlatformUser(id=f"slack:{other}")}), "secret"
    )
    assert [message.only_for for message in fixture.slack.list_bot_messages()] == [other]


async def test_sends_private_file_by_direct_message(fixture):
    await fixture.post_reply(
        Destination.from_event(await fixture.send_question(), privately=True), facts=LONG_FACTS
    )
    direct_message, notice = fixture.slack.list_bot_messages()
    assert (direct_message.channel[0], list(direct_message.files)) == ("D", ["1-body.txt"])
    assert notice.only_for == fixture.member


async def test_uploads_file_once_across_retries_and_edits(fixture):
    to = Destination.from_event(await fixture.send_question())
    [part] = fixture.adapter.render_reply(Reply(facts=LONG_FACTS))
    fixture.slack.fail_next("files.completeUploadExternal", "lose")
    with pytest.raises(RetryLaterError):
        await fixture.adapter.post_message(to, part, "card", maybe_sent=False)
    handle = await fixture.adapter.post_message(to, part, "card", maybe_sent=True)
    await fixture.update_reply(to, handle, title="Approved", facts=LONG_FACTS)
    assert len(fixture.slack.get_calls("upload")) == 1
    assert fixture.slack.list_bot_messages()[0].files == {
        "1-body.txt": LONG_FACTS[0].value.encode()
    }


async def send_attachment(fixture, file):
    return (await fixture.send_question(files=[file])).attachments[0]


async def test_rejects_sign_in_page_as_download(fixture):
    page = fixture.slack.workspace.add_file("page.html", b"<html>mine</html>", mimetype="text/html")
    attachment = await send_attachment(fixture, page)
    assert await fixture.adapter.download_attachment(attachment) == b"<html>mine</html>"
    fixture.slack.scopes.remove("files:read")
    with pytest.raises(UndeliverableError, match="files:read"):
        await fixture.adapter.download_attachment(attachment)


async def test_resolves_external_file_before_download(fixture):
    file = fixture.slack.workspace.add_file("a.txt", b"text")
    attachment = await send_attachment(
        fixture, {"id": file["id"], "file_access": "check_file_info"}
    )
    assert await fixture.adapter.download_attachment(attachment) == b"text"


@pytest.mark.parametrize("declared_size", [1, MAX_ATTACHMENT_BYTES + 1])
async def test_rejects_file_over_size_limit(fixture, declared_size):
    file = fixture.slack.workspace.add_file(
        "a", bytes(MAX_ATTACHMENT_BYTES + 1), size=declared_size
    )
    with pytest.raises(UndeliverableError, match="larger"):
        await fixture.adapter.download_attachment(await send_attachment(fixture, file))


async def test_does_not_send_token_to_other_origins(fixture):
    async with FakeSlack() as other:
        file = other.workspace.add_file("a.txt", b"text")
        with pytest.raises(UndeliverableError, match="not stored in Slack"):
            await fixture.adapter.download_attachment(
                Attachment(name="a.txt", handle=file["url_private"])
            )
        assert other.calls == []


@pytest.mark.parametrize(
    "message",
    [
        {"text": "漢" * 1334},
        {"blocks": [{"type": "section", "text": {"text": "x" * 3001}}]},
        {"blocks": [{"type": "rich_text", "elements": []}]},
    ],
)
def test_fake_rejects_invalid_messages(message):
    with pytest.raises(validation.ApiError):
        validation.check_message(message, update=True)


def test_fake_validates_arguments_against_method_reference():
    if not validation.SPEC_DIRECTORY.is_dir():
        pytest.skip("Slack's method reference is not beside the checkout")
    for method in validation.METHODS:
        with pytest.raises(validation.ApiError):
            validation.check_against_spec(method, {"invented": 1}, False)


async def test_replies_privately_after_guest_joins(fixture):
    slack, to = fixture.slack, Destination.from_event(await fixture.send_question())
    progress = await fixture.post_reply(to, "Searching")
    await slack.join_channel(slack.add_user("visitor", guest=True), fixture.channel)
    await slack.wait_until(lambda: all(envelope.acknowledged_at for envelope in slack.envelopes))
    await fixture.update_reply(to, progress, "The code is 4711")
    await fixture.post_reply(to, "Sent 4712")
    assert [message.only_for for message in slack.list_bot_messages()] == [fixture.member] * 2
