"""`deskcrew serve` and `deskcrew worker`: several roles on one machine, under one supervisor."""

import asyncio
import signal
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from redis.asyncio import Redis
from redis.exceptions import RedisError

from adapters.transport.background_tasks import run_background_tasks
from bot.config.settings import Settings
from bot.errors import SETUP_ERROR_EXIT_CODE, ChildStartupError, SetupError
from bot.runtime.supervisor import (
    ParentPipe,
    open_parent_pipe,
    supervise_process,
    wrap_with_stdin_watchdog,
)
from bot.storage.embedded_redis import prepare_redis_command
from bot.storage.heartbeats import Role
from bot.storage.redis_connection import create_redis_client, is_redis_reachable, require_redis
from workers.jobs.error_handling import retry_on_redis_error


async def supervise_roles(
    settings: Settings,
    roles: Sequence[Role],
    wait_until_ready: Callable[[Redis], Awaitable[object]],
) -> None:
    """Run `roles` until SIGTERM or SIGINT. `wait_until_ready` returns once they are ready."""
    started = asyncio.Event()
    if main_task := asyncio.current_task():
        for signal_number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(signal_number, main_task.cancel)

    def is_startup_failure(exit_code: int) -> bool:
        return exit_code == SETUP_ERROR_EXIT_CODE and not started.is_set()

    child_command = [sys.executable, "-P", "-m", "bot.cli.main", "child"]
    with suppress(asyncio.CancelledError), open_parent_pipe() as supervisor_pipe:
        async with AsyncExitStack() as stack:
            redis = await stack.enter_async_context(create_redis_client(settings.core))
            held_pipes = []
            if settings.core.redis_url is None:
                held_pipes.append(
                    await stack.enter_async_context(run_embedded_redis(settings, redis))
                )
            else:
                await require_redis(redis, settings.core)
            children = (
                supervise_process(
                    role,
                    [*child_command, role],
                    stdin_pipe=supervisor_pipe,
                    held_pipes=held_pipes,
                    is_fatal_exit_code=is_startup_failure,
                )
                for role in roles
            )
            async with run_background_tasks(*children):
                await retry_on_redis_error(lambda: wait_until_ready(redis))
                started.set()
                await asyncio.Event().wait()


@asynccontextmanager
async def run_embedded_redis(settings: Settings, redis: Redis) -> AsyncIterator[ParentPipe]:
    """Run Redis under supervision, and yield the pipe that its clients must hold open.

    If this process is killed, Redis stops after every other holder of the pipe has exited.
    """
    redis_directory = settings.core.data_dir / "redis"
    command = wrap_with_stdin_watchdog(
        await asyncio.to_thread(prepare_redis_command, redis_directory)
    )
    try:
        lock = FileLock(redis_directory / "serve.lock").acquire(blocking=False)
    except Timeout as error:
        raise SetupError(
            f"Another Deskcrew is running on {settings.core.data_dir}. Stop it, or set "
            "DESKCREW_DATA_DIR to another directory."
        ) from error
    is_ready = asyncio.Event()

    def is_startup_failure(exit_code: int) -> bool:
        return exit_code > 0 and not is_ready.is_set()

    with lock, open_parent_pipe() as client_pipe:
        # With the lock held, any Redis on this socket was left by a killed supervisor.
        await _stop_orphaned_redis(redis, redis_directory)
        try:
            async with run_background_tasks(
                supervise_process(
                    "Redis", command, stdin_pipe=client_pipe, is_fatal_exit_code=is_startup_failure
                )
            ):
                while not await is_redis_reachable(redis):  # noqa: ASYNC110
                    await asyncio.sleep(0.02)
                is_ready.set()
                yield client_pipe
        except ChildStartupError as error:
            if is_ready.is_set():
                raise
            raise SetupError(
                f"Redis did not start; {redis_directory / 'redis.log'} says why. Free "
                "some space if the "
                "disk is full. If its file is damaged, restore a backup or run redis-check-aof."
            ) from error


async def _stop_orphaned_redis(redis: Redis, redis_directory: Path) -> None:
    """Stop it even while it loads its data, since two servers would write the same files."""
    try:
        await redis.shutdown()
    except RedisError as error:
        raise SetupError(
            f"An earlier Redis on {redis_directory} rejected SHUTDOWN. Stop its process."
        ) from error
