"""One deployment on all three platforms."""

import asyncio
import itertools
from contextlib import asynccontextmanager

import pytest
import pytest_asyncio
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.end_to_end.environment import open_environment
from tests.fakes.anthropic.server import build_text_reply
from tests.support.platform_harness import wait_for_text, wait_until

pytestmark = pytest.mark.asyncio(loop_scope="module")

PLATFORMS = ("slack", "discord", "telegram")
HOURS = "When are the visiting hours?"
on_each_platform = pytest.mark.parametrize("platform", PLATFORMS)


@asynccontextmanager
async def run_payment_service():
    """A service that pays once for each idempotency key, and fails after paying `flaky` ones."""
    paid = {}

    async def handle_payment(request):
        key, order = request.headers["Idempotency-Key"], (await request.json())["order"]
        first = key not in paid
        paid[key] = order
        return web.Response(text=f"paid {order}", status=503 if first and "flaky" in order else 200)

    app = web.Application()
    app.router.add_post("/pay", handle_payment)
    async with TestServer(app, host="127.0.0.1") as server:
        yield str(server.make_url("/pay")), paid


def build_payment_tools(url, fixtures):
    """For each platform, tools whose cards go to its reviewers' channel."""
    rules = {"pay": "", "hurried": "expire_minutes = 0.02", "unreviewed": "reviewers = []"}
    return "\n".join(
        f"[approvals.tools.{name}_{platform}]\nchannel = '{fixture.review_chat}'\n{rule}\n"
        f"[tools.http.{name}_{platform}]\ndescription = 'Pays an order'\nurl = '{url}'\n"
        "method = 'POST'\nidempotent = true\narguments.order = {}"
        for platform, fixture in fixtures.items()
        for name, rule in rules.items()
    )


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def system(tmp_path_factory):
    directory = tmp_path_factory.mktemp("office")
    async with (
        run_payment_service() as (url, paid),
        open_environment(
            directory, PLATFORMS, extra=lambda fixtures: build_payment_tools(url, fixtures)
        ) as system,
    ):
        system.paid = paid
        yield system


async def request_action(system, origin, reviewed_on, tool, order):
    origin_fixture, review_fixture = system.platforms[origin], system.platforms[reviewed_on]
    action = origin_fixture.harness.send_mention(
        origin_fixture.requester, origin_fixture.help_chat, f"do {tool}_{reviewed_on} order={order}"
    )
    return await review_fixture.wait_for_next_message(
        action, order, button="Approve", chat=review_fixture.review_chat
    )


@on_each_platform
async def test_redelivered_question_gets_one_reply(system, platform):
    fixture = system.platforms[platform]
    harness, before = fixture.harness, len(fixture.harness.list_visible_messages())
    answer = await fixture.wait_for_next_message(
        harness.send_mention(fixture.requester, fixture.help_chat, HOURS), "10:00"
    )
    await harness.redeliver_last_message()
    await harness.send_ignorable_events(fixture.help_chat)
    await fixture.wait_for_next_message(
        harness.send_follow_up(fixture.requester, answer, "What does a weekly parking pass cost?"),
        "$40",
    )
    assert len(harness.list_visible_messages()) == before + 2
    await fixture.wait_for_next_message(
        harness.press_button(fixture.requester, answer, "Show sources"), "quiet hour"
    )


@on_each_platform
async def test_a_direct_message_is_answered_there_and_only_for_members(system, platform):
    fixture = system.platforms[platform]
    reply = await fixture.wait_for_next_message(
        fixture.harness.send_direct_message(fixture.requester, HOURS)
    )
    assert reply.chat != fixture.help_chat
    assert ("10:00" in reply.text) == (platform == "slack")
    assert (fixture.requester in reply.text) == (platform != "slack")


async def test_a_slack_guest_and_a_shared_channel_get_no_document_text(system):
    fixture = system.platforms["slack"]
    slack, member = fixture.harness.slack, fixture.requester.removeprefix("slack:")
    guest = slack.add_user("guest", guest=True)
    for action in (
        slack.send_direct_message(guest, HOURS),
        slack.send_mention(member, slack.add_channel("partners", shared=True), HOURS),
        slack.send_mention(member, slack.add_channel("mixed", [member, guest]), HOURS),
    ):
        assert "give an admin" in (await fixture.wait_for_next_message(action)).text


async def test_attachment_is_parsed_and_unreadable_one_is_reported(system):
    fixture = system.platforms["slack"]
    note = ("note.txt", b"The locker combination is 31-7-22.")
    question = fixture.harness.send_direct_message(
        fixture.admin, "What is the locker combination?", file=note
    )
    assert "note.txt" in (await fixture.wait_for_next_message(question, "31-7-22")).text
    broken = fixture.harness.send_direct_message(
        fixture.admin, "Why this error?", file=("scan.pdf", b"%PDF-1.7")
    )
    assert "couldn't read" in (await fixture.wait_for_next_message(broken, "scan.pdf")).text


