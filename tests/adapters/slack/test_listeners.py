import asyncio
import logging

import pytest

from adapters.core.errors import MisconfiguredError
from adapters.core.replies import Button, Destination, Form, FormInput
from adapters.slack import ingestion
from adapters.slack.parser import decode_text
from tests.adapters.slack.adapter_fixture import open_adapter_fixture
from tests.adapters.slack.slack_harness import create_slack_adapter
from tests.fakes.slack.server import FakeSlack
from tests.support.platform_harness import RecordingHost, run_adapter, wait_until

APPROVE = Button(label="Approve", action="approval:approve:1")


@pytest.fixture
async def fixture():
    async with open_adapter_fixture() as fixture:
        yield fixture


@pytest.fixture
def short_defer_delay(monkeypatch):
    monkeypatch.setattr(ingestion, "_DEFER_AFTER_SECONDS", 0.05)


async def wait_until_acknowledged(slack):
    await slack.wait_until(lambda: all(envelope.acknowledged_at for envelope in slack.envelopes))


@pytest.mark.parametrize(
    ("encoded", "expected"),
    [
        ("<@UBOT>: hi <@U2|kim> and <@U3>", "hi @kim and @U3"),
        ("can <@UBOT> help in <#C1|help>? <!here>", "can help in #help? @here"),
        ("to=<mailto:a@example.com|a@example.com>", "to=a@example.com"),
        ("<http://example.com|example.com> <tel:5551234|555-1234>", "example.com 555-1234"),
        ("<https://example.com/?a&amp;b|this>", "this (https://example.com/?a&b)"),
        ("&amp;lt; &lt;@UBOT&gt; &copy;", "&lt; <@UBOT> &copy;"),
    ],
)
def test_decodes_slack_escapes(encoded, expected):
    assert decode_text(encoded, "UBOT") == expected


async def test_parses_forwarded_message_with_files(fixture):
    file = fixture.slack.workspace.add_file("log.txt", b"E42")
    shared = {"is_share": True, "text": "Why E42 &amp; E43?", "files": [file]}
    preview = {"from_url": "https://example.com", "text": "A page's own description"}
    event = await fixture.send_question(attachments=[shared, preview])
    assert (event.text, event.forwarded) == ("When?\nWhy E42 & E43?", True)
    assert await fixture.adapter.download_attachment(event.attachments[0]) == b"E42"


async def test_deduplicates_message_and_app_mention_events(fixture):
    await fixture.send_question()
    await wait_until_acknowledged(fixture.slack)
    assert len(fixture.slack.envelopes) == 2
    first, *duplicates = fixture.host.deliveries
    assert duplicates in ([], [first])


async def test_ingests_unaddressed_messages_only_in_followed_conversations(fixture):
    slack, question = fixture.slack, await fixture.send_question()
    await slack.send_message(
        fixture.member, fixture.channel, "not followed yet", thread=question.message
    )
    await wait_until_acknowledged(slack)
    fixture.host.followed.add(question.conversation.key)
    await slack.send_message(fixture.member, fixture.channel, "elsewhere")
    await slack.send_message(fixture.member, fixture.channel, "and then?", thread=question.message)
    await slack.send_message(fixture.member, fixture.channel, "<@U2> look", thread=question.message)
    await wait_until_acknowledged(slack)
    received = [(event.text, event.addressed, event.to_others) for event in fixture.host.events[1:]]
    assert received == [("and then?", False, False), ("@U2 look", False, True)]


async def test_does_not_acknowledge_event_when_enqueue_fails(fixture, caplog):
    fixture.host.failures = 1
    await fixture.slack.send_direct_message(fixture.member, "my secret")
    [envelope] = fixture.slack.envelopes
    await envelope.acknowledged.wait()
    assert (envelope.attempts, [event.text for event in fixture.host.events]) == (2, ["my secret"])
    assert "my secret" not in caplog.text


async def test_debug_logs_omit_user_text(fixture, caplog):
    caplog.set_level(logging.DEBUG)
    await fixture.slack.send_mention(fixture.member, fixture.channel, "my secret")
    await wait_until_acknowledged(fixture.slack)
    assert "my secret" not in caplog.text


