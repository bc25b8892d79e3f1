"""The settings reference, from the JSON Schemas of the models that read the settings."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from bot.config.error_formatting import get_variable_name
from bot.config.policy import Policy
from bot.config.settings import ENVIRONMENT_GROUPS
from bot.reference.markdown import render_inline_code, render_page, render_table

Schema = dict[str, Any]

_INTRODUCTION = """\
Secrets and URLs come from the environment, or from `.env` in the working directory; the
environment wins, even with an empty value, which then counts as unset. Policy comes from
`deskcrew.toml`, where an unknown key is an error and a relative path starts at that file. Both are
read once, at start-up."""

# No settings model holds these, because another program or library reads them.
_EXTERNAL_VARIABLES = (
    ("`DESKCREW_TOKEN`", "`deskcrew smoke`, `deskcrew mcp`", "A token with the chat scope."),
    ("`DESKCREW_IMAGE`", "`compose.yaml`", "The image to run, by default one built here."),
    ("`REDIS_PASSWORD`", "`compose.yaml`", "Its Redis's password, of letters and digits."),
    ("`HF_HOME`, `HF_TOKEN`", "Hugging Face's client", "Where models are kept, and a login."),
    ("`AWS_*`", "AWS's libraries", "Credentials for S3 and Bedrock."),
    ("Those that `[tools]` names", "Each tool", "Its tokens and secret headers."),
)
_TYPE_LABELS = {"string": "text", "boolean": "true or false"}
_FORMAT_LABELS = {"password": "secret", "uri": "URL", "path": "path", "regex": "regular expression"}
_BOUND_SYMBOLS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}


def render_settings_page() -> str:
    policy = _SchemaRenderer(Policy.model_json_schema())
    return render_page(
        "Settings",
        [
            _INTRODUCTION,
            "## Environment",
            render_table(("Variable", "Type", "Default", "Description"), _build_variable_rows()),
            render_table(("Variable", "Read by", "Description"), _EXTERNAL_VARIABLES),
            "## deskcrew.toml",
            *policy.render_sections(policy.root),
        ],
    )


def _build_variable_rows() -> Iterator[Sequence[str]]:
    for group in ENVIRONMENT_GROUPS.values():
        renderer = _SchemaRenderer(group.model_json_schema(by_alias=False))
        for name in renderer.root["properties"]:
            yield (
                render_inline_code(get_variable_name(group, name)),
                *renderer.build_cells(renderer.root, name),
            )


class _SchemaRenderer:
    """Renders the JSON Schema of one model and its nested models."""

    def __init__(self, root: Schema) -> None:
        self.root = root
        self._first_seen: dict[str, str] = {}

    def render_sections(self, model: Schema, path: str = "") -> Iterator[str]:
        keys = model["properties"]
        nested = {
            key: nested_model
            for key in keys
            if (nested_model := self._find_nested_model(keys[key], ""))
        }
        rows = (
            (render_inline_code(key), *self.build_cells(model, key))
            for key in keys
            if key not in nested
        )
        yield render_table(("Key", "Type", "Default", "Description"), rows)
        for key, (suffix, inner) in nested.items():
            name = f"{path}{key}{suffix.removesuffix('[]')}"
            heading = render_inline_code(f"[[{name}]]" if suffix.endswith("[]") else f"[{name}]")
            yield f"### {heading}"
            yield keys[key]["description"]
            first = self._first_seen.setdefault(inner["title"], heading)
            if first == heading:
                yield from self.render_sections(inner, f"{name}.")
            else:
                yield f"It has the keys of {first}."

    def build_cells(self, model: Schema, key: str) -> tuple[str, str, str]:
        field = model["properties"][key]
        if key in model.get("required", ()):
            default = "required"
        elif field.get("default") is None:
            default = "unset"
        else:
            default = render_inline_code(json.dumps(field["default"], ensure_ascii=False))
        return self._format_type(field), default, field["description"]

    def _find_nested_model(self, schema: Schema, suffix: str) -> tuple[str, Schema] | None:
        """Return the path suffix (`.NAME` or `[]`) and schema of the model within `schema`."""
        schema = self._resolve_reference(schema)
        if "properties" in schema:
            return suffix, schema
        inner = [(each, suffix) for each in schema.get("anyOf", ())]
        inner += [(each, f"{suffix}.NAME") for each in _get_value_schemas(schema)]
        inner += [(schema["items"], f"{suffix}[]")] if "items" in schema else []
        return next(filter(None, (self._find_nested_model(*each) for each in inner)), None)

    def _format_type(self, schema: Schema) -> str:
        schema = self._resolve_reference(schema)
        if "anyOf" in schema:
            kinds = (
                self._format_type(each) for each in schema["anyOf"] if each.get("type") != "null"
            )
            return " or ".join(kinds)
        if choices := schema.get("enum"):
            return ", ".join(render_inline_code(json.dumps(choice)) for choice in choices)
        kind = schema.get("type", "any value")
        if kind == "array":
            return f"list of {self._format_type(schema.get('items', {}))}"
        if kind == "object":
            return f"table of {self._format_type(next(_get_value_schemas(schema), {}))}"
        bounds = [
            f"{sign} {schema[name]}" for name, sign in _BOUND_SYMBOLS.items() if name in schema
        ]
        name = _FORMAT_LABELS.get(schema.get("format", "")) or _TYPE_LABELS.get(kind) or kind
        return f"{name} {', '.join(bounds)}".strip()

    def _resolve_reference(self, schema: Schema) -> Schema:
        name = schema.get("$ref", "").rpartition("/")[2]
        return self.root["$defs"][name] if name else schema


def _get_value_schemas(schema: Schema) -> Iterator[Schema]:
    """Yield the value schemas of a table with arbitrary keys."""
    value_schemas = (
        schema.get("additionalProperties"),
        *schema.get("patternProperties", {}).values(),
    )
    return (each for each in value_schemas if isinstance(each, dict))
