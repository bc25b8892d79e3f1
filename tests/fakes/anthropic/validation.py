"""Request validation of the real Messages API: `anthropic.types` and the documented rules."""

import base64
import binascii
import collections.abc
import hashlib
import json
import re
import types
import typing
from functools import cache

import typing_extensions
from anthropic.types import Model
from anthropic.types.message_create_params import MessageCreateParamsStreaming

MODELS = set(typing.get_args(typing.get_args(Model)[0]))
BEDROCK_RUNTIME_ONLY = {
    "claude-opus-5-6",
    "claude-sonnet-5-6",
    "claude-fable-5-2",
    "claude-mythos-5-2",
}
NO_FORCED_TOOL = re.compile(r"claude-((sonnet|opus)-5-[56]|fable-5-2)")
ALWAYS_THINKS = re.compile(r"claude-(sonnet-5-6|opus-5-[56]|fable)")
STRICT_SCHEMA_KEYWORDS = {
    *("type", "title", "description", "default", "enum", "const", "format", "pattern"),
    *("properties", "required", "additionalProperties", "items", "minItems"),
    *("anyOf", "allOf", "$ref", "$defs"),
}
IMAGE_SIGNATURES = {
    "image/png": b"\x89PNG",
    "image/jpeg": b"\xff\xd8",
    "image/gif": b"GIF8",
    "image/webp": b"RIFF",
}


class InvalidRequestError(Exception):
    pass


def require_condition(condition, message):
    if not condition:
        raise InvalidRequestError(message)


def get_content_blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def flatten_blocks(blocks):
    """Yield `blocks`, and the blocks inside each tool result and search result."""
    for block in blocks:
        yield block
        if block["type"] in ("tool_result", "search_result") and isinstance(
            block.get("content"), list
        ):
            yield from flatten_blocks(block["content"])


def find_search_results(blocks):
    return [block for block in flatten_blocks(blocks) if block["type"] == "search_result"]


def compute_signature(body, turn):
    """Binds a thinking block to all that came before its turn."""
    prefix = [body.get("system"), body.get("tools"), body["messages"][:turn]]
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()


