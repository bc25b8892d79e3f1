import json
import socket

import pytest

from crew.llm.daily_budget import DailyBudget
from crew.settings import LimitSettings
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import Deployment, run_deployment
from tests.support.platform_harness import open_harness, wait_for_text
from tests.support.servers import find_free_ports


async def get_error_output(deployment, *arguments):
    status, _, errors = await deployment.run_command(*arguments)
    assert status == 1
    assert "Traceback" not in errors
    assert len(errors.strip().splitlines()) == 1, errors
    return errors


@pytest.mark.parametrize(
    ("policy", "environment", "arguments", "named"),
    [
        ("admin = []", {}, (), "Did you mean admins?"),
        ("[collections.default]\npath = 'gone'", {}, (), "collections.default.path"),
        (None, {}, ("--docs", "gone"), "no directory"),
        (None, {"REDIS_URL": "redis://127.0.0.1:{closed}"}, (), "REDIS_URL"),
        (None, {"WEAVIATE_URL": "http://127.0.0.1:{closed}"}, (), "WEAVIATE_URL"),
        (None, {"REDIS_URL": "redis://127.0.0.1:{closed}"}, ("--role", "desk"), "WEAVIATE_URL"),
    ],
)
async def test_configuration_error_names_the_setting(
    tmp_path, policy, environment, arguments, named
):
    (closed,) = find_free_ports(1)
    environment = {name: value.format(closed=closed) for name, value in environment.items()}
    assert named in await get_error_output(
        Deployment(tmp_path, policy, environment), "serve", *arguments
    )


async def test_a_port_in_use_is_named(tmp_path):
    deployment = Deployment(tmp_path)
    with socket.create_server(("127.0.0.1", deployment.port)):
        assert "Set PORT" in await get_error_output(deployment, "serve")


async def test_a_wrong_token_is_named_and_leaves_another_platform_running(tmp_path):
    async with open_harness("slack", None) as slack, open_harness("discord", None) as discord:
        wrong = slack.environment | {"SLACK_BOT_TOKEN": "xoxb-wrong"}
        assert "SLACK_BOT_TOKEN" in await get_error_output(
            Deployment(tmp_path, None, wrong), "serve"
        )
        user = discord.add_user("asker")
        async with run_deployment(tmp_path, None, wrong | discord.environment) as deployment:
            await discord.send_direct_message(user, "help")
            await wait_for_text(discord, "Ask me a question")
            assert "SLACK_BOT_TOKEN" in deployment.output


async def test_doctor_keeps_the_data_private_and_fails_if_nothing_is_readable(tmp_path):
    deployment = Deployment(tmp_path, "collections.default.path = 'docs'")
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "broken.pdf").write_bytes(b"%PDF-1.7")
    status, output, _ = await deployment.run_command("doctor")
    assert (status, "nothing indexed yet" in output) == (0, True)
    assert deployment.data_directory.stat().st_mode & 0o777 == 0o700
    await deployment.run_command("index")
    status, output, _ = await deployment.run_command("doctor")
    assert (status, "FAIL Collection default: 0 documents indexed" in output) == (1, True)


async def test_doctor_reports_what_the_whole_deployment_has_spent(tmp_path, redis, redis_url):
    await DailyBudget(redis, LimitSettings()).record_cost(3.5)
    with FakeAnthropic() as model:
        deployment = Deployment(tmp_path, None, model.environment | {"REDIS_URL": redis_url})
        assert "$3.50 of $20 spent today" in (await deployment.run_command("doctor"))[1]


async def test_index_search_and_ask_need_no_running_service(tmp_path):
    deployment, docs = Deployment(tmp_path), tmp_path / "my docs"
    docs.mkdir()
    (docs / "gym.md").write_text("# Gym\n\nThe gym opens at 06:45 on weekdays.")
    (docs / "pool.TXT").write_bytes("The pool is closed in August.\r\n".encode("utf-16"))
    (docs / "broken.pdf").write_bytes(b"%PDF-1.7")
    status, report, _ = await deployment.run_command("index", "my docs")
    assert (status, "2 added" in report, "broken.pdf" in report) == (0, True, True)

    lines = [
        '\ufeff{"id": 1, "question": "When does the gym open?", "other": true}',
        "not json",
        "",
        '{"id": "b", "question": "I can\'t breathe", "history": [{"role": "user", "text": "hi"}]}',
    ]
    status, output, errors = await deployment.run_command(
        "ask", "--jsonl", stdin="\r\n".join(lines)
    )
    answer, emergency = map(json.loads, output.splitlines())
    assert (answer["id"], answer["decision"], answer["citations"][0]["source"]) == (
        1,
        "answer",
        "gym.md",
    )
    assert (emergency["id"], emergency["decision"]) == ("b", "escalate")
    assert (status, "line 2: Invalid JSON" in errors) == (1, True)

    _, output, _ = await deployment.run_command(
        "search", "--jsonl", stdin='{"id": 1, "question": "pool"}'
    )
    best, *_ = json.loads(output)["passages"]
    assert (best["source"], set(best)) == ("pool.TXT", {"source", "text", "score"})
    assert "closed in August" in (await deployment.run_command("extract", "my docs/pool.TXT"))[1]
    assert "broken.pdf" in await get_error_output(deployment, "extract", "my docs/broken.pdf")
