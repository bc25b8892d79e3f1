"""From the deciding click in Slack to the approved tool's request arriving at its service."""

import asyncio
import shutil
import time
from contextlib import asynccontextmanager
from pathlib import Path
from statistics import median

from aiohttp import web

from benchmarks.speed.corpora import write_documents
from benchmarks.speed.report import format_distribution, print_result
from benchmarks.speed.service import create_scratch_directory, open_service

_NEW_DOCUMENT_COUNT = 400


async def measure_clicks(run):
    for corpus in (run.small, run.large):
        with create_scratch_directory() as scratch:
            await _measure_corpus(corpus, run, Path(scratch))


async def _measure_corpus(corpus, run, scratch):
    count, incoming = run.scale_count(30), scratch / "incoming"
    incoming.mkdir()
    async with (
        _run_refund_service() as (url, arrivals),
        open_service(corpus, run.model, extra=_build_policy(url, incoming)) as service,
    ):
        fixture = service.platforms["slack"]
        await _time_approvals(fixture, arrivals, 2)
        _print_measurement(corpus.name, await _time_approvals(fixture, arrivals, count))

        write_documents(scratch / "new", _NEW_DOCUMENT_COUNT)
        shutil.copytree(scratch / "new", incoming, dirs_exist_ok=True)
        await service.send_admin_command("reindex incoming", "Reindexing incoming")
        seconds = await _time_approvals(fixture, arrivals, count)
        if any(
            "Reindex finished" in shown.text for shown in fixture.harness.list_visible_messages()
        ):
            raise RuntimeError("The reindex ended before the clicks did")
        _print_measurement(f"{corpus.name}, during a reindex", seconds)


async def _time_approvals(fixture, arrivals, count):
    harness, seconds = fixture.harness, []
    for _ in range(count):
        request = harness.send_mention(
            fixture.requester, fixture.help_chat, f"do refund order={time.time_ns()}"
        )
        card = await fixture.wait_for_next_message(
            request, button="Approve", chat=fixture.review_chat
        )
        await asyncio.sleep(0.05)
        started_at = time.monotonic()
        await fixture.wait_for_next_message(
            harness.press_button(fixture.reviewer, card, "Approve"), "and done"
        )
        seconds.append(arrivals.pop() - started_at)
    return seconds


@asynccontextmanager
async def _run_refund_service():
    arrivals = []

    async def handle_refund(_):
        arrivals.append(time.monotonic())
        return web.json_response({"refunded": True})

    runner = web.ServerRunner(web.Server(handle_refund, access_log=None))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}", arrivals
    finally:
        await runner.cleanup()


def _build_policy(url, incoming):
    return f"""
[collections.incoming]
path = '{incoming}'
watch = false
[tools.http.refund]
description = "Refund an order."
method = "POST"
url = "{url}/refunds"
arguments.order = {{ type = "integer" }}
"""


def _print_measurement(label, seconds):
    print_result(label, format_distribution(seconds), "median ≤ 50 ms", met=median(seconds) <= 0.05)
