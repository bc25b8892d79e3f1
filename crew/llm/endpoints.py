"""Creates the SDK client for the endpoint that serves a model."""

import re
from importlib.util import find_spec
from typing import Any

import anthropic

from crew.settings import AnthropicSettings, ModelSettings
from crew.stop_causes import RequestAbortedError

type SdkClient = (
    anthropic.AsyncAnthropic
    | anthropic.AsyncAnthropicBedrock
    | anthropic.AsyncAnthropicBedrockMantle
)

CONNECT_TIMEOUT_SECONDS = 5
# The API can leave 30 seconds between the pings of a healthy stream.
MIN_READ_TIMEOUT_SECONDS = 45
# An ARN, an inference profile such as `us.anthropic.…`, or a versioned id such as `…-v1:0`.
_BEDROCK_RUNTIME_ID = re.compile(r"^arn:|^[\w-]+\.anthropic\.|-v\d+(:\d+)?$")


def create_sdk_client(
    model: str,
    settings: ModelSettings,
    anthropic_settings: AnthropicSettings,
    response_timeout_seconds: float,
) -> SdkClient:
    key = anthropic_settings.api_key.get_secret_value() if anthropic_settings.api_key else None
    options: dict[str, Any] = {
        "base_url": str(anthropic_settings.base_url) if anthropic_settings.base_url else None,
        "timeout": anthropic.Timeout(
            max(MIN_READ_TIMEOUT_SECONDS, response_timeout_seconds), connect=CONNECT_TIMEOUT_SECONDS
        ),
        "max_retries": 0,
        # The default transport scans its whole connection pool for each request.
        "http_client": anthropic.DefaultAioHttpClient(),
        "open_telemetry": False,
    }
    if settings.provider == "bedrock":
        client_type = (
            anthropic.AsyncAnthropicBedrock
            if _BEDROCK_RUNTIME_ID.search(model)
            else anthropic.AsyncAnthropicBedrockMantle
        )
        return client_type(api_key=key, aws_region=settings.region, **options)
    if settings.provider == "anthropic" and anthropic_settings.workspace_id:
        options["default_headers"] = {"anthropic-workspace-id": anthropic_settings.workspace_id}
    # Without a key, the SDK would send any ambient credentials to a local server.
    return anthropic.AsyncAnthropic(api_key=key or "none", **options)


def require_stream_decoder(client: SdkClient) -> None:
    """The SDK imports botocore only after `bedrock-runtime` has begun a billed response."""
    if isinstance(client, anthropic.AsyncAnthropicBedrock) and not find_spec("botocore"):
        raise RequestAbortedError(
            "model_down", "This model is on bedrock-runtime, which needs the `bedrock` extra."
        )
