"""Restarts child processes that exit, and leaves no orphan."""

import asyncio
import logging
import os
import signal
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from adapters.transport.retry import reconnect_forever
from bot.errors import ChildStartupError

logger = logging.getLogger(__name__)

_SHUTDOWN_TIMEOUT_SECONDS = 40
_MIN_STABLE_SECONDS = 20
_MIN_RESTART_DELAY_SECONDS = 0.1
_MAX_RESTART_DELAY_SECONDS = 10
_STDIN_WATCHDOG_SCRIPT = 'exec 3<&0; (read -r _ <&3; kill 0) & exec "$@" 3<&-'


class ParentPipe(NamedTuple):
    """A pipe without data. Its reader gets EOF once every holder has exited, even by SIGKILL."""

    read_fd: int
    write_fd: int


@contextmanager
def open_parent_pipe() -> Iterator[ParentPipe]:
    pipe = ParentPipe(*os.pipe())
    try:
        yield pipe
    finally:
        os.close(pipe.read_fd)
        os.close(pipe.write_fd)


def wrap_with_stdin_watchdog(command: Sequence[str]) -> list[str]:
    """Wrap `command` so that it receives SIGTERM when its standard input reaches EOF."""
    return ["/bin/sh", "-c", _STDIN_WATCHDOG_SCRIPT, "sh", *command]


async def supervise_process(
    name: str,
    command: Sequence[str],
    *,
    stdin_pipe: ParentPipe,
    held_pipes: Sequence[ParentPipe] = (),
    is_fatal_exit_code: Callable[[int], bool],
) -> None:
    """Restart `command` whenever it exits. When cancelled, send SIGTERM and wait for its exit.

    The child inherits the write ends of `held_pipes`. Raise `ChildStartupError` for an exit code
    that `is_fatal_exit_code` accepts.
    """

    async def run_child() -> int:
        process = await asyncio.create_subprocess_exec(
            *command,
            stdin=stdin_pipe.read_fd,
            pass_fds=[pipe.write_fd for pipe in held_pipes],
            # Ctrl-C reaches only the supervisor, which stops Redis after its clients.
            start_new_session=True,
        )
        try:
            exit_code = await process.wait()
        finally:
            await _stop_process(process)
        if is_fatal_exit_code(exit_code):
            raise ChildStartupError(name)
        logger.error("The %s process ended with status %d; restarting it", name, exit_code)
        return exit_code

    async def run_until_child_exits_by_itself() -> None:
        # SIGKILL comes from outside and does not indicate a crash loop, so it gets no backoff.
        while await run_child() == -signal.SIGKILL:  # noqa: ASYNC110
            await asyncio.sleep(_MIN_RESTART_DELAY_SECONDS)

    await reconnect_forever(
        run_until_child_exits_by_itself,
        min_delay_seconds=_MIN_RESTART_DELAY_SECONDS,
        max_delay_seconds=_MAX_RESTART_DELAY_SECONDS,
        stable_seconds=_MIN_STABLE_SECONDS,
    )


async def _stop_process(process: asyncio.subprocess.Process) -> None:
    try:
        with suppress(ProcessLookupError, TimeoutError):
            process.terminate()
            async with asyncio.timeout(_SHUTDOWN_TIMEOUT_SECONDS):
                await process.wait()
    finally:
        # Kill the process group, which includes a killed child's parser subprocesses.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        await process.wait()