def validate_request(body):
    mismatch = _find_type_mismatch({**body, "stream": True}, MessageCreateParamsStreaming, "body")
    require_condition(mismatch is None, mismatch)
    model, messages, tools = body["model"], body["messages"], body.get("tools", [])
    require_condition(0 < body["max_tokens"] <= 128_000, "max_tokens is out of range")
    require_condition(messages, "messages must not be empty")
    forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
    require_condition(
        not (forced and NO_FORCED_TOOL.search(model)), "forced tool_choice is not supported"
    )
    require_condition(tools or "tool_choice" not in body, "tool_choice needs tools")
    disabled = body.get("thinking", {}).get("type") == "disabled"
    require_condition(not (disabled and ALWAYS_THINKS.search(model)), "thinking cannot be disabled")
    effort = "effort" in body.get("output_config", {})
    require_condition(not (effort and "haiku-4-5" in model), "this model does not support effort")
    require_condition(
        json.dumps(body).count('"cache_control": {') <= 4, "more than 4 cache breakpoints"
    )
    names = [tool["name"] for tool in tools]
    require_condition(len(set(names)) == len(names), "tool names must be unique")
    require_condition(
        all(re.fullmatch(r"[\w-]{1,128}", name, re.ASCII) for name in names), "bad tool name"
    )
    require_condition(
        sum(bool(tool.get("strict")) for tool in tools) <= 20, "too many strict tools"
    )
    schemas = [tool["input_schema"] for tool in tools if "input_schema" in tool]
    require_condition(
        all(s.get("type") == "object" for s in schemas), "input_schema must be an object"
    )
    keys = (key for s in schemas for key in s.get("properties", ()))
    are_keys_valid = all(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", key) for key in keys)
    require_condition(are_keys_valid, "Property keys should match pattern '^[a-zA-Z0-9_.-]{1,64}$'")
    has_combinator = any(key in s for s in schemas for key in ("oneOf", "anyOf", "allOf"))
    require_condition(
        not has_combinator, "input_schema does not support oneOf, allOf or anyOf at the top level"
    )
    strict_schemas = [tool["input_schema"] for tool in tools if tool.get("strict")]
    if output_format := body.get("output_config", {}).get("format"):
        strict_schemas.append(output_format["schema"])
    for schema in strict_schemas:
        _check_strict_schema(schema, schema.get("$defs", {}), ())
    _check_turns(body)
    _check_citations(body)


def _check_citations(body):
    settings_by_type = {"search_result": set(), "document": set()}
    results = find_search_results([b for m in body["messages"] for b in get_content_blocks(m)])
    for message in body["messages"]:
        is_user_turn = message["role"] == "user"
        for block in flatten_blocks(get_content_blocks(message)):
            if block["type"] in settings_by_type:
                require_condition(
                    is_user_turn, f"{block['type']} is not allowed in an assistant turn"
                )
                settings_by_type[block["type"]].add(bool(block.get("citations", {}).get("enabled")))
            elif block["type"] == "tool_result" and isinstance(block.get("content"), list):
                require_condition(
                    len({part["type"] == "search_result" for part in block["content"]}) <= 1,
                    "a tool_result must not mix search_result with other blocks",
                )
            elif block["type"] == "text":
                require_condition(block["text"].strip(), "text blocks must not be blank")
                citations = block.get("citations") or ()
                require_condition(
                    not (is_user_turn and citations), "citations are not allowed in a user turn"
                )
                require_condition(
                    all(c.get("search_result_index", -1) < len(results) for c in citations),
                    "search_result_index is out of range",
                )
    require_condition(
        all(result["content"] for result in results), "search_result content must not be empty"
    )
    for block_type, settings in settings_by_type.items():
        require_condition(
            len(settings) <= 1, f"citations must be enabled on all {block_type} blocks or on none"
        )
        require_condition(
            not (True in settings and body.get("output_config", {}).get("format")),
            "citations cannot be combined with output_config.format",
        )
    searches_web = any(
        tool.get("type", "").startswith("web_search") for tool in body.get("tools", ())
    )
    require_condition(
        not (searches_web and False in settings_by_type["search_result"]),
        "citations must be enabled on search_result blocks when web search is used",
    )


def _check_strict_schema(schema, definitions, references):
    """`references` has the names of the definitions that enclose `schema`."""
    unsupported = sorted(schema.keys() - STRICT_SCHEMA_KEYWORDS)
    require_condition(not unsupported, f"schema keywords are not supported: {unsupported}")
    require_condition(schema.get("minItems", 0) <= 1, "minItems above 1 is not supported")
    require_condition(
        schema.get("type") != "object" or schema.get("additionalProperties") is False,
        "additionalProperties must be false for every object",
    )
    if "$ref" in schema:
        name = schema["$ref"].removeprefix("#/$defs/")
        require_condition(name not in (*references, "#"), "recursive schemas are not supported")
        _check_strict_schema(definitions[name], definitions, (*references, name))
    children = [*schema.get("properties", {}).values(), schema.get("items", {})]
    for child in filter(None, [*children, *schema.get("anyOf", ()), *schema.get("allOf", ())]):
        _check_strict_schema(child, definitions, references)


def _check_turns(body):
    pending_ids = set()
    for turn, message in enumerate(body["messages"]):
        blocks = get_content_blocks(message)
        require_condition(blocks, f"messages.{turn}: content must not be empty")
        result_ids = {block["tool_use_id"] for block in blocks if block["type"] == "tool_result"}
        require_condition(
            result_ids == pending_ids, f"messages.{turn}: each tool_use needs its tool_result next"
        )
        pending_ids = {block["id"] for block in blocks if block["type"] == "tool_use"}
        for block in blocks:
            if block["type"] == "thinking":
                is_signature_valid = block["signature"] == compute_signature(body, turn)
                require_condition(
                    is_signature_valid,
                    f"messages.{turn}: what precedes a thinking block has changed",
                )
            elif block["type"] == "image":
                _check_image(block["source"])
    require_condition(not pending_ids, "the last tool_use has no tool_result")
    last = body["messages"][-1]
    paused = any(block["type"] == "server_tool_use" for block in get_content_blocks(last))
    require_condition(last["role"] == "user" or paused, "this model does not support prefill")


def _check_image(source):
    require_condition(len(source["data"]) <= 5 * 2**20, "image exceeds 5 MB")
    try:
        data = base64.b64decode(source["data"], validate=True)
    except binascii.Error:
        data = b""
    require_condition(
        data.startswith(IMAGE_SIGNATURES[source["media_type"]]), "Could not process image"
    )
    if source["media_type"] == "image/png":
        dimensions = (int.from_bytes(data[offset : offset + 4]) for offset in (16, 20))
        require_condition(max(dimensions) <= 8000, "image dimensions exceed 8000 pixels")


@cache
def _get_type_fields(expected_type):
    hints = typing_extensions.get_type_hints(expected_type, include_extras=True)
    required = {key for key, hint in hints.items() if typing.get_origin(hint) is typing.Required}
    return typing_extensions.get_type_hints(expected_type), required


def _find_type_mismatch(value, expected_type, path):
    """Describe how `value` violates `expected_type`, or return None. Unknown keys are errors."""
    origin, arguments = typing.get_origin(expected_type), typing.get_args(expected_type)
    if expected_type in (object, typing.Any):
        return None
    if origin in (typing.Union, types.UnionType):
        mismatches = []
        for option in arguments:
            if (mismatch := _find_type_mismatch(value, option, path)) is None:
                return None
            mismatches.append(mismatch)
        return max(
            mismatches,
            key=lambda mismatch: mismatch.split(":")[0].count(".") - (".type:" in mismatch),
        )
    if origin is typing.Literal:
        return None if value in arguments else f"{path}: unexpected value"
    if typing_extensions.is_typeddict(expected_type) and isinstance(value, dict):
        hints, required = _get_type_fields(expected_type)
        keys = sorted(required | value.keys(), key=lambda key: key != "type")
        for key in keys:
            if key not in value or key not in hints:
                return f"{path}.{key}: {'not permitted' if key in value else 'required'}"
            if mismatch := _find_type_mismatch(value[key], hints[key], f"{path}.{key}"):
                return mismatch
        return None
    if origin in (dict, collections.abc.Mapping):
        return None if isinstance(value, dict) else f"{path}: must be an object"
    if origin is not None and isinstance(value, list):
        mismatches = (
            _find_type_mismatch(item, arguments[0], f"{path}.{n}") for n, item in enumerate(value)
        )
        return next(filter(None, mismatches), None)
    is_match = type(value) is expected_type or (expected_type is float and type(value) is int)
    return None if is_match else f"{path}: wrong type"
