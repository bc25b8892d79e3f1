"""Reports logged errors to Sentry, with exception types and frames but no values."""

import logging
from importlib.metadata import version

import sentry_sdk
from sentry_sdk.integrations.atexit import AtexitIntegration
from sentry_sdk.integrations.logging import LoggingIntegration
from sentry_sdk.types import Event, Hint
from sentry_sdk.utils import BadDsn

from bot.errors import SetupError
from bot.telemetry.logs import is_first_party_module, redact_log_message
from bot.telemetry.spans import get_current_trace_id

_FLUSH_TIMEOUT_SECONDS = 1


def configure_sentry(dsn: str, role: str) -> None:
    try:
        sentry_sdk.init(
            dsn,
            release=f"deskcrew@{version('deskcrew')}",
            # The other integrations attach request bodies, prompts and job arguments.
            default_integrations=False,
            integrations=[
                LoggingIntegration(level=None, event_level=logging.ERROR, breadcrumb_level=None),
                AtexitIntegration(lambda *_: None),
            ],
            data_collection={"stack_frame_variables": False, "user_info": False},
            before_send=_redact_event,
            shutdown_timeout=_FLUSH_TIMEOUT_SECONDS,
        )
    except BadDsn as error:
        raise SetupError(
            "SENTRY_DSN is not a Sentry DSN. Copy it from the project's Client Keys page."
        ) from error
    sentry_sdk.get_global_scope().set_tag("role", role)


def _redact_event(event: Event, hint: Hint) -> Event:
    for exception in event.get("exception", {}).get("values", []):
        exception["value"] = ""
    event.pop("extra", None)
    if record := hint.get("log_record"):
        message = redact_log_message(record)
        # Sentry groups by the template, so that one fault is one issue whatever its ids.
        template = str(record.msg) if is_first_party_module(record.name) else message
        event["logentry"] = {"message": template, "formatted": message}
    if trace_id := get_current_trace_id():
        event.setdefault("tags", {})["reference"] = trace_id
    return event
