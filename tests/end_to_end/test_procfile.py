"""The Procfile under honcho: three processes that share Redis and Weaviate, and no directory."""

import asyncio
import os
import re
import secrets
import shutil
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import psutil

from adapters.queues.outbox import Outbox
from bot.sample import HANDBOOK_DIRECTORY
from bot.storage import heartbeats
from tests.end_to_end.environment import PlatformFixture, build_policy
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import DESKCREW_EXECUTABLE, Deployment
from tests.support.platform_harness import open_harness, wait_for_text, wait_until

PROCFILE = Path(__file__).parents[2] / "Procfile"
PROCESSES = ("web", "desk", "worker")
# A wrapper on PATH that gives each process its own working and data directory.
WRAPPER_SCRIPT = f"""#!/bin/sh
cd "$HONCHO_PROCESS_NAME" && DESKCREW_DATA_DIR="$PWD/data" exec "{DESKCREW_EXECUTABLE}" "$@"
"""
# Honcho kills 5 s after the first process has stopped, where a Procfile host waits for 30.
# Its fork server would outlive it for a moment, and be taken for a process that Deskcrew left.
HONCHO = (
    "import multiprocessing as p; p.set_start_method('fork'); "
    "import honcho.manager as m, honcho.command as c; m.KILL_WAIT = 30; c.main()"
)


@asynccontextmanager
async def run_honcho(directory, environment):
    (directory / "deskcrew").write_text(WRAPPER_SCRIPT)
    (directory / "deskcrew").chmod(0o755)
    with (directory / "honcho.log").open("w") as log:
        honcho = await asyncio.create_subprocess_exec(
            sys.executable, "-c", HONCHO, "-f", PROCFILE, "-d", directory, "start",
            cwd=directory, env=environment | {"PATH": f"{directory}:{os.environ['PATH']}"},
            stdout=log, stderr=log,
        )  # fmt: skip
    try:
        yield honcho
    finally:
        with suppress(ProcessLookupError):
            honcho.terminate()
        await honcho.wait()
        print((directory / "honcho.log").read_text())


async def test_the_procfile_answers_acts_reindexes_and_drains(
    tmp_path, redis, redis_url, weaviate_environment
):
    async with open_harness("slack", None) as slack:
        users = [slack.add_user(name) for name in ("asker", "reviewer", "admin")]
        fixture = PlatformFixture(
            slack, *users, slack.add_channel("help"), slack.add_channel("review")
        )
        shared = {"REDIS_URL": redis_url, "WEAVIATE_PREFIX": f"T{secrets.token_hex(4)}"}
        with FakeAnthropic() as model:
            environment = shared | weaviate_environment | slack.environment | model.environment
            web, desk, worker = (
                Deployment(tmp_path / f"{name}.1", build_policy({"slack": fixture}), environment)
                for name in PROCESSES
            )
            shutil.copytree(HANDBOOK_DIRECTORY, worker.directory / "docs")
            async with run_honcho(tmp_path, web.environment) as honcho:
                async with asyncio.timeout(120):
                    while any((await heartbeats.get_component_errors(redis)).values()):
                        assert honcho.returncode is None
                        await asyncio.sleep(0.1)
                await assert_answer_approval_and_reindex(fixture, worker)
                assert (web.emails, desk.emails, len(worker.emails)) == ([], [], 1)
                await assert_smoke_test_passes(web)

                process_tree = psutil.Process(honcho.pid).children(recursive=True)
                model.latency, asked = 2.0, len(model.requests)
                await slack.send_mention(
                    fixture.requester, fixture.help_chat, "When does the gym open on weekdays?"
                )
                await wait_until(lambda: len(model.requests) > asked)
                honcho.send_signal(signal.SIGTERM)
                await honcho.wait()

    log = (tmp_path / "honcho.log").read_text()
    statuses = dict(re.findall(r"(\w+)\.1 stopped \(rc=(-?\d+)\)", log))
    assert statuses == dict.fromkeys(PROCESSES, "0")
    assert "Traceback" not in log
    assert [each for each in process_tree if each.is_running() and each.status() != "zombie"] == []
    assert await heartbeats.list_live_processes(redis) == []
    # The in-flight question was finished. Its reply waits for the next gateway, unless this one
    # was still there to send it.
    waiting = [entry.model_dump_json() for _, entry in await Outbox(redis).read_entries("slack")]
    assert (
        sum(
            "06:45" in text for text in [*waiting, *(s.text for s in slack.list_visible_messages())]
        )
        == 2
    )
    assert slack.violations == []


async def assert_answer_approval_and_reindex(fixture, worker):
    slack = fixture.harness

    def send_question(question):
        return slack.send_mention(fixture.requester, fixture.help_chat, question)

    (worker.directory / "docs" / "gym.md").write_text(
        "# Gym\n\nThe gym opens at 06:45 on weekdays."
    )
    reindex = slack.send_command(fixture.admin, fixture.help_chat, "reindex")
    await fixture.wait_for_next_message(reindex, "Reindex finished")
    assert (
        "gym.md"
        in (
            await fixture.wait_for_next_message(send_question("When does the gym open?"), "06:45")
        ).text
    )

    request = send_question("Please email the refund policy to customer@example.com")
    card = await fixture.wait_for_next_message(request, button="Approve", chat=fixture.review_chat)
    await slack.press_button(fixture.reviewer, card, "Approve")
    await wait_for_text(slack, "Approved and done", fixture.help_chat)


async def assert_smoke_test_passes(web):
    _, token, _ = await web.run_command("token", "smoke")
    web.environment |= {"DESKCREW_TOKEN": token}
    status, output, errors = await web.run_command("smoke", web.url)
    assert (status, errors) == (0, ""), output
    documents, *questions = output.splitlines()
    assert int(documents.removeprefix("documents ")) > 0
    assert questions == [
        "greeting answer",
        "hours answer",
        "refund answer",
        "unanswerable no_answer",
        "manipulation block",
    ]
