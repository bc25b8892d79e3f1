"""The OpenTelemetry variables that enable trace export. The SDK reads the others."""

from typing import Literal

from pydantic import Field, HttpUrl, ValidationInfo, field_validator
from pydantic_settings import BaseSettings, SettingsConfigDict

_PROTOCOL = "http/protobuf"


class OtelSettings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OTEL_", env_ignore_empty=True, extra="ignore", frozen=True
    )

    exporter_otlp_endpoint: HttpUrl | None = Field(
        default=None,
        description="An OTLP/HTTP receiver, such as `http://localhost:4318`. Without an endpoint "
        "no trace is exported.",
    )
    exporter_otlp_traces_endpoint: HttpUrl | None = Field(
        default=None, description="Overrides that with the full URL, including `/v1/traces`."
    )
    traces_exporter: Literal["otlp", "none"] = Field(
        default="otlp", description="`none` turns the export off."
    )
    sdk_disabled: bool = Field(
        default=False,
        description="Also turns the export off. The console's traces and the metrics continue.",
    )
    exporter_otlp_traces_protocol: str | None = Field(
        default=None, description="Takes precedence over `OTEL_EXPORTER_OTLP_PROTOCOL`."
    )
    exporter_otlp_protocol: str = Field(
        default=_PROTOCOL,
        validate_default=True,
        description="Only `http/protobuf` is supported, usually on port 4318.",
    )
    service_name: str = Field(default="deskcrew", description="The service's name in traces.")

    @field_validator("exporter_otlp_protocol")
    @classmethod
    def _validate_protocol(cls, protocol: str, info: ValidationInfo) -> str:
        """Validate only if export is enabled, since some hosts set it for every container."""
        selected = info.data.get("exporter_otlp_traces_protocol") or protocol
        if selected != _PROTOCOL and cls.model_construct(**info.data).is_export_enabled:
            raise ValueError(
                f"traces are sent as {_PROTOCOL}, not {selected}; use the receiver's HTTP port"
            )
        return protocol

    @property
    def is_export_enabled(self) -> bool:
        endpoint = self.exporter_otlp_endpoint or self.exporter_otlp_traces_endpoint
        return bool(endpoint) and self.traces_exporter == "otlp" and not self.sdk_disabled

    @property
    def traces_url(self) -> str:
        base_url = str(self.exporter_otlp_endpoint).removesuffix("/")
        return str(self.exporter_otlp_traces_endpoint or f"{base_url}/v1/traces")
