"""Argument models for tools that are described by a JSON Schema rather than by a class."""

import copy
import json
from collections.abc import Callable
from typing import Any

from jsonschema import Draft202012Validator, ValidationError
from jsonschema.validators import validator_for
from pydantic import JsonValue, RootModel, field_validator
from referencing import Registry
from referencing.exceptions import Unresolvable

ArgumentValues = dict[str, JsonValue]

_TYPE_DESCRIPTIONS = {
    "string": "text",
    "integer": "a whole number",
    "number": "a number",
    "boolean": "true or false",
    "array": "a list",
    "object": "a JSON object",
}
_CONSTRAINT_DESCRIPTIONS = {
    "enum": "be one of {}",
    "const": "be {}",
    "minimum": "be at least {}",
    "maximum": "be at most {}",
    "exclusiveMinimum": "be more than {}",
    "exclusiveMaximum": "be less than {}",
    "minLength": "have at least {} characters",
    "maxLength": "have at most {} characters",
    "minItems": "have at least {} items",
    "maxItems": "have at most {} items",
    "pattern": "match the pattern {}",
}


def build_arguments_model(
    schema: dict[str, Any], postprocess: Callable[[ArgumentValues], ArgumentValues] = dict
) -> type[RootModel[ArgumentValues]]:
    """Return a model that validates against `schema`, or raise `jsonschema.SchemaError`.

    `postprocess` may extend the valid values or raise `ValueError`.
    """
    dialect = validator_for(schema, default=Draft202012Validator)
    dialect.check_schema(schema)
    # With an empty registry, no `$ref` is fetched from the network.
    validator = dialect(schema, registry=Registry())

    class Arguments(RootModel[ArgumentValues]):
        @field_validator("root")
        @classmethod
        def _validate_values(cls, values: ArgumentValues) -> ArgumentValues:
            try:
                messages = [
                    _format_validation_error(error) for error in validator.iter_errors(values)
                ]
            except Unresolvable:
                messages = ["The tool's schema refers to a part that it does not contain."]
            if messages:
                raise ValueError(" ".join(list(dict.fromkeys(messages))[:10]))
            return postprocess(values)

        @classmethod
        def model_json_schema(cls, *_: Any, **__: Any) -> dict[str, Any]:
            return copy.deepcopy(schema)

    return Arguments


def _format_validation_error(error: ValidationError) -> str:
    """Format `error` without the invalid value, which the library's message includes."""
    path = [segment[:64] for segment in error.absolute_path if isinstance(segment, str)]
    expected: Any = error.validator_value
    if error.validator == "required":
        instance: Any = error.instance
        missing = (".".join([*path, key]) for key in expected if key not in instance)
        return " ".join(f"`{name}` is required." for name in missing)
    subject = f"`{'.'.join(path)}`" if path else "The arguments"
    if error.validator == "type":
        types = [expected] if isinstance(expected, str) else expected
        descriptions = (_TYPE_DESCRIPTIONS.get(name, name) for name in types)
        return f"{subject} should be {' or '.join(descriptions)}."
    if rule := _CONSTRAINT_DESCRIPTIONS.get(str(error.validator)):
        return f"{subject} should {rule.format(json.dumps(expected, ensure_ascii=False)[:300])}."
    return f"{subject} should fit the tool's schema."