async def test_acknowledges_unknown_and_malformed_envelopes(fixture):
    await fixture.slack.deliver_envelope("interactive", {"type": "shortcut", "callback_id": "x"})
    await fixture.slack.deliver_envelope(
        "interactive", {"type": "block_actions", "actions": [{"action_id": "x"}]}
    )
    await fixture.slack.deliver_envelope("events_api", {"type": "app_rate_limited"})
    await fixture.slack.send_event({"type": "app_mention", "user": fixture.member})
    await wait_until_acknowledged(fixture.slack)
    assert fixture.host.events == []


async def test_slow_lookups_defer_events_in_order_without_delaying_acknowledgement(
    fixture, short_defer_delay
):
    slack = fixture.slack
    slack.delays["users.info"] = 1
    await slack.send_direct_message(fixture.member, "first")
    await slack.send_direct_message(fixture.member, "second")
    await wait_until_acknowledged(slack)
    assert fixture.host.events == []
    fixture.host.failures = 1
    events = [await fixture.host.wait_for_next_event(), await fixture.host.wait_for_next_event()]
    assert [(event.text, event.sender.member) for event in events] == [
        ("first", True),
        ("second", True),
    ]
    await wait_until(lambda: "second" not in str(fixture.host.state))


async def test_deferred_event_survives_restart(short_defer_delay):
    async with FakeSlack() as slack:
        member, host = slack.add_user("member"), RecordingHost()
        slack.delays["users.info"] = 60
        async with run_adapter(create_slack_adapter(slack), host):
            await slack.send_direct_message(member, "When?")
            await wait_until_acknowledged(slack)
        slack.delays.clear()
        async with run_adapter(create_slack_adapter(slack), host):
            assert (await host.wait_for_next_event()).sender.member


async def test_only_full_workspace_users_are_members(fixture):
    slack = fixture.slack
    guest, external_user = (
        slack.add_user("guest", guest=True),
        slack.add_user("x", external=True),
    )
    for user in (fixture.member, guest, external_user, "U0UNKNOWN"):
        await slack.send_direct_message(user, "hello")
        event = await fixture.host.wait_for_next_event()
        assert (event.sender.member, event.conversation.is_private) == (
            user == fixture.member,
            True,
        )
    await slack.make_guest(fixture.member)
    event = await fixture.send_question()
    assert (event.sender.member, event.conversation.audience) == (False, "mixed")


@pytest.mark.parametrize("kind", ["channel", "group", "mpim"])
async def test_channel_audience_tracks_membership_events(fixture, kind):
    slack = fixture.slack
    guest = slack.add_user("guest", guest=True)
    channel = slack.add_channel("room", [fixture.member, guest], kind=kind)

    async def get_audience():
        return (await fixture.send_question(channel=channel)).conversation.audience

    assert await get_audience() == "mixed"
    await slack.leave_channel(guest, channel)
    assert await get_audience() == "members"
    await slack.join_channel(slack.add_user("colleague"), channel)
    assert await get_audience() == "members"
    await slack.join_channel(slack.add_user("another guest", guest=True), channel)
    assert await get_audience() == "mixed"


async def test_shared_channel_is_mixed_without_external_members(fixture):
    assert (await fixture.adapter.describe_chat(fixture.channel)).audience == "members"
    await fixture.slack.share_channel(fixture.channel)
    await wait_until_acknowledged(fixture.slack)
    assert (await fixture.adapter.describe_chat(fixture.channel)).audience == "mixed"


async def test_shared_channel_flag_on_message_overrides_cache(fixture):
    await fixture.send_question()
    fixture.slack.workspace.channels[fixture.channel].shared = True
    assert (await fixture.send_question()).conversation.audience == "mixed"


