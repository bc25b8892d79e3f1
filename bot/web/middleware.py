"""Rejects cross-origin requests, adds security headers, and formats unhandled errors."""

import logging
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from adapters.core.events import MAX_ATTACHMENT_BYTES
from bot.config.settings import Settings, is_loopback
from bot.telemetry.spans import start_span
from bot.web.errors import build_error_response

logger = logging.getLogger(__name__)

MAX_BODY_BYTES = 1024 * 1024

_BODY_TOO_LARGE_MESSAGE = (
    f"A body may be at most {MAX_BODY_BYTES // 2**20} MB, "
    f"and an upload {MAX_ATTACHMENT_BYTES // 2**20} MB."
)
_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_SECURITY_HEADERS = [
    (b"content-security-policy", _CONTENT_SECURITY_POLICY.encode()),
    (b"x-frame-options", b"DENY"),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"same-origin"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
]


class SecurityMiddleware:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._public_url = settings.policy.console.url or ""
        self._on_loopback = is_loopback(settings.core.host)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        is_api, has_started, is_replaced = scope["path"].startswith("/api/"), False, False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                has_started = True
                cache_header = (b"cache-control", b"no-store" if is_api else b"no-cache")
                message["headers"] = [*message.get("headers", ()), *_SECURITY_HEADERS, cache_header]
            await send(message)

        async def send_with_size_error(message: Message) -> None:
            """Replace Starlette's 413 response, which is plain text and omits the limit."""
            nonlocal is_replaced
            if message.get("status") == 413:
                is_replaced = True
                await build_error_response(413, _BODY_TOO_LARGE_MESSAGE)(
                    scope, receive, send_with_headers
                )
            elif not is_replaced:
                await send_with_headers(message)

        headers, app = Headers(scope=scope), self._app
        if not self._is_allowed_host(headers.get("host", "")):
            app = build_error_response(400, "Unknown host name. Behind a proxy, set console.url.")
        elif is_api and self._is_cross_origin(headers):
            app = build_error_response(403, "Requests from other sites are refused.")
        try:
            with suppress(ClientDisconnect):
                await app(scope, receive, send_with_size_error)
        except Exception:
            with start_span("failed request", {}) as trace_id:
                logger.exception("An HTTP request failed")
            if not has_started:
                failure = build_error_response(500, f"Something went wrong. Reference: {trace_id}")
                await failure(scope, receive, send_with_headers)

    def _is_allowed_host(self, host: str) -> bool:
        """Prevent DNS rebinding. Off loopback, every request needs a token, bound to its origin."""
        if not self._on_loopback:
            return True
        with suppress(ValueError):
            if name := urlsplit(f"//{host}").hostname:
                return is_loopback(name) or name == urlsplit(self._public_url).hostname
        return False

    def _is_cross_origin(self, headers: Headers) -> bool:
        """Another port is another origin. Non-browser clients send neither header."""
        if headers.get("sec-fetch-site") not in (None, "same-origin", "none"):
            return True
        origin, host = headers.get("origin"), headers.get("host")
        return origin not in (None, f"http://{host}", f"https://{host}", self._public_url or None)
