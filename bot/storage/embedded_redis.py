"""Installs and configures the Redis server that runs when `REDIS_URL` is unset."""

import asyncio
import hashlib
import os
import shutil
import sys
import tempfile
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from bot.errors import SetupError

_CONDA_PACKAGE = "redis-server >=7.2,<9"


def find_or_install_redis_server() -> Path:
    """Return `redis-server` from PATH, or else install conda-forge's into the user's cache."""
    if on_path := shutil.which("redis-server"):
        return Path(on_path)
    prefix = user_cache_path("deskcrew", ensure_exists=True) / "redis"
    installed = prefix / ".installed"
    with FileLock(prefix.with_suffix(".lock")):
        if not installed.exists():
            print(f"Installing Redis from conda-forge into {prefix} (once)…", file=sys.stderr)
            try:
                asyncio.run(_install_redis(prefix))
            except Exception as error:  # rattler's errors share no base class
                raise SetupError(
                    f"Redis could not be installed ({error}). Put redis-server on PATH, "
                    "or set REDIS_URL to a running Redis."
                ) from error
            installed.touch()
    return prefix / "bin" / "redis-server"


async def _install_redis(prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(
        ["conda-forge"], [_CONDA_PACKAGE], virtual_packages=VirtualPackage.detect()
    )
    await install(records, prefix, show_progress=sys.stderr.isatty())


def prepare_socket_path(redis_directory: Path) -> Path:
    """Return the socket path for `redis_directory`, and create its private parent directory.

    It is outside `redis_directory`, because a socket path is limited to about 100 bytes. It ignores
    TMPDIR, which often differs between a service and a shell.
    """
    base = Path("/tmp") if Path("/tmp").is_dir() else Path(tempfile.gettempdir())  # noqa: S108
    socket_directory = base / f"deskcrew-{os.getuid()}"
    socket_directory.mkdir(mode=0o700, exist_ok=True)
    status = socket_directory.lstat()
    if status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise SetupError(
            f"{socket_directory} must be owned by this user with mode 0700. Remove "
            "it, or set REDIS_URL."
        )
    return (
        socket_directory
        / f"{hashlib.sha256(os.fsencode(redis_directory.resolve())).hexdigest()[:16]}.sock"
    )


def get_embedded_redis_url(redis_directory: Path) -> str:
    return f"unix://{prepare_socket_path(redis_directory)}"


def prepare_redis_command(redis_directory: Path, *, fsync: bool = True) -> list[str]:
    """Create `redis_directory` and return the command line. `fsync` syncs before each reply."""
    redis_directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    options = {
        "port": "0",
        "unixsocket": str(prepare_socket_path(redis_directory)),
        "unixsocketperm": "600",
        "dir": str(redis_directory.resolve()),
        "appendonly": "yes",
        "appendfsync": "always" if fsync else "no",
        # An RDB preamble would copy deleted stream entries into each rewritten file.
        "aof-use-rdb-preamble": "no",
        "save": "",
        "maxmemory-policy": "noeviction",
        "loglevel": "warning",
        "logfile": "redis.log",
    }
    flags = [word for name, value in options.items() for word in (f"--{name}", value)]
    return [str(find_or_install_redis_server()), *flags]