async def test_detects_guest_who_joined_before_bot(fixture):
    slack = fixture.slack
    channel = slack.add_channel("later", [fixture.member], bot=False)
    assert (await fixture.send_command(channel)).conversation.audience == "members"
    slack.workspace.channels[channel].members.add(slack.add_user("guest", guest=True))
    await slack.join_channel(slack.bot, channel)
    assert (await fixture.send_question(channel=channel)).conversation.audience == "mixed"


async def test_detects_guest_who_joined_while_disconnected(fixture):
    slack = fixture.slack
    await fixture.send_question()
    slack.workspace.channels[fixture.channel].members.add(slack.add_user("guest", guest=True))
    slack.drop_sockets()
    await wait_until(lambda: fixture.host.connections == [True, False, True])
    assert (await fixture.send_question()).conversation.audience == "mixed"


@pytest.mark.parametrize("method", ["conversations.info", "conversations.members"])
async def test_failed_lookup_yields_mixed_audience_and_is_not_cached(fixture, method):
    fixture.slack.fail_next(method, "access_denied")
    assert (await fixture.send_command()).conversation.audience == "mixed"
    event = await fixture.send_command()
    assert (event.sender.member, event.conversation.audience) == (True, "members")


async def test_failed_user_lookup_yields_non_member(fixture):
    fixture.slack.scopes.remove("users:read")
    event = await fixture.send_question()
    assert (event.sender.member, event.conversation.audience) == (False, "mixed")


async def test_caches_large_channel_after_first_lookup(fixture):
    slack = fixture.slack
    slack.workspace.page_size = 1000
    users = [slack.add_user(f"person {number}") for number in range(2500)]
    slack.fail_next("users.list", 503)
    slack.calls.clear()
    assert (await fixture.send_question()).conversation.audience == "members"
    assert len(slack.calls) == 9
    slack.calls.clear()
    assert (await fixture.send_question(users[-1])).sender.member
    await slack.make_guest(users[-1])
    assert (await fixture.send_question()).conversation.audience == "mixed"
    assert slack.calls == []


async def test_refreshes_groups_on_click(fixture):
    slack = fixture.slack
    group = slack.add_group([fixture.member])
    fixture.host.groups = frozenset({f"slack:{group}", "slack:S0GONE", "slack:U1", "discord:5"})
    card = await fixture.post_card(APPROVE)
    for members in ({fixture.member}, set(), {fixture.member}):
        slack.workspace.groups[group] = members
        await slack.click_button(fixture.member, card, "Approve")
        assert (await fixture.host.wait_for_next_event()).sender.groups == (
            f"slack:{group}",
        ) * len(members)


async def test_click_burst_reserves_group_rate_limit_for_reviewers(fixture):
    slack, reviewer = fixture.slack, fixture.slack.add_user("reviewer")
    group = slack.add_group([reviewer])
    fixture.host.groups = frozenset({f"slack:{group}"})
    card = await fixture.post_card(APPROVE)
    slack.rate_limits = True
    for user in [fixture.member] * 25 + [reviewer]:
        await slack.click_button(user, card, "Approve")
        assert bool((await fixture.host.wait_for_next_event()).sender.groups) is (user == reviewer)
    await slack.set_group(group, [fixture.member])
    assert (await fixture.send_question()).sender.groups == (f"slack:{group}",)


async def test_opens_modal_without_lookups_and_reports_expired_trigger(fixture):
    slack, reviewer = fixture.slack, fixture.slack.add_user("reviewer")
    inputs = (
        FormInput(name="to", label="To", initial="a@example.com", multiline=False),
        FormInput(name="note", label="Note", required=False),
    )
    fixture.host.forms[APPROVE.action] = Form(title="Edit", inputs=inputs)
    card = await fixture.post_card(APPROVE)
    slack.fail_next("views.open", "expired_trigger_id")
    slack.calls.clear()
    await slack.click_button(reviewer, card, "Approve")
    assert (await slack.wait_for_message("press the button again")).only_for == reviewer
    await slack.click_button(reviewer, card, "Approve")
    await slack.wait_until(lambda: slack.workspace.views)
    assert slack.get_calls("users.info") == []
    await slack.submit_modal(reviewer, {})
    event = await fixture.host.wait_for_next_event()
    assert (event.values, event.message) == ({"to": "a@example.com", "note": ""}, card.ts)


