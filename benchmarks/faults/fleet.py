"""Split roles, two of each, on a real Redis and a real Weaviate."""

import asyncio
import signal
import subprocess
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractContextManager, AsyncExitStack, ExitStack, asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

import psutil

from benchmarks.faults.actions import ActionWorkload
from benchmarks.faults.environment import (
    RECOVERY_TIMEOUT_SECONDS,
    FaultEnvironment,
    open_fault_environment,
    poll_until,
)
from benchmarks.faults.load import Fault, run_faults_under_load
from benchmarks.faults.machine import OUTAGE_SECONDS
from bot.storage import heartbeats
from bot.storage.embedded_redis import get_embedded_redis_url
from bot.storage.redis_connection import create_redis_client_from_url
from tests.fakes.anthropic.server import FakeAnthropic
from tests.support.deployment import DESKCREW_EXECUTABLE
from tests.support.servers import find_free_ports, run_redis_server, run_weaviate_server

_COMMANDS = {
    "gateway": ("serve", "--role", "gateway"),
    "desk": ("serve", "--role", "desk"),
    "worker": ("worker",),
}


class Server:
    """Redis or Weaviate, which comes back with the same address and data."""

    def __init__(self, running: Callable[[], AbstractContextManager[Any]]) -> None:
        self._running, self._stack = running, ExitStack()

    async def start(self) -> None:
        await asyncio.to_thread(self._stack.enter_context, self._running())

    async def stop(self) -> None:
        await asyncio.to_thread(self._stack.close)

    async def restart_server(self) -> None:
        await self.stop()
        await asyncio.sleep(OUTAGE_SECONDS)
        await self.start()


