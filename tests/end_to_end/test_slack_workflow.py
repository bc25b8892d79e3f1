"""Question, approval and reindex through Slack, on real processes, in each store."""

import email
import secrets
import signal

import pytest

from tests.end_to_end.environment import open_environment
from tests.support.platform_harness import wait_for_text, wait_until


@pytest.fixture(params=["embedded", "weaviate"])
def store(request):
    if request.param == "embedded":
        return {}
    prefix = {"WEAVIATE_PREFIX": f"T{secrets.token_hex(4)}"}
    return request.getfixturevalue("weaviate_environment") | prefix


async def test_question_approval_and_reindex(tmp_path, store):
    async with open_environment(tmp_path, ["slack"], environment=store) as system:
        deployment, fixture = system.deployment, system.platforms["slack"]
        slack, requester = fixture.harness, fixture.requester

        def send_question(question):
            return slack.send_mention(requester, fixture.help_chat, question)

        answer = await fixture.wait_for_next_message(
            send_question("When are the visiting hours?"), "[1]"
        )
        assert answer.thread
        assert "10:00 to 20:00" in answer.text
        assert "visiting.md" in answer.text
        follow_up = slack.send_follow_up(
            requester, answer, "And what does a weekly parking pass cost?"
        )
        assert (await fixture.wait_for_next_message(follow_up, "$40")).thread == answer.thread
        await fixture.wait_for_next_message(
            send_question("What is the capital of Mongolia?"), "do not say"
        )

        request = send_question("Please email the refund policy to customer@example.com")
        card = await fixture.wait_for_next_message(
            request, button="Approve", chat=fixture.review_chat
        )
        assert "customer@example.com" in card.text
        await fixture.wait_for_next_message(
            slack.press_button(requester, card, "Approve"), "Not done"
        )
        assert deployment.emails == []

        assert await deployment.stop_server() == []
        await deployment.start_server()
        for _ in range(2):
            await slack.press_button(fixture.reviewer, card, "Approve")
        await wait_for_text(slack, "Approved and done", fixture.help_chat)
        done = await wait_for_text(slack, "Done", fixture.review_chat)
        assert (done.id, done.buttons) == (card.id, ())
        (sent,) = deployment.emails
        assert email.message_from_bytes(sent.read_bytes())["To"] == "customer@example.com"

        (system.documents_directory / "parking.md").unlink()
        (system.documents_directory / "gym.md").write_text(
            "# Gym\n\nThe gym opens at 06:45 on weekdays."
        )
        (system.documents_directory / "refunds.md").write_text("# Refunds\n\nRefunds take 3 days.")
        (system.documents_directory / "broken.pdf").write_bytes(b"%PDF-1.7 and nothing else")
        await fixture.wait_for_next_message(
            slack.send_command(requester, fixture.help_chat, "reindex"), "Only an admin"
        )
        reindex = slack.send_command(fixture.admin, fixture.help_chat, "reindex")
        report = await fixture.wait_for_next_message(reindex, "Reindex finished")
        assert "1 added, 1 changed, 1 removed, 1 failed" in report.text
        assert "broken.pdf" in report.text

        killed = deployment.find_child_process("desk")
        killed.kill()
        await fixture.wait_for_next_message(send_question("When does the gym open?"), "06:45")
        assert deployment.find_child_process("desk").pid != killed.pid
        _, found, _ = await deployment.run_command("search", "weekly parking pass")
        assert "gym.md" in found
        assert "parking.md" not in found

        await wait_until(lambda: not slack.is_typing(fixture.help_chat))
        assert "Traceback" not in deployment.output
        assert await deployment.stop_server(signal.SIGTERM) == []
