import asyncio
import json
import sys
from contextlib import asynccontextmanager

import psutil
import pytest
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response

from crew.tools.tool import OutcomeUnknownError, ToolArgumentsError, ToolError, ToolUnavailableError
from tests.fakes.mcp.server import STDIO_COMMAND, build_shop_server
from tests.support.asgi import run_asgi_server
from tests.support.servers import find_free_ports
from tests.support.tool_calls import CONTEXT, REQUESTER, open_test_registry

REFUND = {"number": "7", "amount": "9.5", "notify": "yes"}


def serve_shop_over_http(**options):
    return run_asgi_server(lambda _: build_shop_server().streamable_http_app(), **options)


@asynccontextmanager
async def open_proxied_registry(directory, replies):
    """A registry whose shop is behind a proxy, which answers the methods in `replies` itself."""
    app = build_shop_server().streamable_http_app(stateless_http=True)

    async def proxy_request(scope, receive, send):
        if scope.get("method") != "POST":
            await app(scope, receive, send)
            return
        body = await Request(scope, receive).body()
        message, unread = json.loads(body), [{"type": "http.request", "body": body}]

        async def replay():
            return unread.pop() if unread else await receive()

        reply = replies.get(message["method"])
        answering = reply({"jsonrpc": "2.0", "id": message["id"]}) if reply else app
        await answering(scope, replay, send)

    async with (
        run_asgi_server(lambda _: proxy_request) as url,
        open_test_registry(directory, mcp={"shop": {"url": f"{url}/mcp"}}) as registry,
    ):
        yield registry


async def wait_until_connected(registry):
    async with asyncio.timeout(90):
        while registry.connection_errors:
            await asyncio.sleep(0.02)


async def assert_shop_tools_work(registry):
    await wait_until_connected(registry)
    assert registry.get_tool("shop_refund").arguments.model_json_schema()["required"] == [
        "number",
        "amount",
    ]
    status = await registry.run_read_only_tool(
        "shop_order_status", {"number": "7", "fields": "a,b"}, CONTEXT
    )
    assert status == "Order 7 has shipped. Fields: ['a', 'b']"
    with pytest.raises(ToolError, match="no such order"):
        await registry.run_read_only_tool("shop_order_status", {"number": 404}, CONTEXT)
    with pytest.raises(ToolArgumentsError, match="`amount` is required"):
        registry.validate_arguments("shop_refund", {"number": 7}, REQUESTER)
    with pytest.raises(ToolArgumentsError, match="approval"):
        await registry.run_read_only_tool("shop_refund", REFUND, CONTEXT)
    result = await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)
    assert result == "Refund 1: 9.5 on order 7 for slack:U1, notify=True"
    with pytest.raises(OutcomeUnknownError, match="bank did not answer"):
        await registry.run_approved_tool("shop_refund", REFUND | {"amount": 2000}, CONTEXT)


async def test_stdio_server_gets_filtered_environment_and_is_restarted(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_KEY", "for the shop")
    monkeypatch.setenv("OTHER_KEY", "not for the shop")
    table = {
        "command": STDIO_COMMAND,
        "read_only": ["order_status", "setting"],
        "pass_env": ["SHOP_KEY"],
        "timeout_seconds": 120,
    }
    async with open_test_registry(tmp_path, mcp={"shop": table}) as registry:
        await assert_shop_tools_work(registry)
        assert (
            await registry.run_read_only_tool("shop_setting", {"name": "SHOP_KEY"}, CONTEXT)
            == "True"
        )
        assert (
            await registry.run_read_only_tool("shop_setting", {"name": "OTHER_KEY"}, CONTEXT)
            == "False"
        )
        with pytest.raises(OutcomeUnknownError):
            await registry.run_approved_tool("shop_crash", {}, CONTEXT)
        assert (await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)).startswith(
            "Refund 1"
        )


async def test_http_server_requires_bearer_token(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_TOKEN", "very-secret")
    async with serve_shop_over_http(token="very-secret") as url:
        table = {"url": f"{url}/mcp", "read_only": ["order_status"]}
        async with open_test_registry(tmp_path, mcp={"shop": table}) as registry:
            assert "HTTP 401" in registry.connection_errors["shop"]
        async with open_test_registry(
            tmp_path, mcp={"shop": table | {"token_env": "SHOP_TOKEN"}}
        ) as registry:
            await assert_shop_tools_work(registry)


async def test_reconnects_after_outage_at_startup_or_later(tmp_path):
    [port] = find_free_ports(1)
    servers = {"shop": {"url": f"http://127.0.0.1:{port}/mcp", "only": ["refund", "order_status"]}}
    async with open_test_registry(
        tmp_path, mcp=servers, access={"shop*": ["slack:U1"]}
    ) as registry:
        assert [tool.name for tool in registry.tools] == ["send_email"]
        async with serve_shop_over_http(port=port):
            await wait_until_connected(registry)
            # The server calls `order_status` read-only; the operator has not.
            assert {tool.name: tool.read_only for tool in registry.tools} == dict.fromkeys(
                ["send_email", "shop_order_status", "shop_refund"], False
            )
        async with serve_shop_over_http(port=port):
            assert "Refund 1" in await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)
        with pytest.raises(ToolUnavailableError):
            await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)
        async with serve_shop_over_http(port=port):
            assert "Refund 1" in await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)


