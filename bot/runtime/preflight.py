"""Finds configuration errors before any process starts, and reports them together."""

import os
import socket
from collections.abc import Collection, Iterator

from bot.config.policy import DEFAULT_COLLECTION
from bot.config.settings import Settings
from bot.errors import SetupError
from bot.storage.heartbeats import Role


def run_preflight_checks(settings: Settings, roles: Collection[Role], *, split: bool) -> None:
    """`split` means that the other roles run elsewhere."""
    errors = [
        *(_find_shared_service_errors(settings) if split else ()),
        *(find_directory_errors(settings) if "indexing" in roles else ()),
        *(_find_store_errors(settings) if {"desk", "indexing"} & set(roles) else ()),
        *(_find_port_errors(settings) if "gateway" in roles else ()),
    ]
    if errors:
        raise SetupError("\n".join(errors))
    ensure_data_directory(settings)


def ensure_data_directory(settings: Settings) -> None:
    directory = settings.core.data_dir
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        writable = os.access(directory, os.W_OK)
    except OSError:
        writable = False
    if not writable:
        raise SetupError(
            f"Cannot write to {directory}. Set DESKCREW_DATA_DIR to a writable directory."
        )


def require_directories(settings: Settings) -> None:
    if errors := list(find_directory_errors(settings)):
        raise SetupError("\n".join(errors))


def find_directory_errors(settings: Settings) -> Iterator[str]:
    for name, collection in settings.policy.collections.items():
        if collection.path and not collection.path.is_dir():
            is_override = name == DEFAULT_COLLECTION and settings.core.docs
            fix = "Name a document directory" if is_override else f"Correct collections.{name}.path"
            yield f"There is no directory {collection.path}. {fix}, or create it."


def _find_shared_service_errors(settings: Settings) -> Iterator[str]:
    if settings.core.redis_url is None:
        yield (
            "Separate processes communicate through Redis. Set REDIS_URL, or run "
            "plain `deskcrew serve`."
        )
    if settings.weaviate.url is None:
        yield "Separate processes share no disk. Set WEAVIATE_URL, or run plain `deskcrew serve`."


def _find_store_errors(settings: Settings) -> Iterator[str]:
    """Check only the TCP connection, so that the supervisor need not import the client."""
    if url := settings.weaviate.url:
        try:
            socket.create_connection(((url.host or "").strip("[]"), url.port), timeout=5).close()
        except OSError:
            yield (
                "Weaviate cannot be reached at WEAVIATE_URL. Start it or correct the URL; "
                "without WEAVIATE_URL, plain `deskcrew serve` keeps the index in its "
                "data directory."
            )


def _find_port_errors(settings: Settings) -> Iterator[str]:
    host, port = settings.core.host, settings.core.port
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        socket.create_server((host, port), family=family).close()
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        fix = "Set PORT to a free port, or check DESKCREW_HOST."
        yield f"Cannot listen on {host}:{port} ({cause}). {fix}"
