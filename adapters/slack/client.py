"""A Slack Web API client that translates errors and disables the SDK's retries."""

import logging
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, cast

import aiohttp
from pydantic import SecretStr
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from adapters.core.errors import (
    MisconfiguredError,
    PlatformError,
    RetryLaterError,
    UndeliverableError,
)
from adapters.slack.settings import SlackSettings

Json = dict[str, Any]

_TIMEOUT = aiohttp.ClientTimeout(total=30, connect=10)
_TOKEN_HINTS = {
    "SLACK_BOT_TOKEN": "Copy the Bot User OAuth Token (xoxb-…) from the app's OAuth & Permissions.",
    "SLACK_APP_TOKEN": (
        "Generate an app-level token (xapp-…) with connections:write in the app's "
        "Basic Information."
    ),
}
_TOKEN_ERRORS = frozenset({
    "account_inactive", "invalid_auth", "not_allowed_token_type", "not_authed", "token_expired",
    "token_revoked",
})  # fmt: skip
_TRANSIENT_ERRORS = frozenset({
    "external_channel_migrating", "fatal_error", "fetch_members_failed", "internal_error",
    "org_login_required", "rate_limited", "ratelimited", "request_timeout", "service_unavailable",
    "team_added_to_org", "update_failed",
})  # fmt: skip


class SlackRequestError(UndeliverableError):
    """Slack rejected the request with the error `code`."""

    def __init__(self, method: str, code: str) -> None:
        super().__init__(f"Slack refused {method}: {code}")
        self.code = code


class RateLimitedError(RetryLaterError):
    """HTTP 429. Unlike after an outage, the call is known to have had no effect."""


@dataclass(frozen=True)
class BotIdentity:
    """The bot, and the workspace that it serves."""

    user: str
    name: str
    team: str
    workspace: str
    scopes: frozenset[str]


def configure_sdk_logger() -> logging.Logger:
    """Return the SDKs' logger. Below level ERROR they log whole payloads, including user text."""
    sdk_logger = logging.getLogger("adapters.slack.sdk")
    sdk_logger.setLevel(logging.ERROR)
    sdk_logger.addFilter(_redact_ticket)
    return sdk_logger


def _redact_ticket(record: logging.LogRecord) -> bool:
    """Redact the socket URL's ticket, a credential that the SDK's connection errors include."""
    record.msg = re.sub(r"ticket=[^&\s'\"]+", "ticket=…", record.getMessage())
    record.args = record.exc_info = None
    return True


class SlackClient:
    def __init__(self, settings: SlackSettings, session: aiohttp.ClientSession) -> None:
        self.settings = settings
        self.session = session
        # By default the SDK resends after a dropped connection, which would post twice.
        self.client = AsyncWebClient(
            base_url=str(settings.api_url),
            session=session,
            retry_handlers=[],
            logger=configure_sdk_logger(),
        )

    @property
    def bot_token(self) -> str:
        return _validate_token("SLACK_BOT_TOKEN", self.settings.bot_token)

    @property
    def app_token(self) -> str:
        return _validate_token("SLACK_APP_TOKEN", self.settings.app_token)

    async def call_method(self, method: str, **arguments: Any) -> Json:
        """Call the Web API `method`, omitting the arguments that are None."""
        return cast(Json, (await self._send_request(method, **arguments)).data)

    async def _send_request(self, method: str, **arguments: Any) -> AsyncSlackResponse:
        parameters = {name: value for name, value in arguments.items() if value is not None}
        # Every method accepts form encoding, but only those with nested arguments accept JSON.
        has_nested_arguments = any(isinstance(value, dict | list) for value in parameters.values())
        with _translate_api_errors(method, "SLACK_BOT_TOKEN"):
            return await self.client.api_call(
                method,
                json=parameters if has_nested_arguments else None,
                data=None if has_nested_arguments else parameters,
                headers={"Authorization": f"Bearer {self.bot_token}"},
            )

    async def fetch_identity(self) -> BotIdentity:
        try:
            payload = await self._send_request("auth.test")
        except SlackRequestError as error:
            raise MisconfiguredError(
                f"{error}. Check SLACK_BOT_TOKEN, and that SLACK_API_URL is unset or Slack's API."
            ) from error
        if not payload.get("bot_id"):
            raise _build_token_error("SLACK_BOT_TOKEN", "is not a bot's token")
        scopes = frozenset(map(str.strip, payload.headers.get("x-oauth-scopes", "").split(",")))
        return BotIdentity(
            user=payload["user_id"],
            name=payload.get("user", ""),
            team=payload["team_id"],
            workspace=payload.get("team", ""),
            scopes=scopes,
        )

    async def request_socket_url(self) -> str:
        try:
            with _translate_api_errors("apps.connections.open", "SLACK_APP_TOKEN"):
                return str(
                    (await self.client.apps_connections_open(app_token=self.app_token))["url"]
                )
        except SlackRequestError as error:
            raise _build_token_error("SLACK_APP_TOKEN", f"was refused ({error.code})") from error

    async def post_to_url(self, url: str, operation: str, **body: Any) -> None:
        """POST to a `response_url` or an upload URL, which takes no token."""
        with translate_network_errors(operation):
            async with self.session.post(
                url, allow_redirects=False, proxy=self.client.proxy, **body
            ) as response:
                await response.read()
                if response.status != 200:
                    raise build_http_error(operation, response.status, response.headers)