@pytest.mark.parametrize(
    "reply",
    [
        lambda _: Response(status_code=202),
        lambda _: Response(status_code=502),
        lambda _: HTMLResponse("<p>Thank you</p>"),
        lambda call: JSONResponse(call | {"error": {"code": -32602, "message": "Invalid"}}),
    ],
    ids=["accepted", "bad gateway", "a web page", "a handler's own validation"],
)
async def test_malformed_action_response_gives_unknown_outcome(tmp_path, reply):
    async with open_proxied_registry(tmp_path, {"tools/call": reply}) as registry:
        await wait_until_connected(registry)
        with pytest.raises(OutcomeUnknownError):
            await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)


async def test_404_from_a_proxy_is_an_outage(tmp_path):
    replies = {}
    async with open_proxied_registry(tmp_path, replies) as registry:
        await wait_until_connected(registry)
        for method in ("initialize", "ping", "tools/call"):
            replies[method] = lambda _: Response(status_code=404)
        with pytest.raises(ToolUnavailableError):
            await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)


async def test_receives_multi_megabyte_streamed_result(tmp_path):
    def picture(call):
        image = {"type": "image", "mimeType": "image/png", "data": "AAAA" * 500_000}
        result = {"content": [image], "structuredContent": {"result": "a picture"}}
        event = f"data: {json.dumps(call | {'result': result})}\n\n"
        return Response(event, media_type="text/event-stream")

    async with open_proxied_registry(tmp_path, {"tools/call": picture}) as registry:
        await wait_until_connected(registry)
        assert "image content" in await registry.run_approved_tool("shop_refund", REFUND, CONTEXT)


async def test_reports_invalid_tool_list(tmp_path):
    listed = {"result": {"tools": [{"name": "refund", "inputSchema": {}}]}}
    replies = {"tools/list": lambda call: JSONResponse(call | listed)}
    async with open_proxied_registry(tmp_path, replies) as registry:
        assert "ListToolsResult does not follow" in registry.connection_errors["shop"]


async def test_missing_executable_does_not_block_startup(tmp_path):
    async with open_test_registry(
        tmp_path, mcp={"shop": {"command": [str(tmp_path / "no")]}}
    ) as registry:
        assert "FileNotFoundError" in registry.connection_errors["shop"]
        assert registry.get_tool("send_email")


async def test_unresponsive_server_does_not_block_startup_and_is_terminated(tmp_path, monkeypatch):
    monkeypatch.setattr("crew.tools.factory._STARTUP_TIMEOUT_SECONDS", 0.1)
    record = tmp_path / "pid"
    code = f"import os, time; print(os.getpid(), file=open({str(record)!r}, 'w')); time.sleep(60)"
    command = [sys.executable, "-c", code]
    async with open_test_registry(tmp_path, mcp={"shop": {"command": command}}) as registry:
        assert registry.connection_errors == {"shop": "It has not answered yet."}
        async with asyncio.timeout(60):
            while not (record.exists() and record.read_text()):
                await asyncio.sleep(0.02)
    assert not psutil.pid_exists(int(record.read_text()))


async def test_cancellation_reaches_read_only_call_but_not_action(tmp_path):
    async def wait_for_running_count(registry, count):
        async with asyncio.timeout(10):
            while await registry.run_read_only_tool("shop_counts_running", {}, CONTEXT) != count:
                await asyncio.sleep(0.02)

    async def cancel_call(registry, call, count):
        waiting = asyncio.create_task(call("shop_count_stock", {}, CONTEXT))
        await wait_for_running_count(registry, count)
        waiting.cancel()
        await asyncio.wait([waiting])

    async with serve_shop_over_http() as url:
        risky = {"url": f"{url}/mcp", "read_only": ["counts_running"]}
        async with (
            open_test_registry(tmp_path, mcp={"shop": risky}) as action_registry,
            open_test_registry(
                tmp_path, mcp={"shop": risky | {"read_only": True}}
            ) as read_only_registry,
        ):
            await cancel_call(action_registry, action_registry.run_approved_tool, "1")
            await cancel_call(read_only_registry, read_only_registry.run_read_only_tool, "2")
            await wait_for_running_count(read_only_registry, "1")
