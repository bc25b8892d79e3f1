"""An OTLP receiver and a Sentry on loopback. Both parse what they get with the real libraries."""

import json
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.test_utils import TestServer
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from sentry_sdk.envelope import Envelope


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    role: str
    scope: str
    attributes: dict
    links: list
    failed: bool


@dataclass
class FakeReceivers:
    port: int = 0
    spans: list = field(default_factory=list)
    events: list = field(default_factory=list)
    bodies: list = field(default_factory=list)
    """Everything that arrived at any path, uncompressed."""
    rejected_count: int = 0

    @property
    def environment(self):
        return {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.port}/otel",
            "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20a2V5",
            "OTEL_BSP_SCHEDULE_DELAY": "100",
            "SENTRY_DSN": f"http://key@127.0.0.1:{self.port}/1",
        }

    def find_spans(self, prefix, trace=None):
        return [s for s in self.spans if s.name.startswith(prefix) and trace in (None, s.trace)]

    async def handle_request(self, request):
        self.bodies.append(body := await request.read())
        if request.path == "/api/1/envelope/":
            self.events += filter(None, (i.get_event() for i in Envelope.deserialize(body).items))
        elif (request.path, request.headers.get("Authorization")) == (
            "/otel/v1/traces",
            "Basic a2V5",
        ):
            self.spans += _parse_spans(ExportTraceServiceRequest.FromString(body))
        else:
            self.rejected_count += 1
            raise web.HTTPUnauthorized
        return web.Response()


@asynccontextmanager
async def open_receivers():
    receivers, app = FakeReceivers(), web.Application()
    app.router.add_post("/{path:.*}", receivers.handle_request)
    async with TestServer(app, host="127.0.0.1") as server:
        receivers.port = server.port
        yield receivers


def parse_log_lines(output):
    return [json.loads(line) for line in output.splitlines() if line.startswith("{")]


def _parse_spans(request):
    return [
        Span(
            name=span.name,
            trace=span.trace_id.hex(),
            id=span.span_id.hex(),
            parent=span.parent_span_id.hex(),
            role=_parse_attributes(process.resource.attributes)["deskcrew.role"],
            scope=scoped.scope.name,
            attributes=_parse_attributes(span.attributes),
            links=[link.trace_id.hex() for link in span.links],
            failed=span.status.code == span.status.STATUS_CODE_ERROR,
        )
        for process in request.resource_spans
        for scoped in process.scope_spans
        for span in scoped.spans
    ]


def _parse_attributes(pairs):
    return {pair.key: getattr(pair.value, pair.value.WhichOneof("value")) for pair in pairs}
