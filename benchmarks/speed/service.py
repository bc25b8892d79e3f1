"""Deskcrew as it runs by default, with fsynced Redis and traces, less its rate limits."""

import os
import shutil
import tempfile
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.speed.corpora import CACHE_DIRECTORY
from benchmarks.speed.report import print_result
from knowledge.stores.index_state import read_index_state
from tests.end_to_end.environment import PlatformFixture
from tests.support.deployment import Deployment
from tests.support.platform_harness import open_harness

UNLIMITED_POLICY = """
[limits]
person_per_minute = 1000000
chat_per_minute = 1000000
daily_dollars = 1000000
[console]
requests_per_minute = 1000000
"""
# What a developer's shell may hold must not send a benchmark's load to their real services.
_SERVICE_PREFIXES = ("ANTHROPIC", "DESKCREW", "DISCORD", "OTEL", "REDIS", "SENTRY", "SLACK", "SMTP",
             "TELEGRAM", "WEAVIATE")  # fmt: skip


@dataclass
class Service:
    deployment: Deployment
    platforms: dict[str, PlatformFixture]

    async def send_admin_command(self, command, expected):
        """Gives a chat command on Slack, and returns the reply that holds `expected`."""
        fixture = self.platforms["slack"]
        return await fixture.wait_for_next_message(
            fixture.harness.send_command(fixture.admin, fixture.help_chat, command), expected
        )

    def measure_memory(self):
        """PSS in MB, by process."""
        return self._sum_by_process(lambda process: process.memory_full_info().pss / 1e6)

    def measure_cpu_seconds(self):
        return self._sum_by_process(lambda process: sum(process.cpu_times()[:2]))

    def _sum_by_process(self, measure):
        totals = {}
        for process in self.deployment.list_processes():
            with suppress(psutil.Error):
                command = process.cmdline()
                name = command[-1] if "child" in command else process.name()
                totals[name] = totals.get(name, 0) + measure(process)
        return totals


def clear_service_variables():
    for name in [name for name in os.environ if name.partition("_")[0] in _SERVICE_PREFIXES]:
        del os.environ[name]


def create_scratch_directory():
    """On the checkout's disk: where /tmp is memory, an fsync would cost nothing."""
    CACHE_DIRECTORY.mkdir(exist_ok=True)
    return tempfile.TemporaryDirectory(prefix="run-", dir=CACHE_DIRECTORY)


def build_collection_policy(corpus):
    return f"[collections.default]\npath = '{corpus.documents_directory}'\n"


async def run_command(deployment, *arguments, stdin=""):
    status, output, errors = await deployment.run_command(*arguments, stdin=stdin)
    if status:
        raise RuntimeError(f"deskcrew {' '.join(arguments)} failed: {errors}")
    return output


async def ensure_cached_index(corpus):
    """The directory of its embedded index, which is brought up to date."""
    deployment = Deployment(corpus.cache_directory / "deskcrew", build_collection_policy(corpus))
    if not deployment.data_directory.exists():
        print_result(f"Indexing {corpus.name} for Deskcrew", "(once)")
    await run_command(deployment, "index")
    return deployment.data_directory / "index"


def read_stored_rows(index_directory):
    from knowledge.stores.lance import LanceStore

    store = LanceStore(index_directory)
    index = store.get_index(read_index_state(store, "default").active.index)
    return list(index.read_rows([record.revision for record in index.read_records()]))


@asynccontextmanager
async def open_service(
    corpus, model, platform_names=("slack",), *, limits=UNLIMITED_POLICY, extra=""
):
    async with AsyncExitStack() as stack:
        directory = Path(stack.enter_context(create_scratch_directory()))
        environment, platforms = dict(model.environment), {}
        for platform in platform_names:
            harness = await stack.enter_async_context(open_harness(platform, None))
            users = [harness.add_user(name) for name in ("asker", "reviewer", "admin")]
            chats = [harness.add_channel(name) for name in ("help", "review")]
            platforms[platform] = PlatformFixture(harness, *users, *chats)
            environment |= harness.environment
        policy = "\n".join(
            [_build_access_policy(platforms), build_collection_policy(corpus), limits, extra]
        )
        deployment = Deployment(directory, policy, environment)
        deployment.data_directory.mkdir(mode=0o700)
        shutil.copytree(await ensure_cached_index(corpus), deployment.data_directory / "index")
        stack.push_async_callback(deployment.stop_server)
        await deployment.start_server()
        yield Service(deployment, platforms)
        refused = [each for fixture in platforms.values() for each in fixture.harness.violations]
        if refused or "Traceback" in deployment.output:
            raise RuntimeError(f"The run was not clean: {refused[:3]}\n{deployment.output[-3000:]}")


def _build_access_policy(platforms):
    slack = platforms["slack"]
    closed = [fixture for platform, fixture in platforms.items() if platform != "slack"]
    return "\n".join(
        [
            f"admins = ['{slack.admin}']",
            f"[approvals]\nchannel = '{slack.review_chat}'\nreviewers = ['{slack.reviewer}']",
            "[access]",
            *(f"'{fixture.help_chat}' = ['default']" for fixture in closed),
        ]
    )
