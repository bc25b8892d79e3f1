import pytest

from crew.tools.tool import OutcomeUnknownError, ToolError, ToolUnavailableError
from tests.fakes.a2a.server import FakeAgent
from tests.support.asgi import run_asgi_server
from tests.support.tool_calls import CONTEXT, open_test_registry


async def call_agent(directory, url, message, **table):
    agents = {"rooms": {"description": "Books rooms.", "url": url} | table}
    async with open_test_registry(directory, a2a=agents) as registry:
        return await registry.run_approved_tool("rooms", {"message": message}, CONTEXT)


async def test_agent_answers_with_a_message_or_a_task(tmp_path, monkeypatch):
    monkeypatch.setenv("ROOMS_TOKEN", "very-secret")
    agent = FakeAgent()
    async with run_asgi_server(agent.build_app, token="very-secret") as url:
        assert (
            await call_agent(tmp_path, url, "chat {a}", token_env="ROOMS_TOKEN")
            == "Heard: chat {a}"
        )
        assert (
            await call_agent(tmp_path, url, "room 4", token_env="ROOMS_TOKEN") == "Booked: room 4"
        )
    assert agent.received[0].metadata["deskcrew/asker"] == "slack:U1"


async def test_only_rejection_or_unreachable_agent_raises_tool_error(tmp_path):
    async with run_asgi_server(FakeAgent().build_app) as url:
        with pytest.raises(ToolError, match="declined"):
            await call_agent(tmp_path, url, "reject this")
        with pytest.raises(OutcomeUnknownError, match="failed"):
            await call_agent(tmp_path, url, "fail half way")
    with pytest.raises(ToolUnavailableError):
        await call_agent(tmp_path, url, "room 4")


async def test_rejects_agent_card_with_other_origin(tmp_path, service):
    async with run_asgi_server(lambda _: FakeAgent().build_app(service.url)) as url:
        with pytest.raises(ToolError, match="configured address"):
            await call_agent(tmp_path, url, "room 4")
    assert service.requests == []
