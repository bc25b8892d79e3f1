"""The `[console]` table."""

from urllib.parse import urlsplit

from pydantic import BaseModel, Field, field_validator


class ConsoleSettings(BaseModel, frozen=True, extra="forbid"):
    url: str | None = Field(
        default=None,
        description="The public URL of the console, such as "
        "`https://desk.example.com`. Links use it. Set it behind a proxy.",
    )
    session_days: int = Field(default=30, ge=1, le=366, description="The lifetime of a session.")
    link_hours: int = Field(
        default=24, ge=1, le=720, description="The lifetime of an unused invitation."
    )
    conversation_days: int = Field(
        default=30, ge=1, le=3660, description="How long an idle web conversation is kept."
    )
    trace_days: int = Field(default=7, ge=1, le=366, description="How long a trace is kept.")
    traces: int = Field(
        default=2_000,
        ge=0,
        le=20_000,
        description="The maximum trace count; the oldest are deleted. With 0, only the dashboard's "
        "counts are kept.",
    )
    requests_per_minute: int = Field(
        default=1_200, ge=1, description="HTTP requests from one person or program."
    )

    @field_validator("url")
    @classmethod
    def _validate_origin(cls, url: str | None) -> str | None:
        if url is None:
            return None
        parts = urlsplit(url)
        origin = f"{parts.scheme}://{parts.netloc}".lower()
        is_origin = origin == url.lower().removesuffix("/") and "@" not in origin
        if parts.scheme not in ("http", "https") or not parts.hostname or not is_origin:
            raise ValueError("write it as https://desk.example.com, with no path")
        return origin
