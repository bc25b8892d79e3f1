"""A tool that is one HTTP call, declared under `[tools.http.NAME]`."""

import json
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from pydantic import JsonValue, RootModel
from yarl import URL

from crew.errors import CrewSetupError
from crew.tools.credentials import Credentials
from crew.tools.http_client import send_request
from crew.tools.remote.schemas import ArgumentValues, build_arguments_model
from crew.tools.settings import PLACEHOLDER, ArgumentSettings, HttpToolSettings
from crew.tools.tool import Tool, ToolArgumentsError, ToolContext


def build_http_tool(name: str, settings: HttpToolSettings) -> Tool:
    credentials = Credentials(settings, f"http.{name}")
    declared = settings.arguments
    defaults = {
        key: argument.default for key, argument in declared.items() if argument.default is not None
    }
    properties = {key: _build_argument_schema(argument) for key, argument in declared.items()}
    required = [
        key for key, argument in declared.items() if argument.required and key not in defaults
    ]
    try:
        build_arguments_model({"properties": properties}).model_validate(defaults)
    except ValueError:
        raise CrewSetupError(f"A default in [tools.http.{name}] does not fit its type.") from None

    def apply_defaults(values: ArgumentValues) -> ArgumentValues:
        _check_placement(settings, defaults | values)
        return defaults | values

    async def call_endpoint(arguments: RootModel[ArgumentValues], context: ToolContext) -> str:
        values = arguments.root | {"asker.id": context.asker.id, "asker.name": context.asker.name}
        try:
            _check_placement(settings, values)
        except ValueError as error:
            raise ToolArgumentsError(str(error)) from None
        unreferenced = {
            key: value for key, value in arguments.root.items() if key not in settings.placeholders
        }
        in_query = settings.method in ("GET", "DELETE")
        body = None if settings.body is None else _fill_object(settings.body, values)
        headers = {
            key: _format_value(value)
            for key, value in _fill_object(settings.headers, values).items()
        }
        if not settings.read_only:
            headers[settings.idempotency_header] = context.idempotency_key
        response = await send_request(
            f"`{name}`",
            _build_url(settings.url, values, unreferenced if in_query else {}),
            method=settings.method,
            headers=headers | credentials.headers,
            body=body if in_query else unreferenced | (body or {}),
            connect_timeout_seconds=settings.timeout_seconds / 2,
        )
        response.raise_for_status(f"`{name}`", read_only=settings.read_only)
        text = (
            credentials.redact_secrets(response.text.strip())
            or f"HTTP {response.status}, no content."
        )
        return text if response.complete else f"{text}\n[The rest of the answer is missing.]"

    schema = {"type": "object", "properties": properties, "required": required}
    return Tool(
        name=name,
        description=settings.description,
        arguments=build_arguments_model(schema | {"additionalProperties": False}, apply_defaults),
        run=call_endpoint,
        read_only=settings.read_only,
        idempotent=settings.idempotent,
        # A read-only call that uses `{asker.id}` is personal unless `personal` is set.
        personal=settings.personal
        if "personal" in settings.model_fields_set
        else settings.read_only and "asker.id" in settings.placeholders,
        timeout_seconds=settings.timeout_seconds,
    )


def _build_argument_schema(argument: ArgumentSettings) -> dict[str, Any]:
    is_array = argument.type == "array"
    scalar = {
        "type": argument.items if is_array else argument.type,
        "enum": list(argument.choices) or None,
        # Python's `$` also matches before a final line break.
        "pattern": argument.pattern and rf"^(?:{argument.pattern.pattern})$(?!\n)",
        "minimum": argument.minimum,
        "maximum": argument.maximum,
    }
    scalar = {key: value for key, value in scalar.items() if value is not None}
    annotations = {"description": argument.description or None, "default": argument.default}
    schema = {"type": "array", "items": scalar} if is_array else scalar
    return schema | {key: value for key, value in annotations.items() if value is not None}


def _check_placement(settings: HttpToolSettings, values: ArgumentValues) -> None:
    """Raise `ValueError` for `values` that escaping cannot make safe in a path or header."""
    for key in PLACEHOLDER.findall(urlsplit(settings.url).path):
        # Some servers decode `%2F` before they resolve dots.
        segments = _format_value(values.get(key, key)).replace("\\", "/").split("/")
        if any(not segment.partition(";")[0].strip(". ") for segment in segments):
            raise ValueError(f"`{key}` should not be empty, or have a part that is only dots.")
    for key in PLACEHOLDER.findall(" ".join(settings.headers.values())):
        if not _format_value(values.get(key, "")).isprintable():
            raise ValueError(f"`{key}` should be one line, without control characters.")


def _format_value(value: JsonValue) -> str:
    if isinstance(value, list):
        return ",".join(map(_format_value, value))
    return value if isinstance(value, str) else json.dumps(value)


def _fill_template(template: Any, values: ArgumentValues) -> JsonValue:
    """Substitute `values` in one pass, so that braces in a value stay literal.

    A string that is a single placeholder keeps the type of its value.
    """
    if isinstance(template, dict):
        return _fill_object(template, values)
    if isinstance(template, list):
        return [filled for item in template if (filled := _fill_template(item, values)) is not None]
    if not isinstance(template, str):
        return template  # type: ignore[no-any-return]
    if sole_match := PLACEHOLDER.fullmatch(template):
        return values.get(sole_match[1])
    return PLACEHOLDER.sub(lambda match: _format_value(values.get(match[1], "")), template)


def _fill_object(template: dict[str, Any], values: ArgumentValues) -> ArgumentValues:
    """Substitute `values`, omitting the members whose optional argument is absent."""
    filled = {key: _fill_template(item, values) for key, item in template.items()}
    return {key: value for key, value in filled.items() if value is not None}


def _build_url(template: str, values: ArgumentValues, extra_query: ArgumentValues) -> URL:
    parts = urlsplit(template)
    path = PLACEHOLDER.sub(
        lambda match: quote(_format_value(values[match[1]]), safe=""),
        quote(parts.path, safe="/%{}:@!$&'()*+,;="),
    )
    template_query = [
        (key, _fill_template(text, values)) for key, text in parse_qsl(parts.query, True)
    ]
    # A parameter in the URL template overrides an argument of the same name.
    added_query = [
        (key, value) for key, value in extra_query.items() if key not in dict(template_query)
    ]
    query = [
        (key, _format_value(item))
        for key, value in template_query + added_query
        for item in (value if isinstance(value, list) else [value])
        if item is not None
    ]
    encoded = parts._replace(path=path, query=urlencode(query, quote_via=quote), fragment="")
    return URL(encoded.geturl(), encoded=True)
