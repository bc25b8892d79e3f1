"""A fake HTTP service on loopback that records requests and returns scripted responses."""

from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import RawTestServer


@dataclass
class FakeHttpService:
    url: str = ""
    requests: list = field(default_factory=list)
    bodies: list = field(default_factory=list)
    routes: dict = field(default_factory=dict)
    """Paths and their async handlers. Any other path takes the next of `statuses`, or 200."""
    statuses: list = field(default_factory=list)
    """None drops the connection once the request has been read."""

    async def handle_request(self, request):
        self.requests.append(request)
        self.bodies.append(await request.json() if request.body_exists else None)
        if request.path in self.routes:
            return await self.routes[request.path](request)
        status = self.statuses.pop(0) if self.statuses else 200
        if status is None:
            request.transport.abort()
        return web.Response(status=status or 200, text="done")

    def add_route(self, path, **response):
        async def build_response(request):
            return web.Response(**response)

        self.routes[path] = build_response


@asynccontextmanager
async def run_http_service():
    service = FakeHttpService()
    async with RawTestServer(service.handle_request, host="127.0.0.1") as server:
        service.url = f"http://127.0.0.1:{server.port}"
        yield service
