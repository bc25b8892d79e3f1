"""Slack's HTTP and Socket Mode transport: tokens, scopes, rate limits, retries and faults."""

import asyncio
import json
import math
import time
from collections import defaultdict, deque
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import yaml
from aiohttp import WSMsgType, web

from tests.fakes.slack import validation as rules
from tests.fakes.slack.state import Workspace
from tests.fakes.slack.validation import ApiError

BOT_TOKEN, APP_TOKEN = "xoxb-stand-in", "xapp-stand-in"

_MANIFEST = Path(__file__).resolve().parents[3] / "adapters" / "slack" / "manifest.yaml"
_ACKNOWLEDGE_TIMEOUT_SECONDS = 3


@dataclass
class Call:
    method: str
    """An API method, `response_url`, `upload` or `download`."""
    arguments: dict
    at: float = field(default_factory=time.monotonic)
    error: str | None = None


@dataclass
class Envelope:
    type: str
    payload: dict
    attempts: int = 0
    sent_at: float | None = None
    """`time.monotonic()` of its first delivery."""
    acknowledged_at: float | None = None
    acknowledged: asyncio.Event = field(default_factory=asyncio.Event)


class SlackTransport:
    """Scopes and event subscriptions are those of the product's own manifest."""

    def __init__(self, *, rate_limits=False, retry_delays=(0, 60, 300)):
        manifest = yaml.safe_load(_MANIFEST.read_text())
        self.scopes = set(manifest["oauth_config"]["scopes"]["bot"])
        self.subscriptions = set(manifest["settings"]["event_subscriptions"]["bot_events"])
        self.rate_limits = rate_limits
        self.retry_delays = retry_delays
        self.bot_token, self.app_token = BOT_TOKEN, APP_TOKEN
        self.workspace = Workspace()
        self.calls, self.envelopes, self.violations = [], [], []
        self.delays = {}
        """Seconds to wait before answering, by method."""
        self.connections = 0
        self._faults = defaultdict(deque)
        self._call_times = defaultdict(deque)
        self._tickets, self._tasks, self._open_transports = set(), set(), set()
        self._sockets, self._unacknowledged = [], {}
        self._changed = asyncio.Event()

    async def __aenter__(self):
        app = web.Application(client_max_size=2**30)
        app.router.add_route("*", "/api/{method}", self._handle_api_call)
        app.router.add_get("/socket/{ticket}", self._handle_socket)
        app.router.add_post("/respond/{id}", self._handle_response_url)
        app.router.add_post("/upload/{id}", self._handle_upload)
        app.router.add_get("/files/{id}", self._handle_download)
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0).start()
        self.url = self.workspace.url = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *_):
        for task in self._tasks:
            task.cancel()
        self.drop_sockets()
        await self._runner.cleanup()

    @property
    def environment(self):
        return {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_API_URL": f"{self.url}/api/",
        }

    def get_calls(self, method):
        return [call for call in self.calls if call.method == method]

    async def wait_until(self, condition, seconds=30):
        """Return the first truthy result of `condition`, evaluated after each action of the bot."""
        async with asyncio.timeout(seconds):
            while not (value := condition()):
                await self._changed.wait()
        return value

    async def wait_for_connection(self, seconds=60):
        await self.wait_until(lambda: self._sockets, seconds)

    def fail_next(self, method, fault, *, times=1, retry_after=1):
        """`fault` is an HTTP status, a Slack error code, `drop` (the connection, before the call
        takes effect) or `lose` (the result, after it did)."""
        self._faults[method].extend([(fault, retry_after)] * times)

    def stall_connection(self):
        """Open sockets stay open, but nothing more is sent or answered on them."""
        self._sockets.clear()

    def drop_sockets(self):
        self._sockets.clear()
        for transport in self._open_transports:
            transport.abort()

    async def request_reconnect(self):
        for socket in list(self._sockets):
            self._sockets.remove(socket)
            await socket.send_json({"type": "disconnect", "reason": "refresh_requested"})

    async def deliver_envelope(self, kind, payload):
        """Events are retried until they are acknowledged. Commands and clicks are sent once."""
        envelope = Envelope(kind, payload)
        self.envelopes.append(envelope)
        await self._send_envelope(envelope)
        if kind == "events_api":
            task = asyncio.create_task(self._retry_envelope(envelope))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        return envelope

    async def _send_envelope(self, envelope):
        frame = {"type": envelope.type, "envelope_id": self.workspace.generate_id("envelope-")}
        frame |= {"payload": envelope.payload, "retry_attempt": envelope.attempts}
        envelope.attempts += 1
        envelope.sent_at = envelope.sent_at or time.monotonic()
        if self._sockets:
            self._unacknowledged[frame["envelope_id"]] = envelope
            with suppress(ConnectionError):
                await self._sockets[len(self.envelopes) % len(self._sockets)].send_json(frame)

    async def _retry_envelope(self, envelope):
        for delay in self.retry_delays:
            with suppress(TimeoutError):
                async with asyncio.timeout(_ACKNOWLEDGE_TIMEOUT_SECONDS + delay):
                    await envelope.acknowledged.wait()
                    return
            await self._send_envelope(envelope)

    def _notify_waiters(self):
        self._changed.set()
        self._changed = asyncio.Event()

    async def _handle_socket(self, request):
        if request.match_info["ticket"] not in self._tickets or len(self._sockets) >= 10:
            raise web.HTTPUnauthorized
        self._tickets.remove(request.match_info["ticket"])
        socket, transport = web.WebSocketResponse(autoping=False), request.transport
        await socket.prepare(request)
        await socket.send_json({"type": "hello"})
        self._sockets.append(socket)
        self._open_transports.add(transport)
        self.connections += 1
        self._notify_waiters()
        try:
            async for frame in socket:
                if socket not in self._sockets:
                    continue
                if frame.type == WSMsgType.PING:
                    await socket.pong(frame.data)
                elif frame.type == WSMsgType.TEXT:
                    envelope = self._unacknowledged.pop(frame.json()["envelope_id"])
                    envelope.acknowledged_at = envelope.acknowledged_at or time.monotonic()
                    envelope.acknowledged.set()
                    self._notify_waiters()
        finally:
            self._open_transports.discard(transport)
            if socket in self._sockets:
                self._sockets.remove(socket)
        return socket

    async def _handle_api_call(self, request):
        method, as_json = request.match_info["method"], request.content_type == "application/json"
        arguments = dict(request.query) | (
            await request.json() if as_json else dict(await request.post())
        )
        for name in ("blocks", "metadata", "view", "files"):
            if isinstance(arguments.get(name), str):
                arguments[name] = json.loads(arguments[name])
        token = arguments.pop(
            "token", request.headers.get("Authorization", "").removeprefix("Bearer ")
        )

        def execute_method():
            rules.require_condition(method in rules.METHODS, "no such method", "unknown_method")
            self._authorize_call(method, token)
            rules.check_against_spec(method, arguments, as_json)
            self._enforce_rate_limit(method, arguments)
            if method == "apps.connections.open":
                self._tickets.add(ticket := self.workspace.generate_id("ticket-"))
                return {"url": f"{self.url.replace('http', 'ws')}/socket/{ticket}"}
            return getattr(self.workspace, method.replace(".", "_"))(arguments)

        return await self._execute_call(
            request, Call(method, arguments), execute_method, error_status=200
        )

    async def _handle_response_url(self, request):
        body, url = await request.json(), self.workspace.response_urls[request.match_info["id"]]
        call = Call("response_url", body)
        return await self._execute_call(
            request, call, lambda: self.workspace.handle_response_url(url, body), 404
        )

    async def _handle_upload(self, request):
        files, file_id, data = self.workspace.files, request.match_info["id"], await request.read()

        def store_file():
            files[file_id] = (files[file_id][0], data)

        return await self._execute_call(request, Call("upload", {}), store_file, 500)

    async def _handle_download(self, request):
        self.calls.append(Call("download", {}))
        file, data = self.workspace.files[request.match_info["id"]]
        signed_in = request.headers.get("Authorization") == f"Bearer {self.bot_token}"
        if not signed_in or "files:read" not in self.scopes:
            return web.Response(
                text="<!DOCTYPE html><title>Sign in</title>", content_type="text/html"
            )
        return web.Response(body=data, content_type=file["mimetype"])

    async def _execute_call(self, request, call, execute, error_status):
        self.calls.append(call)
        if call.method in self.delays:
            await asyncio.sleep(self.delays[call.method])
        faults = self._faults[call.method]
        fault, retry_after = faults.popleft() if faults else (None, None)
        status, headers = 200, {"X-OAuth-Scopes": ",".join(sorted(self.scopes))}
        try:
            if fault == 429:
                raise ApiError("ratelimited", retry_after=retry_after)
            if isinstance(fault, int):
                return web.Response(
                    status=fault, text="<html>Oops</html>", content_type="text/html"
                )
            if fault not in (None, "lose"):
                raise ApiError(fault)
            response_body = {"ok": True} | (execute() or {})
        except ApiError as error:
            call.error, status = error.code, error_status
            response_body = {"ok": False, "error": error.code} | error.extra
            if error.violation:
                self.violations.append(f"{call.method}: {error.violation}")
            if "retry_after" in response_body:
                status, headers["Retry-After"] = 429, str(response_body.pop("retry_after"))
        finally:
            self._notify_waiters()
        if fault in ("drop", "lose") and request.transport:
            request.transport.abort()
        return web.json_response(response_body, status=status, headers=headers)

    def _authorize_call(self, method, token):
        if token != (self.app_token if method == "apps.connections.open" else self.bot_token):
            is_known_token = token in (self.app_token, self.bot_token)
            raise ApiError("not_allowed_token_type" if is_known_token else "invalid_auth")
        required_scopes = rules.METHODS[method][1]
        if required_scopes and self.scopes.isdisjoint(required_scopes):
            raise ApiError("missing_scope", needed=",".join(required_scopes))

    def _enforce_rate_limit(self, method, arguments):
        key, limit, window_seconds = method, rules.METHODS[method][0], 60
        if method == "chat.postMessage":
            # One a second in each channel, with a short burst allowed.
            key, limit, window_seconds = (method, arguments["channel"]), 3, 3
        if not self.rate_limits or limit is None:
            return
        call_times, now = self._call_times[key], time.monotonic()
        while call_times and call_times[0] <= now - window_seconds:
            call_times.popleft()
        if len(call_times) >= limit:
            raise ApiError(
                "ratelimited", retry_after=math.ceil(call_times[0] + window_seconds - now)
            )
        call_times.append(now)
