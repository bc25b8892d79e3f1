"""Serializes tool arguments for cards and the Edit form, and parses the form's values."""

import json
from collections.abc import Mapping

from pydantic import JsonValue, TypeAdapter, ValidationError

from adapters.core.replies import MAX_INITIAL_CHARACTERS, MAX_INPUTS, Form, FormInput
from workers.errors import OperationRejectedError

Arguments = dict[str, JsonValue]

MAX_ARGUMENT_BYTES = 500_000
MAX_NESTING_DEPTH = 32
_JSON_INPUT_NAME = "json"


def format_argument(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def require_serializable_arguments(arguments: Arguments) -> None:
    """Raise unless `arguments` round-trip through JSON, so that the card matches the record."""
    if _measure_depth(arguments) > MAX_NESTING_DEPTH:
        raise OperationRejectedError(
            "limit", f"The arguments are nested more than {MAX_NESTING_DEPTH} deep."
        )
    try:
        byte_count = len(json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode())
    except ValueError:
        raise OperationRejectedError(
            "invalid", "An argument is not a finite number or valid text."
        ) from None
    if byte_count > MAX_ARGUMENT_BYTES:
        raise OperationRejectedError(
            "limit", f"The arguments are larger than {MAX_ARGUMENT_BYTES:,} bytes."
        )


def build_edit_form(arguments: Arguments) -> Form:
    """Build one input per argument, or one JSON input for more than `MAX_INPUTS`."""
    if 0 < len(arguments) <= MAX_INPUTS:
        inputs = [_build_input(f"a{i}", *item) for i, item in enumerate(arguments.items())]
    else:
        inputs = [_build_input(_JSON_INPUT_NAME, "Arguments to change", arguments)]
    return Form(title="Edit the arguments", inputs=tuple(inputs))


def apply_form_values(arguments: Arguments, values: Mapping[str, str]) -> Arguments:
    """Return `arguments` updated with the form's `values`, not yet validated."""
    if _JSON_INPUT_NAME in values:
        changes = _parse_input_value("The arguments", arguments, values[_JSON_INPUT_NAME])
        if not isinstance(changes, dict):
            raise OperationRejectedError(
                "invalid", 'Give the arguments as a JSON object: {"name": "value"}'
            )
        return arguments | changes
    return {
        name: _parse_input_value(name, value, values.get(f"a{i}"))
        for i, (name, value) in enumerate(arguments.items())
    }


def _measure_depth(value: JsonValue) -> int:
    if isinstance(value, dict):
        value = list(value.values())
    return 1 + max(map(_measure_depth, value), default=0) if isinstance(value, list) else 0


def _build_input(name: str, label: str, value: JsonValue) -> FormInput:
    text = format_argument(value)
    if len(text) > MAX_INITIAL_CHARACTERS:
        return FormInput(name=name, label=f"{label[:24]} (empty: unchanged)", required=False)
    label = label[:45] if isinstance(value, str) else f"{label[:38]} (JSON)"
    return FormInput(name=name, label=label, initial=text, required=False)


def _parse_input_value(name: str, value: JsonValue, text: str | None) -> JsonValue:
    original_text = format_argument(value)
    if text is None or (not text and len(original_text) > MAX_INITIAL_CHARACTERS):
        return value
    # Forms trim their values and change line ends, which is not an edit.
    if text.strip().splitlines() == original_text.strip().splitlines():
        return value
    if isinstance(value, str):
        return text
    try:
        return TypeAdapter[JsonValue](JsonValue).validate_json(text or "null")
    except ValidationError:
        if value is None:  # An optional argument that was unset is most often text.
            return text
        raise OperationRejectedError("invalid", f"{name} must be valid JSON.") from None
