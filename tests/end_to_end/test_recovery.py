"""Backup and restore from the command line, between two real deployments."""

from bot.storage.schema_version import SCHEMA_VERSION, SCHEMA_VERSION_KEY
from tests.end_to_end.environment import open_environment
from tests.support.deployment import Deployment
from tests.support.platform_harness import wait_for_text


async def test_a_restored_backup_on_empty_services_resumes_a_pending_approval(tmp_path):
    async with open_environment(tmp_path, ["slack"]) as system:
        deployment, fixture = system.deployment, system.platforms["slack"]
        slack = fixture.harness
        request = slack.send_mention(
            fixture.requester, fixture.help_chat, "Email the refund policy to a@example.com"
        )
        card = await fixture.wait_for_next_message(
            request, button="Approve", chat=fixture.review_chat
        )
        assert (await deployment.run_command("backup", "live.gz"))[0] == 0
        assert (tmp_path / "live.gz").stat().st_mode & 0o777 == 0o600
        assert "never overwritten" in (await deployment.run_command("backup", "live.gz"))[2]
        assert "is running" in (await deployment.run_command("restore", "live.gz"))[2]
        await deployment.stop_server()
        assert (await deployment.run_command("backup", "stopped.gz"))[0] == 0
        assert (
            "Open requests: 1"
            in (await deployment.run_command("restore", "--check", "stopped.gz"))[1]
        )

        deployment.data_directory.rename(tmp_path / "lost")
        assert "There is no data" in (await deployment.run_command("backup", "nothing.gz"))[2]
        await deployment.start_server()  # A deployment that was only started is still empty.
        await deployment.stop_server()
        status, output, errors = await deployment.run_command("restore", "live.gz")
        assert (status, errors) == (0, "")
        assert "(send_email) is pending" in output
        await deployment.start_server()
        restored = await wait_for_text(slack, "Restored from a backup", fixture.review_chat)
        assert restored.id == card.id
        assert deployment.emails == []
        await slack.press_button(fixture.reviewer, card, "Approve")
        await wait_for_text(slack, "Approved and done", fixture.help_chat)
        assert (await wait_for_text(slack, "Done", fixture.review_chat)).id == card.id
        assert len(deployment.emails) == 1


async def test_the_service_will_not_start_on_newer_data(tmp_path, redis, redis_url):
    await redis.set(SCHEMA_VERSION_KEY, SCHEMA_VERSION + 1)
    status, _, errors = await Deployment(
        tmp_path, environment={"REDIS_URL": redis_url}
    ).run_command("serve")
    assert status == 1
    assert "Upgrade Deskcrew" in errors
    assert "Traceback" not in errors
