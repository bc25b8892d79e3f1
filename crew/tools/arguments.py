"""Parses a user's text or a model's JSON into a tool's typed arguments."""

import json
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails, from_json

from crew.tools.tool import Tool, ToolArgumentsError
from crew.validation import format_validation_errors, get_error_message

MAX_ARGUMENT_CHARACTERS = 100_000
_BOOLEANS = {"true": True, "yes": True, "on": True, "1": True} | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


def parse_arguments(tool: Tool, arguments: Mapping[str, object]) -> BaseModel:
    """Validate `arguments`. Raise `ToolArgumentsError` with a sentence per invalid one."""
    schema = tool.arguments.model_json_schema()
    properties: dict[str, Any] = schema.get("properties", {})
    # Only a schema with `additionalProperties` and no `properties` accepts any key.
    accepts_any_key = not properties and schema.get("additionalProperties")
    if not accepts_any_key and (unknown := sorted(arguments.keys() - properties.keys())):
        unknown_names = ", ".join(f"`{key[:64]}`" for key in unknown[:5])
        known_names = ", ".join(f"`{key}`" for key in properties) or "none"
        raise ToolArgumentsError(
            f"`{tool.name}` has no argument {unknown_names}. It takes {known_names}."
        )
    values = {
        key: _coerce_value(value, properties.get(key), schema) for key, value in arguments.items()
    }
    text = "{" + ",".join(_serialize_member(key, value) for key, value in values.items()) + "}"
    if len(text) > MAX_ARGUMENT_CHARACTERS:
        raise ToolArgumentsError(f"The arguments are over {MAX_ARGUMENT_CHARACTERS:,} characters.")
    try:
        parsed = tool.arguments.model_validate_json(text)
    except ValidationError as error:
        message = format_validation_errors(
            error.errors(), max_errors=10, format_error=_format_argument_error, separator=" "
        )
        # The cause quotes the values, which must not reach a log.
        raise ToolArgumentsError(message) from None
    # pydantic reads "inf" as a number, which JSON cannot carry to the reviewer and back.
    for key, value in parsed.model_dump(mode="json", by_alias=True).items():
        _serialize_member(key, value)
    return parsed


def _serialize_member(key: str, value: object) -> str:
    try:
        member = json.dumps({key: value}, ensure_ascii=False, allow_nan=False)[1:-1]
        member.encode()
    except TypeError, ValueError, RecursionError:
        raise ToolArgumentsError(f"`{key[:64]}` is not valid text or a finite number.") from None
    return member


def _resolve_alternatives(
    schema: object, root: Mapping[str, Any], depth: int = 0
) -> list[dict[str, Any]]:
    """Return the subschemas of `schema`, with `$ref` and unions resolved against `root`."""
    if not isinstance(schema, dict) or depth > 8:
        return []
    if isinstance(reference := schema.get("$ref"), str):
        target: Any = root
        for segment in reference.split("/")[1:]:
            target = target.get(segment) if isinstance(target, Mapping) else None
        return _resolve_alternatives(target, root, depth + 1)
    members = [member for key in ("anyOf", "oneOf", "allOf") for member in schema.get(key, ())]
    return [
        schema,
        *(
            resolved
            for subschema in members
            for resolved in _resolve_alternatives(subschema, root, depth + 1)
        ),
    ]


def _coerce_value(value: object, schema: object, root: Mapping[str, Any]) -> object:
    """Convert a string to the type in `schema`.

    On failure return it, for validation to reject.
    """
    if not isinstance(value, str):
        return value
    alternatives = _resolve_alternatives(schema, root)
    types: set[str] = set()
    for alternative in alternatives:
        declared = alternative.get("type", [])
        types.update([declared] if isinstance(declared, str) else declared)
    if not types or "string" in types:
        return value
    text = value.strip()
    if "boolean" in types and text.lower() in _BOOLEANS:
        return _BOOLEANS[text.lower()]
    if "array" in types and not text.startswith("["):
        items = next(
            (alternative["items"] for alternative in alternatives if "items" in alternative), None
        )
        nested = any(
            alternative.get("type") == "array" for alternative in _resolve_alternatives(items, root)
        )
        parts = [part.strip() for part in text.split(",") if part.strip()]
        return parts if nested else [_coerce_value(part, items, root) for part in parts]
    try:
        return from_json(text, allow_inf_nan=False)
    except ValueError, TypeError:
        return value


def _format_argument_error(details: ErrorDetails) -> str:
    name = ".".join(str(segment)[:64] for segment in details["loc"] if isinstance(segment, str))
    message = get_error_message(details).rstrip(".")
    if not name:
        return f"{message}."
    if details["type"] == "missing":
        return f"`{name}` is required."
    _, separator, constraint = message.partition(" should ")
    if separator:
        return f"`{name}` should {constraint.split(', unable to')[0]}."
    return f"`{name}`: {message}."
