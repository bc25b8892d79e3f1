"""The environment variables that are not specific to a platform or service."""

from pathlib import Path
from typing import Literal

from pydantic import Field, SecretStr, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict


class CoreSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="DESKCREW_", env_ignore_empty=True, extra="ignore", frozen=True
    )

    data_dir: Path = Field(
        default=Path(".deskcrew"), description="The embedded Redis, the index and `outbox/`."
    )
    config: Path | None = Field(
        default=None, description="The policy file. By default `deskcrew.toml`, if it exists."
    )
    docs: Path | None = Field(
        default=None, description="The default collection's directory, overriding the policy's."
    )
    host: str = Field(
        default="127.0.0.1", description="The address that the web server listens on."
    )
    port: int = Field(
        default=8000, ge=1, le=65535, validation_alias="PORT", description="The web server's port."
    )
    redis_url: SecretStr | None = Field(
        default=None,
        validation_alias="REDIS_URL",
        description="Redis or Valkey. Without it, `deskcrew serve` starts a Redis of its own.",
    )
    sentry_dsn: SecretStr | None = Field(
        default=None, validation_alias="SENTRY_DSN", description="Where errors are reported."
    )
    log_level: Literal["DEBUG", "INFO", "WARNING", "ERROR"] = Field(
        default="INFO",
        description="`DEBUG` also logs exceptions' own messages, which may quote people.",
    )

    @field_validator("data_dir", "config", "docs")
    @classmethod
    def _resolve_path(cls, path: Path | None) -> Path | None:
        return path and path.expanduser().absolute()

    @field_validator("log_level", mode="before")
    @classmethod
    def _normalize_log_level(cls, level: str) -> str:
        return level.upper()

    @field_validator("redis_url")
    @classmethod
    def _validate_redis_scheme(cls, url: SecretStr | None) -> SecretStr | None:
        if url and not url.get_secret_value().startswith(("redis://", "rediss://", "unix://")):
            raise ValueError("start it with redis://, rediss:// or unix://")
        return url