class Host:
    """One line of the Procfile, with a directory and a port of its own."""

    def __init__(
        self, externals: FaultEnvironment, directory: Path, kind: str, environment: dict[str, str]
    ) -> None:
        self._deployment = externals.create_deployment(
            directory, LEDGER_TOKEN=directory.name, **environment
        )
        self._command = [DESKCREW_EXECUTABLE, *_COMMANDS[kind]]
        self._process: subprocess.Popen[bytes] | None = None

    async def start(self) -> None:
        deployment = self._deployment
        with (deployment.directory / "serve.log").open("a") as log:
            process = self._process = subprocess.Popen(
                self._command,
                cwd=deployment.directory,
                env=deployment.environment,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        async with create_redis_client_from_url(deployment.redis_url) as redis:

            async def has_heartbeat() -> bool:
                if process.poll() is not None:
                    raise RuntimeError(deployment.output)
                pids = {each.pid for each in self._list_process_tree()}
                live_processes = await heartbeats.list_live_processes(redis)
                return any(
                    int(heartbeat.process.split(":")[-1]) in pids for heartbeat in live_processes
                )

            async with asyncio.timeout(RECOVERY_TIMEOUT_SECONDS):
                while not await has_heartbeat():
                    await asyncio.sleep(0.25)

    async def stop(self, number: signal.Signals = signal.SIGTERM) -> None:
        """SIGKILL takes the whole host, as a power cut would."""
        if self._process and self._process.poll() is None:
            for process in self._list_process_tree()[: None if number == signal.SIGKILL else 1]:
                process.send_signal(number)
            await asyncio.to_thread(self._process.wait)

    def _list_process_tree(self) -> list[psutil.Process]:
        assert self._process
        first = psutil.Process(self._process.pid)
        return [first, *first.children()]


@asynccontextmanager
async def _open_fleet(
    externals: FaultEnvironment, directory: Path
) -> AsyncIterator[tuple[dict[str, Server], dict[str, Host], dict[str, FakeAnthropic]]]:
    """Each desk has its own model and each worker its own token, which shows who did what."""
    ports = find_free_ports(6)
    servers = {
        "redis": Server(partial(run_redis_server, directory / "redis", fsync=True)),
        "weaviate": Server(partial(run_weaviate_server, directory / "weaviate", ports)),
    }
    shared = {
        "REDIS_URL": get_embedded_redis_url(directory / "redis"),
        "WEAVIATE_URL": f"http://127.0.0.1:{ports[0]}",
        "WEAVIATE_GRPC_PORT": str(ports[1]),
    }
    async with AsyncExitStack() as stack:
        for server in servers.values():
            stack.push_async_callback(server.stop)
            await server.start()
        hosts, models = {}, {}
        for kind in _COMMANDS:
            for name in (f"{kind} A", f"{kind} B"):
                own = {}
                if kind == "desk":
                    models[name] = stack.enter_context(
                        FakeAnthropic(latency=externals.model.latency)
                    )
                    own = models[name].environment
                hosts[name] = Host(
                    externals, directory / name.replace(" ", "-"), kind, shared | own
                )
                stack.push_async_callback(hosts[name].stop)
        for kind in ("worker", "desk", "gateway"):
            await asyncio.gather(hosts[f"{kind} A"].start(), hosts[f"{kind} B"].start())
        yield servers, hosts, models


async def run_fleet(
    directory: Path, seed: int, per_second: float
) -> tuple[dict[str, Counter[str]], Counter[str]]:
    """What became of the questions under each fault, and of the actions that ran alongside."""
    async with (
        open_fault_environment(seed, ("slack", "telegram")) as externals,
        _open_fleet(externals, directory) as (servers, hosts, models),
    ):

        def count_calls_by_host() -> Counter[str]:
            done = Counter({name: model.counts["calls"] for name, model in models.items()})
            done.update(
                {t.replace("-", " "): n for t, n in externals.payment_service.callers.items()}
            )
            return done

        shares: Counter[str] = Counter()

        async def record_shares() -> None:
            await asyncio.sleep(2 * OUTAGE_SECONDS)
            done = count_calls_by_host()
            for name in hosts:
                if not name.startswith("gateway"):
                    shares[f"calls before any fault: {name}"] = done[name]
                    shares["hosts that took no share"] += not done[name]

        async def restart_host(name: str, number: signal.Signals) -> None:
            await hosts[name].stop(number)
            await hosts[name].start()

        async def deploy_rolling() -> None:
            for name in hosts:
                await restart_host(name, signal.SIGTERM)

        down: list[Host] = []

        def with_hosts_restarted(fault: Fault) -> Fault:
            """A killed host stays down until the next fault, so its peer must take over."""

            async def inject_fault() -> None:
                await asyncio.gather(*(host.start() for host in down))
                down.clear()
                await fault()

            return inject_fault

        async def kill_hosts(letter: str) -> None:
            down.extend(hosts[f"{kind} {letter}"] for kind in _COMMANDS)
            await poll_until(OUTAGE_SECONDS, lambda: externals.payment_service.in_flight)
            await asyncio.gather(*(host.stop(signal.SIGKILL) for host in down))
            before, peer = count_calls_by_host(), f"worker {'B' if letter == 'A' else 'A'}"
            took_over = await poll_until(
                RECOVERY_TIMEOUT_SECONDS, lambda: (count_calls_by_host() - before)[peer]
            )
            shares["workers that did not take over"] += not took_over

        faults: dict[str, Fault] = {
            "no fault": record_shares,
            "kill gateway, desk and worker A": partial(kill_hosts, "A"),
            "kill gateway, desk and worker B": partial(kill_hosts, "B"),
            "restart redis": servers["redis"].restart_server,
            "kill and restart weaviate": servers["weaviate"].restart_server,
            "rolling deploy": deploy_rolling,
        }
        actions = ActionWorkload(externals, seed)
        async with asyncio.TaskGroup() as tasks:
            repaired = {name: with_hosts_restarted(fault) for name, fault in faults.items()}
            asking = tasks.create_task(run_faults_under_load(externals, repaired, seed, per_second))
            tasks.create_task(actions.run_scenarios(lambda _: not asking.done(), per_second / 4))
        await poll_until(RECOVERY_TIMEOUT_SECONDS, actions.is_settled, interval_seconds=1)
        counts = actions.count_results()
        counts.update(shares)
        return asking.result(), counts
