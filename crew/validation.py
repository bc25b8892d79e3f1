"""Formats pydantic validation errors without their input values, which may be user text."""

from collections.abc import Callable, Sequence

from pydantic_core import ErrorDetails


def get_error_message(error: ErrorDetails) -> str:
    """Return `error["msg"]` without the prefix that pydantic adds to a `ValueError`."""
    return error["msg"].removeprefix("Value error, ")


def format_field_error(error: ErrorDetails) -> str:
    """Return `path.to.field: message`, or only the message for a model-level error."""
    path = ".".join(str(part)[:64] for part in error["loc"])
    return ": ".join(filter(None, (path, get_error_message(error))))


def format_validation_errors(
    errors: Sequence[ErrorDetails],
    *,
    max_errors: int = 10,
    format_error: Callable[[ErrorDetails], str] = format_field_error,
    separator: str = "; ",
) -> str:
    """Join the first `max_errors` of `ValidationError.errors()`, without duplicates."""
    return separator.join(dict.fromkeys(map(format_error, errors[:max_errors])))
