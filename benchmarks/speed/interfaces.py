"""Times sequential questions through each interface. Each function returns latencies in seconds."""

import asyncio
import itertools
import json
import time
from subprocess import DEVNULL, PIPE

import aiohttp
from mcp import ClientSession, StdioServerParameters
from mcp.client.stdio import stdio_client

from benchmarks.speed.service import run_command
from tests.support.deployment import DESKCREW_EXECUTABLE
from tests.support.platform_harness import wait_until

WARM_UP_COUNT = 5


class _TypingCallRecorder(list):
    """Replaces a fake's call log, and records the timestamp of each typing call."""

    typing_at = ()

    def append(self, call):
        if call.endswith(("/typing", "sendChatAction")):
            self.typing_at = (*self.typing_at, time.monotonic())


async def time_chat(fixture, questions, count):
    """Discord or Telegram. Also returns the seconds to each first progress indicator."""
    harness, replies, indicator_times = fixture.harness, [], []
    calls = harness.server.calls = _TypingCallRecorder()
    for question in itertools.islice(questions, WARM_UP_COUNT + count):
        before, calls.typing_at, started_at = (
            len(harness.list_visible_messages(fixture.help_chat)),
            (),
            time.monotonic(),
        )
        await harness.send_mention(fixture.requester, fixture.help_chat, question)
        reply, *_ = await wait_until(
            lambda start=before: harness.list_visible_messages(fixture.help_chat)[start:]
        )
        replies.append(reply.at - started_at)
        indicator_times.append(min([reply.at, *calls.typing_at]) - started_at)
        await asyncio.sleep(0.02)
    return replies[WARM_UP_COUNT:], indicator_times[WARM_UP_COUNT:]


async def time_http(deployment, questions, count):
    token = (await run_command(deployment, "token", "bench")).strip()
    async with aiohttp.ClientSession(
        deployment.url, headers={"Authorization": f"Bearer {token}"}, raise_for_status=True
    ) as session:

        async def send_question(question):
            async with session.post("/api/chat", json={"question": question}) as response:
                return await response.json()

        return await _time_questions(send_question, questions, count)


async def time_jsonl(deployment, questions, count):
    """`deskcrew ask --jsonl`, which starts once."""
    process = await asyncio.create_subprocess_exec(
        DESKCREW_EXECUTABLE, "ask", "--jsonl",
        cwd=deployment.directory, env=deployment.environment, stdin=PIPE, stdout=PIPE,
    )  # fmt: skip

    async def send_question(question):
        process.stdin.write(json.dumps({"id": "1", "question": question}).encode() + b"\n")
        return json.loads(await process.stdout.readline())

    try:
        return await _time_questions(send_question, questions, count)
    finally:
        process.stdin.close()
        await process.wait()


async def time_command(deployment, questions, count):
    """A new `deskcrew ask` for each question."""

    async def send_question(question):
        line = json.dumps({"id": "1", "question": question})
        return json.loads(await run_command(deployment, "ask", "--jsonl", stdin=line))

    return await _time_questions(send_question, questions, count, warm_up=1)


async def time_mcp(deployment, questions, count):
    server = StdioServerParameters(
        command=DESKCREW_EXECUTABLE,
        args=["mcp"],
        cwd=deployment.directory,
        env=deployment.environment,
    )
    async with stdio_client(server, DEVNULL) as streams, ClientSession(*streams) as session:
        await session.initialize()

        async def send_question(question):
            return (await session.call_tool("ask", {"question": question})).structured_content

        return await _time_questions(send_question, questions, count)


async def _time_questions(send_question, questions, count, warm_up=WARM_UP_COUNT):
    seconds = []
    for question in itertools.islice(questions, warm_up + count):
        started_at = time.monotonic()
        result = await send_question(question)
        seconds.append(time.monotonic() - started_at)
        if not result["decision"]:
            raise RuntimeError(f"The question was not judged: {result}")
        await asyncio.sleep(0.02)
    return seconds[warm_up:]
