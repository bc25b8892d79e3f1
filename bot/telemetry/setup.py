"""Configures a process's logging, error reporting and tracing."""

import os
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.sampling import AlwaysRecordSampler

from bot.config.settings import Settings
from bot.telemetry.logs import configure_logs, is_first_party_module


def configure_telemetry(settings: Settings, role: str) -> TracerProvider:
    configure_logs(role, settings.core.log_level)
    if dsn := settings.core.sentry_dsn:
        from bot.telemetry.sentry import configure_sentry

        configure_sentry(dsn.get_secret_value(), role)
    resource = Resource.create({"service.name": settings.otel.service_name, "deskcrew.role": role})
    provider = FirstPartyTracerProvider(resource)
    if settings.otel.is_export_enabled:
        from bot.telemetry.export import OtlpSpanProcessor

        provider.add_span_processor(OtlpSpanProcessor(settings.otel.traces_url))
    trace.set_tracer_provider(provider)
    return provider


class FirstPartyTracerProvider(TracerProvider):
    """Records every first-party span and no library's span, which may contain prompts.

    Error references, metrics and the console depend on spans, so sampling and `OTEL_SDK_DISABLED`
    affect only the export.
    """

    def __init__(self, resource: Resource) -> None:
        # The SDK reads this variable in its constructor, and has no parameter that overrides it.
        disabled = os.environ.pop("OTEL_SDK_DISABLED", None)
        super().__init__(resource=resource)
        if disabled is not None:
            os.environ["OTEL_SDK_DISABLED"] = disabled
        self.sampler = AlwaysRecordSampler(self.sampler)

    def get_tracer(self, instrumenting_module_name: str, *args: Any, **kwargs: Any) -> trace.Tracer:
        if is_first_party_module(instrumenting_module_name):
            return super().get_tracer(instrumenting_module_name, *args, **kwargs)
        return trace.NoOpTracer()
