"""The `[tools]` table and the `SMTP_` variables."""

import re
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    BaseModel,
    Field,
    HttpUrl,
    JsonValue,
    NameEmail,
    SecretStr,
    StringConstraints,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

TOOL_NAME_PATTERN = r"^[A-Za-z0-9_-]{1,64}$"
PLACEHOLDER = re.compile(r"\{([A-Za-z_][A-Za-z0-9_.]*)\}")
_ALLOWLIST_ENTRY_PATTERN = r"(https?://)?((\*\.)?[\w.-]+|\[[0-9a-f:]+\])(:\d{1,5})?(/[^*?#\s]*)?"
REQUESTER_PLACEHOLDERS = frozenset({"asker.id", "asker.name"})

ToolName = Annotated[str, StringConstraints(pattern=TOOL_NAME_PATTERN)]
ArgumentName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_]{0,63}$")]
VariableName = Annotated[str, StringConstraints(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
Grantee = Annotated[str, StringConstraints(pattern=r"^[a-z]+:.+$")]
ScalarType = Literal["string", "integer", "number", "boolean"]


class SmtpSettings(BaseSettings):
    """The mail server of `send_email`. Without a host, mail is written to `outbox/`."""

    model_config = SettingsConfigDict(
        env_prefix="SMTP_", env_ignore_empty=True, extra="ignore", frozen=True
    )

    host: str | None = Field(default=None, description="The mail server's name.")
    port: int | None = Field(
        default=None, gt=0, lt=65536, description="By default 587, 465 for `tls`, 25 for `none`."
    )
    security: Literal["starttls", "tls", "none"] | None = Field(
        default=None, description="By default `starttls`, which is then required; `tls` on 465."
    )
    username: str | None = Field(default=None, description="The account to log in as.")
    password: SecretStr | None = Field(default=None, description="That account's password.")
    sender: NameEmail | None = Field(
        default=None,
        description="The From address, as in `Help <help@example.com>`; by default the username.",
    )
    ca_file: str | None = Field(
        default=None, description="A PEM file of authorities to trust instead of the system's."
    )

    @model_validator(mode="after")
    def _require_complete_settings(self) -> Self:
        if self.host and not self.sender and "@" not in (self.username or ""):
            raise ValueError("Set SMTP_SENDER to the address that mail is sent from.")
        if (self.username is None) != (self.password is None):
            raise ValueError("Set both SMTP_USERNAME and SMTP_PASSWORD, or neither.")
        if self.username and not self.host:
            raise ValueError("Set SMTP_HOST, or unset SMTP_USERNAME and SMTP_PASSWORD.")
        return self


class ArgumentSettings(BaseModel, frozen=True, extra="forbid"):
    """One argument of an HTTP tool."""

    type: ScalarType | Literal["array"] = Field(default="string", description="Its JSON type.")
    items: ScalarType = Field(default="string", description="The type of an array's items.")
    description: str = Field(default="", description="What the model is told about it.")
    required: bool = Field(default=True, description="Whether it must be given, if no default.")
    default: JsonValue = Field(default=None, description="Used when it is not given.")
    choices: tuple[str | int, ...] = Field(default=(), description="The only values allowed.")
    pattern: re.Pattern[str] | None = Field(
        default=None, description="A regular expression that the whole of a string must match."
    )
    minimum: float | None = Field(default=None, description="The smallest number allowed.")
    maximum: float | None = Field(default=None, description="The largest number allowed.")


class RemoteSettings(BaseModel, frozen=True, extra="forbid"):
    """The settings that HTTP, MCP and A2A tools share."""

    token_env: VariableName | None = Field(
        default=None, description="The environment variable that holds a bearer token."
    )
    headers_env: dict[str, VariableName] = Field(
        default={}, description="Secret headers: each name, and the variable that holds its value."
    )
    personal: bool = Field(
        default=False,
        description="Results are about the requester, and appear only in private replies.",
    )
    timeout_seconds: float = Field(default=20, gt=0, le=600, description="The timeout of one call.")


class HttpToolSettings(RemoteSettings, frozen=True):
    """One `[tools.http.NAME]` table."""

    description: str = Field(min_length=1, description="Tells the model when to use the tool.")
    url: str = Field(description="May hold `{argument}` and `{asker.id}` after the host.")
    method: Literal["GET", "POST", "PUT", "PATCH", "DELETE"] = Field(
        default="GET", description="The HTTP method."
    )
    arguments: dict[ArgumentName, ArgumentSettings] = Field(
        default={},
        description="Those that no placeholder names go into the query (GET, DELETE) or the body.",
    )
    headers: dict[str, str] = Field(default={}, description="Values may hold placeholders.")
    body: dict[str, JsonValue] | None = Field(
        default=None, description="The JSON body. Its strings may hold placeholders."
    )
    read_only: bool = Field(default=False, description="It changes nothing, so needs no approval.")
    idempotent: bool = Field(
        default=False,
        description="The service honours the idempotency header, so retries are safe.",
    )
    idempotency_header: str = Field(
        default="Idempotency-Key", description="The header that carries an action's key."
    )

    @model_validator(mode="after")
    def _validate_placeholders(self) -> Self:
        parts = urlsplit(self.url)
        if parts.scheme not in ("http", "https") or not parts.hostname or "{" in parts.netloc:
            raise ValueError("url must start with http:// or https:// and a fixed host.")
        if unknown := self.placeholders - self.arguments.keys() - REQUESTER_PLACEHOLDERS:
            raise ValueError(f"Declare {', '.join(sorted(unknown))} under arguments.")
        for name in set(PLACEHOLDER.findall(parts.path)) & self.arguments.keys():
            if not self.arguments[name].required and self.arguments[name].default is None:
                raise ValueError(
                    f"{name} is in the path, so it must be required or have a default."
                )
        return self

    @property
    def placeholders(self) -> set[str]:
        return set(PLACEHOLDER.findall(repr((self.url, self.headers, self.body))))


class McpServerSettings(RemoteSettings, frozen=True):
    """One `[tools.mcp.NAME]` table. The server's tool `x` is offered as `NAME_x`."""

    command: tuple[str, ...] = Field(default=(), description="A stdio server and its arguments.")
    url: HttpUrl | None = Field(default=None, description="A Streamable HTTP server's endpoint.")
    pass_env: tuple[VariableName, ...] = Field(
        default=(),
        description="Variables that a stdio server gets besides PATH, HOME and the like.",
    )
    only: tuple[str, ...] | None = Field(
        default=None, description="The server's tools to offer; by default all."
    )
    read_only: bool | tuple[str, ...] = Field(
        default=False, description="The server's tools that need no approval, or `true` for all."
    )

    @model_validator(mode="after")
    def _require_one_transport(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("Set either command or url.")
        return self


class AgentSettings(RemoteSettings, frozen=True):
    """One `[tools.a2a.NAME]` table."""

    description: str = Field(min_length=1, description="Tells the model when to ask the agent.")
    url: HttpUrl = Field(description="The base URL of the agent card.")
    read_only: bool = Field(default=False, description="It changes nothing, so needs no approval.")


class WeatherSettings(BaseModel, frozen=True, extra="forbid"):
    """`[tools.weather]`: Open-Meteo, or a server of your own that runs it."""

    enabled: bool = Field(default=False, description="Whether the analyst may look up weather.")
    forecast_url: HttpUrl = Field(
        default=HttpUrl("https://api.open-meteo.com/v1/forecast"), description="The forecast API."
    )
    geocoding_url: HttpUrl = Field(
        default=HttpUrl("https://geocoding-api.open-meteo.com/v1/search"),
        description="The API that finds a place by its name.",
    )
    api_key_env: VariableName | None = Field(
        default=None, description="The environment variable that holds a commercial plan's key."
    )


class FetchSettings(BaseModel, frozen=True, extra="forbid"):
    """`[tools.fetch]`: the web pages that the researcher may read."""

    allow: tuple[str, ...] = Field(
        default=(),
        description="Such as `example.com`, `*.example.com` or `https://example.com/help/`.",
    )
    private_hosts: tuple[str, ...] = Field(
        default=(), description="Allowed hosts that may have a private or loopback address."
    )

    @model_validator(mode="after")
    def _validate_allowlist(self) -> Self:
        for entry in self.allow:
            if not re.fullmatch(_ALLOWLIST_ENTRY_PATTERN, entry):
                raise ValueError(f"{entry!r} should be a host, *.host, or an http(s) URL.")
        return self


class ToolsSettings(BaseModel, frozen=True, extra="forbid"):
    """The `[tools]` table."""

    access: dict[str, tuple[Grantee, ...]] = Field(
        default={},
        description="A tool's name, or a pattern such as `crm_*`, and the users, groups, chats "
        "and `collection:NAME` that may use it. An empty list means nobody. A tool without a list "
        "is open to whoever has a collection.",
    )
    http: dict[ToolName, HttpToolSettings] = Field(default={}, description="Declared HTTP calls.")
    mcp: dict[ToolName, McpServerSettings] = Field(default={}, description="MCP servers.")
    a2a: dict[ToolName, AgentSettings] = Field(default={}, description="Remote A2A agents.")
    python: tuple[str, ...] = Field(
        default=(),
        description="Tools in Python: `module:attribute`, or the name of an installed entry point "
        "in the group `deskcrew.tools`.",
    )
    weather: WeatherSettings = Field(default=WeatherSettings(), description="Weather lookups.")
    fetch: FetchSettings = Field(default=FetchSettings(), description="Page fetches.")
    retries: int = Field(default=2, ge=0, le=5, description="Retries of a read-only tool.")
    breaker_failures: int = Field(
        default=3,
        ge=1,
        description="Consecutive failures that open a read-only tool's circuit breaker.",
    )
    breaker_seconds: float = Field(default=30, ge=0, description="The circuit breaker's cooldown.")
