"""The real client SDK against `deskcrew mcp`, as a process."""

import asyncio
import email
import json
from contextlib import asynccontextmanager
from pathlib import Path

import httpx
import pytest
from mcp import ClientSession, MCPError, StdioServerParameters, stdio_client

from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import DESKCREW_EXECUTABLE, Deployment

POLICY = """
[collections.default]
path = "docs"
[collections.hr]
path = "hr"
[approvals]
channel = "web:reviewers"
reviewers = ["web:reviewers"]
[tools]
python = ["tests.bot.mcp_server.plugin:TOOLS"]
[tools.access]
payroll = ["collection:hr"]
"""
EMAIL = {"to": "a@example.com", "subject": "Hours", "body": "From 06:45."}


@pytest.fixture
def deployment(tmp_path):
    for name, text in {
        "docs/gym.md": "# Gym\n\nThe gym opens at 06:45 on weekdays.",
        "hr/pay.md": "# Pay\n\nThe gym manager earns $90,000 a year.",
    }.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    return Deployment(tmp_path, POLICY, {"PYTHONPATH": str(Path(__file__).parents[3])})


class Client(ClientSession):
    async def get_result(self, tool, **arguments):
        result = await self.call_tool(tool, arguments)
        assert not result.is_error, result.content
        if result.structured_content is None:
            return result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    async def get_error(self, tool, **arguments):
        result = await self.call_tool(tool, arguments)
        assert result.is_error, result.content
        return result.content[0].text


@asynccontextmanager
async def open_client(deployment, *options, **variables):
    """Fail if standard output contained anything but protocol messages."""
    server = StdioServerParameters(
        command=DESKCREW_EXECUTABLE,
        args=["mcp", *options],
        cwd=deployment.directory,
        env=deployment.environment | variables,
    )
    invalid_messages = []

    async def note(message):
        invalid_messages.append(message)

    with (deployment.directory / "mcp.log").open("a") as log:
        async with (
            stdio_client(server, log) as streams,
            Client(*streams, message_handler=note) as client,
        ):
            await client.initialize()
            yield client
    assert invalid_messages == []


async def test_serves_reads_and_creates_no_request_without_service(deployment):
    async with open_client(deployment) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {
            "search", "ask", "request_status", "cancel_request", "tool_search", "send_email",
            "create_ticket",
        }  # fmt: skip
        assert tools["tool_search"].annotations.read_only_hint
        assert not tools["send_email"].annotations.read_only_hint
        assert await client.get_result("tool_search") == "web:mcp reads default"
        await client.call_tool("tool_search", meta={"traceparent": f"00-{'ab' * 16}-{'c' * 16}-00"})

        found = await client.get_result("search", query="What does the gym manager earn?")
        assert [passage["source"] for passage in found["passages"]] == ["gym.md"]
        answer = await client.get_result("ask", question="When does the gym open?")
        assert (answer["decision"], answer["citations"][0]["source"]) == ("answer", "gym.md")
        assert "06:45" in answer["reply"]
        urgent = await client.get_result("ask", question="I can't breathe")
        assert (urgent["decision"], "nobody has been told" in urgent["note"]) == ("escalate", True)

        assert "collections" in await client.get_error("search", query="pay", collections=["hr"])
        assert "asker" in await client.get_error("ask", question="Pay?", asker="web:owner")
        assert "no tool" in await client.get_error("payroll")
        assert "20,000" in await client.get_error("search", query="a" * 20_001)
        assert "to" in await client.get_error("send_email", **EMAIL | {"to": "nobody"})
        rejection = await client.get_error("send_email", **EMAIL)
        assert "nothing has run" in rejection
        assert "deskcrew serve" in rejection
    assert deployment.emails == []
    log = (deployment.directory / "mcp.log").read_text()
    assert "in native code" in log
    assert "abababab" not in log, "the client chose the trace"


async def test_a_risky_tool_waits_for_a_reviewer(deployment):
    with FakeAnthropic() as model:
        deployment.environment |= model.environment
        try:
            await deployment.start_server()
            await _ask_and_approve(deployment)
        finally:
            await deployment.stop_server()


async def _ask_and_approve(deployment):
    both = ("--collection", "default", "--collection", "hr")
    (_, token, _), (_, reviewer, _) = await asyncio.gather(
        deployment.run_command("token", "agent", *both),
        deployment.run_command("token", "reviewer", "--scope", "review", *both),
    )
    headers = {"Authorization": f"Bearer {reviewer.strip()}"}
    async with (
        httpx.AsyncClient(base_url=f"{deployment.url}/api", headers=headers) as api,
        open_client(deployment, DESKCREW_TOKEN=token.strip()) as client,
        open_client(deployment, "--name", "other", *both) as other,
    ):
        assert await client.get_result("payroll") == "web:agent reads default, hr"
        filed = await client.get_result("send_email", **EMAIL)
        assert (filed["state"], filed["result"]) == ("pending", None)
        assert filed["message"].startswith("Nothing has run")
        question_message = await client.get_result(
            "ask", question="Email the gym's hours to b@example.com"
        )
        assert (question_message["decision"], question_message["request"]["state"]) == (
            "approval",
            "pending",
        )
        assert (await client.get_result("cancel_request", id=question_message["request"]["id"]))[
            "state"
        ] == "cancelled"
        for tool in ("request_status", "cancel_request"):
            assert "no such request" in await other.get_error(tool, id=filed["id"])
        assert deployment.emails == []

        (
            await api.post(f"/approvals/{filed['id']}/approve", json={"version": 1})
        ).raise_for_status()
        async with asyncio.timeout(60):
            while (status := await client.get_result("request_status", id=filed["id"]))[
                "state"
            ] != "done":
                await asyncio.sleep(0.05)
        (sent,) = deployment.emails
        assert email.message_from_bytes(sent.read_bytes())["To"] == EMAIL["to"]
        assert sent.name in status["result"]

        await deployment.run_command("revoke", "agent")
        assert "revoked" in await client.get_error("search", query="gym")
        with pytest.raises(MCPError, match="revoked"):
            await client.list_tools()


@pytest.mark.parametrize(
    ("options", "token", "problem"),
    [
        (["--collection", "legal"], None, "There is no collection 'legal'"),
        (["--collection", "hr"], "token", "Leave out --name and --collection"),
        ([], "", "DESKCREW_TOKEN is not valid"),
    ],
)
async def test_invalid_identity_prevents_startup(deployment, redis_url, options, token, problem):
    deployment.environment["REDIS_URL"] = redis_url
    if token is not None:
        deployment.environment["DESKCREW_TOKEN"] = token
    status, output, errors = await deployment.run_command("mcp", *options)
    assert (bool(status), output) == (True, "")
    assert problem in errors
