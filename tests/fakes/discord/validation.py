"""Validates request bodies against Discord's OpenAPI description, if it is available, and against
the documented limits that it omits.
"""

import json
import re
from functools import cache
from pathlib import Path

from jsonschema import Draft202012Validator

SPEC_PATH = Path(__file__).parents[4] / "shared" / "specs" / "discord" / "openapi.json"


@cache
def _load_spec():
    return json.loads(SPEC_PATH.read_text()) if SPEC_PATH.exists() else None


@cache
def _get_validator(method, path):
    content = _load_spec()["paths"][path][method.lower()].get("requestBody", {}).get("content", {})
    schema = content.get("application/json", {}).get("schema", {})
    return Draft202012Validator(schema | {"components": _load_spec()["components"]})


def find_schema_violations(method, path, body):
    if _load_spec() is None or body is None:
        return []
    errors = _get_validator(method, path).iter_errors(_stringify_ids(body))
    return [error.message[:300] for error in errors]


def _stringify_ids(body):
    """Discord accepts integer snowflakes, but its OpenAPI description allows only strings."""
    body = {
        name: str(value) if name.endswith("_id") and isinstance(value, int) else value
        for name, value in body.items()
    }
    if files := body.get("attachments"):
        body["attachments"] = [file | {"id": str(file["id"])} for file in files]
    if reference := body.get("message_reference"):
        body["message_reference"] = _stringify_ids(reference)
    return body


def find_message_violations(body, files):
    rows = [row["components"] for row in body.get("components") or ()]
    buttons = [button for row in rows for button in row]
    ids = [button["custom_id"] for button in buttons]
    return _list_violations(
        {
            "content is empty": not (body.get("content") or "").strip() and not files,
            "content is over 2,000": len(body.get("content") or "") > 2000,
            "nonce is over 25": len(body.get("nonce") or "") > 25,
            "more than 10 files": len(files) > 10,
            "a file is over 20 MiB": any(len(data) > 20 << 20 for data in files.values()),
            "more than five rows of five": len(rows) > 5 or any(len(row) > 5 for row in rows),
            "a label is not 1 to 80": any(not 1 <= len(b.get("label", "")) <= 80 for b in buttons),
            "a custom_id is over 100": any(len(custom_id) > 100 for custom_id in ids),
            "a custom_id is repeated": len(set(ids)) < len(ids),
        }
    )


def find_modal_violations(modal):
    labels = modal["components"]
    inputs = [label["component"] for label in labels]
    return _list_violations(
        {
            "title is not 1 to 45": not 1 <= len(modal["title"]) <= 45,
            "not 1 to 5 components": not 1 <= len(labels) <= 5,
            "a label is not 1 to 45": any(not 1 <= len(label["label"]) <= 45 for label in labels),
            "an input has a label of its own": any(i.get("label") for i in inputs),
            "a value is over 4,000": any(len(i.get("value") or "") > 4000 for i in inputs),
            "a short input has lines": any(
                i["style"] == 1 and "\n" in (i.get("value") or "") for i in inputs
            ),
        }
    )


def find_command_violations(command):
    options = command.get("options") or ()
    rules = {
        "a name is not valid": not re.fullmatch(r"[-_a-z0-9]{1,32}", command["name"]),
        "a description is not 1 to 100": not 1 <= len(command["description"]) <= 100,
        "more than 25 options": len(options) > 25,
    }
    return _list_violations(rules) + [
        violation for option in options for violation in find_command_violations(option)
    ]


def _list_violations(rules):
    return [violation for violation, is_violated in rules.items() if is_violated]
