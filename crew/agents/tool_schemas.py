"""Adapts a tool's JSON Schema to what the Messages API accepts."""

import re
from typing import Any

_KEY_CHARACTERS = "A-Za-z0-9_.-"


def build_argument_aliases(schema: dict[str, Any]) -> dict[str, str]:
    """Map an alias to each argument name that cannot be used directly.

    The API rejects names such as `$filter`, and CrewAI passes arguments as keywords to a method,
    where `self` would collide.
    """
    return {
        f"{re.sub(f'[^{_KEY_CHARACTERS}]', '_', name)[:56]}.{index}": name
        for index, name in enumerate(schema.get("properties", ()))
        if name == "self" or not re.fullmatch(f"[{_KEY_CHARACTERS}]{{1,64}}", name)
    }


def simplify_schema(schema: dict[str, Any]) -> dict[str, Any]:
    """Apply the aliases and drop top-level combinators, which the API rejects.

    `ToolRegistry` still validates the arguments against the full schema.
    """
    result = {key: value for key, value in schema.items() if key not in ("oneOf", "anyOf", "allOf")}
    if aliases := {name: alias for alias, name in build_argument_aliases(schema).items()}:
        result["properties"] = {aliases.get(k, k): v for k, v in result["properties"].items()}
        result["required"] = [aliases.get(name, name) for name in result.get("required", ())]
    return result | {"type": "object"}
