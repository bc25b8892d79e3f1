"""Runs the web server on the gateway's event loop."""

import asyncio
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn

from adapters.transport.background_tasks import run_background_tasks
from bot.container import Container
from bot.errors import SetupError
from bot.web.app import build_app
from bot.web.notifications import ChangeNotifier

_BACKLOG = 2048
# Longer than the 60 s of common proxies, which would otherwise reuse a closing connection.
_KEEP_ALIVE_SECONDS = 75
_SHUTDOWN_TIMEOUT_SECONDS = 3


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no signal handlers: the process has its own, and more than this to stop."""
        yield


async def serve_console(
    container: Container, stop: asyncio.Event, listening: asyncio.Event
) -> None:
    """Serve until `stop` is set, then end open event streams. Set `listening` once bound."""
    notifier = ChangeNotifier(container.redis)
    server = _Server(
        uvicorn.Config(
            build_app(container, notifier),
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_graceful_shutdown=_SHUTDOWN_TIMEOUT_SECONDS,
        )
    )

    async def shut_down_on_stop() -> None:
        await stop.wait()
        notifier.close()
        server.should_exit = True

    with _create_listening_socket(
        container.settings.core.host, container.settings.core.port
    ) as listener:
        async with run_background_tasks(notifier.relay_changes(), shut_down_on_stop()):
            listening.set()
            await server.serve([listener])


def _create_listening_socket(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {host}:{port}. Set PORT to a free port, or check DESKCREW_HOST."
        ) from error
    # Connections inherit it. Without it, a response's body waits 40 ms behind its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
