"""A real `deskcrew` in a directory of its own, for end-to-end tests and benchmarks."""

import asyncio
import os
import re
import signal
import sys
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from subprocess import PIPE

import psutil

from bot.storage.embedded_redis import get_embedded_redis_url
from tests.support.platform_harness import wait_until
from tests.support.servers import find_free_ports

DESKCREW_EXECUTABLE = str(Path(sys.executable).with_name("deskcrew"))


class Deployment:
    """Its policy, documents, data and log all lie in `directory`."""

    def __init__(self, directory, policy=None, environment=None):
        self.directory = Path(directory)
        self.directory.mkdir(parents=True, exist_ok=True)
        if policy is not None:
            (self.directory / "deskcrew.toml").write_text(policy)
        self.data_directory = self.directory / "data"
        self.port = find_free_ports(1)[0]
        self.url = f"http://127.0.0.1:{self.port}"
        own = {"DESKCREW_DATA_DIR": str(self.data_directory), "PORT": str(self.port)}
        self.environment = os.environ | own | (environment or {})
        self.process = None
        self._log_path = self.directory / "serve.log"

    @property
    def output(self):
        """Both streams of the latest `start`."""
        return self._log_path.read_text()

    @property
    def link(self):
        """The one-time link that `serve` printed."""
        return re.search(r"works once: (\S+)", self.output)[1]

    @property
    def redis_url(self):
        return self.environment.get("REDIS_URL") or get_embedded_redis_url(
            self.data_directory / "redis"
        )

    @property
    def emails(self):
        return sorted((self.data_directory / "outbox").glob("*.eml"))

    async def start_server(self, *arguments, seconds=120):
        with self._log_path.open("w") as log:
            self.process = await asyncio.create_subprocess_exec(
                DESKCREW_EXECUTABLE, "serve", *arguments,
                cwd=self.directory, env=self.environment, stdout=log, stderr=log,
            )  # fmt: skip
        await wait_until(
            lambda: "works once" in self.output or self.process.returncode is not None, seconds
        )
        assert self.process.returncode is None, self.output

    async def stop_server(self, number=signal.SIGINT):
        """Returns the processes that were left behind, after ending them."""
        if self.process is None or self.process.returncode is not None:
            return []
        process_tree = self.list_processes()
        self.process.send_signal(number)
        with suppress(TimeoutError):
            await asyncio.wait_for(self.process.wait(), 60)
        _, left = await asyncio.to_thread(psutil.wait_procs, process_tree, 5)
        left = [process for process in left if is_running(process)]
        for process in left:
            process.kill()
        return left

    def list_processes(self):
        supervisor = psutil.Process(self.process.pid)
        return [supervisor, *supervisor.children(recursive=True)]

    def find_child_process(self, name):
        """`gateway`, `desk`, `actions`, `indexing` or `redis`; None while it is being restarted."""
        for child in psutil.Process(self.process.pid).children():
            with suppress(psutil.Error):
                found = "redis" if child.name() == "redis-server" else child.cmdline()[-1:]
                if found in (name, [name]):
                    return child
        return None

    async def run_command(self, *arguments, stdin=""):
        """Another command with the same settings. Returns its status, output and error output."""
        process = await asyncio.create_subprocess_exec(
            DESKCREW_EXECUTABLE, *arguments, cwd=self.directory, env=self.environment,
            stdin=PIPE, stdout=PIPE, stderr=PIPE,
        )  # fmt: skip
        try:
            output, errors = await process.communicate(stdin.encode())
        finally:
            with suppress(ProcessLookupError):
                process.terminate()
        return process.returncode, output.decode(), errors.decode()


@asynccontextmanager
async def run_deployment(directory, policy=None, environment=None, arguments=()):
    deployment = Deployment(directory, policy, environment)
    try:
        await deployment.start_server(*arguments)
        yield deployment
    finally:
        await deployment.stop_server()


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False
