"""Classifies the failures of a model call: whether to retry, when, and what the operator reads."""

import re

import anthropic
from tenacity import RetryCallState, wait_exponential_jitter

from crew.stop_causes import RequestAbortedError

TRANSIENT_STREAM_ERRORS = {
    *("overloaded_error", "api_error", "rate_limit_error", "timeout_error"),
    # The names on `bedrock-runtime`.
    *("throttlingException", "serviceUnavailableException", "internalServerException"),
    *("modelStreamErrorException", "modelTimeoutException"),
}
MAX_PROVIDER_MESSAGE_CHARACTERS = 300
# The API reports these as HTTP 400 `invalid_request_error`, so only the message identifies them.
_SPEND_LIMIT_MESSAGE = re.compile(r"credit balance|specified (workspace )?API usage limits")


class BrokenStreamError(Exception):
    """The stream ended without a stop reason, or was not a Messages stream."""


def is_transient_error(error: BaseException) -> bool:
    if not isinstance(error, anthropic.APIStatusError):
        return isinstance(error, anthropic.APIConnectionError | BrokenStreamError | TimeoutError)
    if _is_spend_limit(error):
        return False
    if error.status_code == 200:
        return error.type in TRANSIENT_STREAM_ERRORS
    if (retry_header := error.response.headers.get("x-should-retry")) in ("true", "false"):
        return retry_header == "true"
    return error.status_code in (408, 409, 429) or error.status_code >= 500


def is_possible_schema_failure(error: BaseException) -> bool:
    """Bedrock reports `schema_enforcement_failed` as HTTP 400, or as a stream's error event."""
    return isinstance(error, anthropic.APIStatusError) and error.status_code in (200, 400)


def compute_backoff_seconds(state: RetryCallState) -> float:
    error = state.outcome.exception() if state.outcome else None
    if isinstance(error, anthropic.APIStatusError):
        for header, unit_seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
            value = error.response.headers.get(header, "")
            if re.fullmatch(r"\d+(\.\d+)?", value):
                return float(value) * unit_seconds
    return wait_exponential_jitter(multiplier=0.2, jitter=0.2)(state)


def translate_error(error: Exception, *, include_provider_message: bool) -> RequestAbortedError:
    """The provider's message can quote the request, so include it only if that has no user text."""
    if isinstance(error, BrokenStreamError):
        return RequestAbortedError("model_down", f"The model's stream broke off ({error}).")
    if isinstance(error, anthropic.CredentialsError):
        fix = "Sign in to AWS, or set ANTHROPIC_API_KEY to a Bedrock API key."
        return RequestAbortedError("model_down", f"No usable AWS credentials ({error}). {fix}")
    if not isinstance(error, anthropic.APIStatusError):
        kind = type(error).__name__
        return RequestAbortedError("model_down", f"No answer ({kind}). Check ANTHROPIC_BASE_URL.")
    message = _get_provider_message(error)
    status = f"HTTP {error.status_code}, {error.error_code or error.type or 'no error type'}"
    if include_provider_message and message:
        status += f': "{message[:MAX_PROVIDER_MESSAGE_CHARACTERS]}"'
    if _is_spend_limit(error):
        detail = f"The provider's credit or spending limit is used up ({status})."
    elif "anthropic-workspace-id" in message:
        detail = f"The key needs a valid workspace ({status}). Set ANTHROPIC_WORKSPACE_ID."
    elif error.status_code in (401, 403):
        detail = f"The key was refused ({status}). Set ANTHROPIC_API_KEY."
    elif error.status_code == 404:
        detail = f"No such model ({status}). Check model.name, model.crew and ANTHROPIC_BASE_URL."
    elif error.status_code in (400, 413):
        fix = ' Set model.effort = "unset".' if "effort" in message else ""
        return RequestAbortedError("rejected", f"The request was refused ({status}).{fix}")
    else:
        detail = f"The provider failed ({status})."
    return RequestAbortedError("model_down", detail)


def _is_spend_limit(error: anthropic.APIStatusError) -> bool:
    return (
        error.status_code == 402
        or "spend_limit" in (error.error_code or "")
        or (error.status_code == 400 and bool(_SPEND_LIMIT_MESSAGE.search(error.message)))
    )


def _get_provider_message(error: anthropic.APIStatusError) -> str:
    """`bedrock-runtime` puts `message` at the top level, and a proxy may send plain text."""
    match error.body:
        case {"error": {"message": str(message)}} | {"message": str(message)} | str(message):
            return " ".join(message.split())
    return ""
