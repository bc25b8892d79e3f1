"""Serves an ASGI application on loopback, inside the running event loop."""

import asyncio
import socket
from contextlib import asynccontextmanager, nullcontext

import uvicorn
from starlette.responses import Response


@asynccontextmanager
async def run_asgi_server(build, *, port=0, token=None):
    """Yields the server's URL, which `build` is given too. With `token`, it requires that."""
    with socket.create_server(("127.0.0.1", port)) as listener:
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        app = build(url)

        async def serve_with_authorization(scope, receive, send):
            given = dict(scope.get("headers", ())).get(b"authorization", b"").decode()
            refused = token and scope["type"] == "http" and given != f"Bearer {token}"
            await (Response(status_code=401) if refused else app)(scope, receive, send)

        server = uvicorn.Server(
            uvicorn.Config(
                serve_with_authorization, log_config=None, ws="none", timeout_graceful_shutdown=0
            )
        )
        server.capture_signals = nullcontext
        task = asyncio.create_task(server.serve([listener]))
        while not (server.started or task.done()):
            await asyncio.sleep(0.01)
        try:
            yield url
        finally:
            server.should_exit = True
            await task
