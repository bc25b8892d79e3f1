"""Validates Bot API requests against the published specification, if it is available."""

import json
from functools import cache
from pathlib import Path

SPEC_PATH = Path(__file__).parents[4] / "shared" / "specs" / "telegram-spec" / "api.json"

_SCALAR_TYPES = {"Integer": int, "String": str, "Boolean": bool, "Float": float, "InputFile": bytes}


@cache
def _load_spec():
    return json.loads(SPEC_PATH.read_text()) if SPEC_PATH.exists() else None


def find_violations(method, arguments):
    if _load_spec() is None:
        return []
    return _find_field_violations(_load_spec()["methods"][method], arguments)


def _find_field_violations(definition, arguments):
    fields = {field["name"]: field for field in definition.get("fields", ())}
    violations = [
        f"{n} is missing" for n, f in fields.items() if f["required"] and n not in arguments
    ]
    for name, value in arguments.items():
        if name not in fields:
            violations.append(f"{definition['name']} has no {name}")
        elif not any(_has_type(type_name, value) for type_name in fields[name]["types"]):
            violations.append(f"{name} is not {' or '.join(fields[name]['types'])}")
    return violations


def _has_type(type_name, value):
    if type_name.startswith("Array of "):
        return isinstance(value, list) and all(_has_type(type_name[9:], item) for item in value)
    if type_name in _SCALAR_TYPES:
        return isinstance(value, _SCALAR_TYPES[type_name])
    return isinstance(value, dict) and not _find_field_violations(
        _load_spec()["types"][type_name], value
    )
