"""Faults of one machine that runs `deskcrew serve`, and of the services around it."""

import asyncio
import errno
import subprocess
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.faults.environment import FaultEnvironment, open_fault_environment
from benchmarks.faults.load import Fault, run_faults_under_load
from benchmarks.faults.process_kills import KILL_TARGETS, kill_child
from tests.fakes.anthropic.server import (
    NoResponse,
    ScriptedFailure,
    build_text_reply,
    generate_extractive_reply,
)

OUTAGE_SECONDS = 12
_DISK_MEGABYTES = 128
_DISCORD_UNKNOWN_ERROR = 4000


async def run_machine(
    directory: Path, seed: int, per_second: float, only: Collection[str] = ()
) -> dict[str, Counter[str]]:
    async with open_fault_environment(seed, ("slack", "discord", "telegram")) as externals:
        deployment = externals.create_deployment(directory)

        async def restart_redis() -> None:
            deployment.find_child_process("redis").terminate()

        faults: dict[str, Fault] = {
            **{
                f"kill {name}": partial(kill_child, deployment, name)
                for name in (*KILL_TARGETS, "indexing")
            },
            "restart redis": restart_redis,
            "model gives 429": partial(_fail_model, externals, ScriptedFailure(429, retry_after=2)),
            "model gives 529": partial(_fail_model, externals, ScriptedFailure(529)),
            "model cuts streams": partial(
                _fail_model, externals, build_text_reply("They are. " * 20, fault="cut")
            ),
            "model is silent": partial(_fail_model, externals, NoResponse()),
            "sockets drop": partial(_drop_sockets, externals),
            "sockets go silent": partial(_silence_sockets, externals),
        }
        with _mount_small_disk(deployment.data_directory) as mounted:
            if mounted:
                faults["disk is full"] = partial(_fill_disk, deployment.data_directory)
            else:
                print("disk is full: SKIPPED, since this user may not mount a tmpfs", flush=True)
            chosen = {k: v for k, v in faults.items() if not only or any(w in k for w in only)}
            if not chosen:
                raise SystemExit(f"No such fault. There are: {', '.join(faults)}")
            try:
                await deployment.start_server()
                return await run_faults_under_load(externals, chosen, seed, per_second)
            finally:
                await deployment.stop_server()


async def _fail_model(externals: FaultEnvironment, reply: Any) -> None:
    externals.model.default_responder = reply
    await asyncio.sleep(OUTAGE_SECONDS)
    externals.model.default_responder = generate_extractive_reply


async def _drop_sockets(externals: FaultEnvironment) -> None:
    """Telegram has no socket, only polls."""
    for _ in range(3):
        await asyncio.sleep(OUTAGE_SECONDS / 3)
        externals.slack.drop_sockets()
        await externals.harnesses["discord"].server.close_sockets(_DISCORD_UNKNOWN_ERROR)


async def _silence_sockets(externals: FaultEnvironment) -> None:
    for harness in externals.harnesses.values():
        harness.stall_connection()


@contextmanager
def _mount_small_disk(directory: Path) -> Iterator[bool]:
    """Mount a tmpfs on `directory`, and yield whether that was permitted."""
    directory.mkdir()
    options = f"size={_DISK_MEGABYTES}m,mode=700"
    try:
        mount = ["mount", "-t", "tmpfs", "-o", options, "tmpfs", str(directory)]
        mounted = subprocess.run(mount, capture_output=True).returncode == 0
    except FileNotFoundError:
        mounted = False
    try:
        yield mounted
    finally:
        if mounted:
            subprocess.run(["umount", str(directory)], check=True)


async def _fill_disk(directory: Path) -> None:
    if not directory.is_mount():
        raise RuntimeError(f"{directory} is on a real disk")
    filler_path = directory / "ballast"
    try:
        with filler_path.open("wb", buffering=0) as file:
            for _ in range(_DISK_MEGABYTES + 1):
                file.write(bytes(2**20))
        raise RuntimeError(f"{directory} did not fill up")
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        await asyncio.sleep(OUTAGE_SECONDS)
    finally:
        filler_path.unlink()