async def test_reconnects_on_disconnect_frame(fixture):
    await fixture.slack.request_reconnect()
    await wait_until(lambda: fixture.host.connections == [True, True])
    assert (await fixture.send_question()).text == "When?"
    assert fixture.slack.connections == 2


async def test_retries_startup_outage_and_raises_on_revoked_token():
    async with FakeSlack() as slack:
        slack.fail_next("auth.test", "drop")
        slack.fail_next("apps.connections.open", 503)
        run = asyncio.create_task(create_slack_adapter(slack, ping_seconds=1).run(RecordingHost()))
        await slack.wait_for_connection()
        slack.app_token = "xapp-another"
        slack.drop_sockets()
        with pytest.raises(MisconfiguredError, match="SLACK_APP_TOKEN"):
            await run


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"bot_token": None}, "SLACK_BOT_TOKEN is not set.*OAuth & Permissions"),
        ({"app_token": None}, "SLACK_APP_TOKEN is not set.*connections:write"),
        ({"bot_token": "xapp-stand-in"}, "SLACK_BOT_TOKEN was refused.*xoxb"),
        ({"app_token": "xoxb-stand-in"}, "SLACK_APP_TOKEN was refused.*xapp"),
        ({"bot_token": "xoxb-…"}, "SLACK_BOT_TOKEN holds characters"),
    ],
)
async def test_invalid_token_error_names_setting_and_fix(settings, message):
    async with FakeSlack() as slack:
        with pytest.raises(MisconfiguredError, match=message) as raised:
            await create_slack_adapter(slack, **settings).run(RecordingHost())
        assert "stand-in" not in str(raised.value)


async def test_invalid_api_url_error_names_setting():
    async with FakeSlack() as slack:
        with pytest.raises(MisconfiguredError, match="SLACK_API_URL"):
            await create_slack_adapter(slack, api_url=slack.url).run(RecordingHost())


async def test_checks_scopes_and_each_listed_id():
    async with FakeSlack() as slack:
        member, guest = slack.add_user("member"), slack.add_user("guest", guest=True)
        expected = {
            slack.add_channel("help"): (True, "#help, read by full members only"),
            slack.add_channel("open", [member, guest]): (True, "guests"),
            slack.add_channel("other", bot=False): (False, "/invite @deskcrew"),
            slack.add_channel("hidden", kind="group", bot=False): (False, "private channel"),
            slack.add_group([member]): (True, "a group of 1"),
            member: (True, "@member"),
            "T0ELSE": (False, slack.team),
        }
        slack.scopes.remove("files:write")
        bot, app, scopes, *id_checks = await create_slack_adapter(slack).check_configuration(
            list(expected)
        )
        assert (bot.ok, app.ok, scopes.ok) == (True, True, False)
        assert "files:write" in scopes.detail
        for check, (ok, detail) in zip(id_checks, expected.values(), strict=True):
            assert check.ok is ok
            assert detail in check.detail
        assert (slack.violations, slack.connections) == ([], 0)


@pytest.mark.parametrize("answer", ["From nine.", "See https://example.com"])
async def test_first_follow_up_to_command_reply_is_addressed(fixture, answer):
    slack, command = fixture.slack, await fixture.send_command()
    to = Destination.from_event(command)
    await fixture.update_reply(to, await fixture.post_reply(to, "Searching…"), answer)
    thread = slack.list_bot_messages()[-1].ts
    await slack.send_message(slack.add_user("other"), fixture.channel, "Really?", thread=thread)
    await slack.send_message(fixture.member, fixture.channel, "And on Sundays?", thread=thread)
    await slack.send_message(fixture.member, fixture.channel, "Left to the desk", thread=thread)
    await wait_until_acknowledged(slack)
    (_, follow_up) = fixture.host.events
    assert (follow_up.text, follow_up.addressed) == ("And on Sundays?", True)
    assert follow_up.under_command == command.id