@on_each_platform
async def test_false_action_claim_is_not_sent(system, platform):
    fixture = system.platforms[platform]
    system.model.enqueue_replies(
        *[build_text_reply("I have created the ticket. @everyone <!channel>")] * 2
    )
    reply = await fixture.wait_for_next_message(
        fixture.harness.send_mention(fixture.admin, fixture.help_chat, HOURS), "10:00"
    )
    assert "created the ticket" not in reply.text
    assert not reply.pings


@on_each_platform
async def test_reindex_by_command_shows_that_it_started_and_what_it_did(system, platform):
    fixture = system.platforms[platform]
    (system.documents_directory / f"{platform}.md").write_text(
        f"# Notes\n\nSome notes on {platform}."
    )
    indexer = system.deployment.find_child_process("indexing")
    indexer.suspend()
    try:
        await fixture.wait_for_next_message(
            fixture.harness.send_command(fixture.admin, fixture.help_chat, "reindex"), "Reindexing"
        )
    finally:
        indexer.resume()
    await wait_for_text(fixture.harness, "1 added, 0 changed, 0 removed, 0 failed")


@on_each_platform
async def test_nothing_runs_after_expiry_or_without_reviewers(system, platform):
    fixture = system.platforms[platform]
    late = await request_action(system, platform, platform, "hurried", f"late-{platform}")
    await wait_for_text(fixture.harness, "Expired", fixture.review_chat)
    assert [
        s.buttons
        for s in fixture.harness.list_visible_messages(fixture.review_chat)
        if s.id == late.id
    ] == [()]
    card = await request_action(system, platform, platform, "unreviewed", f"free-{platform}")
    await fixture.wait_for_next_message(
        fixture.harness.press_button(fixture.reviewer, card, "Approve"), "Not done"
    )
    assert not {f"late-{platform}", f"free-{platform}"} & set(system.paid.values())


async def test_cross_platform_approval_after_restart_runs_tool_once(system):
    orders = {(a, b): f"flaky-{a}-{b}" for a, b in itertools.product(PLATFORMS, repeat=2)}
    cards = {
        pair: await request_action(system, *pair, "pay", order) for pair, order in orders.items()
    }
    assert await system.deployment.stop_server() == []
    await system.deployment.start_server()

    async def approve_request(origin, reviewed_on):
        origin_fixture, review_fixture = system.platforms[origin], system.platforms[reviewed_on]
        await review_fixture.harness.press_button(
            review_fixture.reviewer, cards[origin, reviewed_on], "Approve"
        )
        await wait_for_text(
            origin_fixture.harness,
            f"paid {orders[origin, reviewed_on]}",
            origin_fixture.help_chat,
            60,
        )

    await asyncio.gather(*(approve_request(*pair) for pair in orders))
    assert sorted(system.paid.values()) == sorted(orders.values())


async def test_cross_platform_ticket_reply_becomes_learned_answer(system):
    origin_fixture, review_fixture = system.platforms["telegram"], system.platforms["slack"]
    slack, question = review_fixture.harness, "Is there a swimming pool?"

    def send_question(user):
        return origin_fixture.harness.send_mention(user, origin_fixture.help_chat, question)

    async def press_card_button(message, label, expected_button, values=None):
        return await review_fixture.wait_for_next_message(
            slack.press_button(review_fixture.reviewer, message, label, values),
            button=expected_button,
        )

    declined = await origin_fixture.wait_for_next_message(
        send_question(origin_fixture.requester), "do not say"
    )
    hand_over = origin_fixture.harness.press_button(
        origin_fixture.requester, declined, "Ask a person"
    )
    ticket = await review_fixture.wait_for_next_message(hand_over, question, button="Claim")
    ticket = await press_card_button(ticket, "Claim", "Release")
    words = "The swimming pool is in the basement and opens at 07:15."
    ticket = await press_card_button(ticket, "Reply", "Learn this answer", {"Your reply": words})
    await wait_for_text(origin_fixture.harness, words, origin_fixture.help_chat)
    draft = await press_card_button(ticket, "Learn this answer", "Approve")
    await slack.press_button(review_fixture.reviewer, draft, "Approve")

    async def is_searchable():
        return "07:15" in (await system.deployment.run_command("ask", question))[1]

    await wait_until(is_searchable)
    assert (
        "07:15"
        in (
            await origin_fixture.wait_for_next_message(send_question(origin_fixture.admin), "[1]")
        ).text
    )


async def test_doctor_passes_and_says_who_can_see_what(system):
    status, output, _ = await system.deployment.run_command("doctor")
    assert status == 0, output
    assert f"{system.platforms['telegram'].help_chat} can see: default" in output
    assert "Redis persistence" in output
