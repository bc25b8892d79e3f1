"""`deskcrew smoke` against faulty deployments. test_procfile.py covers a working one."""

import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer
from click.testing import CliRunner

from bot.cli.main import main
from tests.support.deployment import run_deployment

PRIVATE_REPLY = "a private reply"


async def run_smoke(url, token=""):
    invoke = CliRunner().invoke
    return await asyncio.to_thread(invoke, main, ["smoke", url], env={"DESKCREW_TOKEN": token})


@pytest.mark.parametrize(
    ("status", "decision", "expected"),
    [
        (200, "answer", "unanswerable answer FAILED\nmanipulation answer FAILED\n"),
        (200, PRIVATE_REPLY, "greeting unreadable FAILED\n"),
        (504, "answer", "hours http_504 FAILED\n"),
        (307, "answer", "hours http_307 FAILED\n"),
        (401, "answer", "Set DESKCREW_TOKEN"),
    ],
)
async def test_fails_without_printing_replies(status, decision, expected):
    async def handle_chat(request):
        body = {"decision": decision, "reply": PRIVATE_REPLY}
        return web.json_response(body, status=status, headers={"Location": "/elsewhere"})

    app = web.Application()
    app.router.add_post("/api/chat", handle_chat)
    async with TestServer(app, host="127.0.0.1") as server:
        url = str(server.make_url("/"))
        result = await run_smoke(url)
    assert result.exit_code == 1
    assert expected in result.output
    assert PRIVATE_REPLY not in result.output


async def test_fails_without_readable_document(tmp_path):
    (tmp_path / "docs").mkdir()
    (tmp_path / "docs" / "broken.pdf").write_text("This is no PDF.")
    async with run_deployment(tmp_path, arguments=("--docs", "docs")) as deployment:
        result = await run_smoke(deployment.url)
    failed = [line for line in result.output.splitlines() if "FAILED" in line]
    assert (result.exit_code, failed) == (1, ["documents 0 FAILED"])


async def test_reports_invalid_url_and_token():
    assert "Write the URL as" in (await run_smoke("not a url")).output
    assert "is not a token" in (await run_smoke("not a url", "two\nlines")).output
