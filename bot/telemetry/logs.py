"""JSON logging to standard error, including uncaught exceptions."""

import json
import logging
import sys
import threading
import traceback
from datetime import UTC, datetime

from bot.telemetry.spans import get_current_trace_id

logger = logging.getLogger(__name__)

_OWN_PACKAGES = ("adapters", "bot", "crew", "knowledge", "workers")
_MAX_CAUSES = 5


def configure_logs(role: str, level: str) -> None:
    handler = logging.StreamHandler()
    formatter = _TerminalFormatter if handler.stream.isatty() else _JsonFormatter
    handler.setFormatter(formatter(role, verbatim=level == "DEBUG"))
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in _OWN_PACKAGES:
        logging.getLogger(package).setLevel(level)
    # Python's own hooks print an exception's message, and tell Sentry nothing.
    sys.excepthook = lambda _, error, __: _log_crash("The process", error)
    threading.excepthook = lambda crash: _log_crash("A thread", crash.exc_value)
    sys.unraisablehook = lambda crash: _log_crash("A finaliser", crash.exc_value)


def is_first_party_module(module: str) -> bool:
    return module.partition(".")[0] in _OWN_PACKAGES


def redact_log_message(record: logging.LogRecord) -> str:
    """Return the message, or only the source location for a library, which may log a payload."""
    if is_first_party_module(record.name):
        return record.getMessage()
    return f"A library reported a problem in {record.funcName} ({record.filename}:{record.lineno})"


def _log_crash(subject: str, error: BaseException | None) -> None:
    # While Python shuts down, libraries' finalisers fail on modules that are already unloaded.
    if not isinstance(error, KeyboardInterrupt | SystemExit) and not sys.is_finalizing():
        logger.critical("%s crashed", subject, exc_info=error)


class _JsonFormatter(logging.Formatter):
    def __init__(self, role: str, *, verbatim: bool) -> None:
        super().__init__()
        self._role = role
        self._verbatim = verbatim

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "role": self._role,
            "logger": record.name,
            "message": record.getMessage() if self._verbatim else redact_log_message(record),
        }
        if trace_id := get_current_trace_id():
            line["trace"] = trace_id
        if record.exc_info and (error := record.exc_info[1]):
            line |= self._serialize_exception(error, _MAX_CAUSES)
        return json.dumps(line, ensure_ascii=False)

    def _serialize_exception(self, error: BaseException, max_causes: int) -> dict[str, object]:
        """An exception's message may quote its input; its type and frames cannot."""
        frames = traceback.extract_tb(error.__traceback__)
        fields: dict[str, object] = {
            "error": repr(error) if self._verbatim else type(error).__qualname__,
            "stack": [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames],
        }
        cause = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__
        if cause and max_causes:
            fields["cause"] = self._serialize_exception(cause, max_causes - 1)
        return fields


class _TerminalFormatter(_JsonFormatter):
    """Formats first-party records without an exception as plain text, and the others as JSON."""

    def format(self, record: logging.LogRecord) -> str:
        if record.exc_info or not is_first_party_module(record.name):
            return super().format(record)
        suffix = f" (trace {trace_id})" if (trace_id := get_current_trace_id()) else ""
        return f"{record.levelname.title()}, {self._role}: {record.getMessage()}{suffix}"