@asynccontextmanager
async def open_client(settings: SlackSettings) -> AsyncIterator[SlackClient]:
    async with aiohttp.ClientSession(timeout=_TIMEOUT) as session:
        yield SlackClient(settings, session)


@contextmanager
def translate_network_errors(operation: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientError, TimeoutError) as error:
        raise RetryLaterError(
            f"No response from Slack to {operation}: {type(error).__name__}"
        ) from error


def build_http_error(operation: str, status: int, headers: Mapping[str, str]) -> PlatformError:
    if status == 429 or status >= 500:
        retry_after = headers.get("Retry-After", "")
        delay = float(retry_after) if retry_after.isdigit() else None
        error_class = RateLimitedError if status == 429 else RetryLaterError
        return error_class(f"Slack answered {operation} with HTTP {status}", delay)
    return SlackRequestError(operation, f"HTTP {status}")


@contextmanager
def _translate_api_errors(method: str, setting: str) -> Iterator[None]:
    try:
        with translate_network_errors(method):
            yield
    except SlackApiError as error:
        raise _classify_api_error(error.response, method, setting) from error


def _classify_api_error(response: object, method: str, setting: str) -> PlatformError:
    if not isinstance(response, AsyncSlackResponse):
        return RetryLaterError(f"Slack's response to {method} was truncated")
    if response.status_code != 200:
        return build_http_error(method, response.status_code, response.headers)
    payload = response.data if isinstance(response.data, dict) else {}
    code = payload.get("error", "invalid API response")
    if code in _TRANSIENT_ERRORS:
        return RetryLaterError(f"Slack failed to execute {method}: {code}")
    if code == "missing_scope" and setting == "SLACK_BOT_TOKEN":
        return MisconfiguredError(
            format_missing_scope_message(payload.get("needed", f"for {method}"))
        )
    if code in _TOKEN_ERRORS:
        return _build_token_error(setting, f"was refused ({code})")
    return SlackRequestError(method, code)


def format_missing_scope_message(scopes: str) -> str:
    return (
        f"SLACK_BOT_TOKEN lacks the scope {scopes}. "
        "Add it in the app's OAuth & Permissions, then reinstall the app."
    )


def _validate_token(setting: str, secret: SecretStr | None) -> str:
    token = secret.get_secret_value().strip() if secret else ""
    if not token:
        raise _build_token_error(setting, "is not set")
    if not (token.isascii() and token.isprintable()):
        raise _build_token_error(setting, "holds characters that no token has")
    return token


def _build_token_error(setting: str, problem: str) -> MisconfiguredError:
    return MisconfiguredError(f"{setting} {problem}. {_TOKEN_HINTS[setting]}")
