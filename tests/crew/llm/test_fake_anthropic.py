"""The fake server rejects what the real API rejects."""

import httpx
import pytest

from tests.fakes.anthropic.server import API_KEY

USER = {"role": "user", "content": "Hello"}
VALID = {"model": "claude-sonnet-5-6", "max_tokens": 100, "messages": [USER]}
TOOL = {"name": "look", "input_schema": {"type": "object"}}
USE = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
THOUGHT = {"type": "thinking", "thinking": "", "signature": "of another conversation"}
TEXT = {"type": "text", "text": "It opens at nine."}
UNCITABLE_RESULT = {"type": "search_result", "source": "1", "title": "Hours", "content": [TEXT]}
RESULT = UNCITABLE_RESULT | {"citations": {"enabled": True}}
DOCUMENT = {"type": "document", "source": {"type": "content", "content": [TEXT]}}
CITATION = {
    "type": "search_result_location",
    "source": "1",
    "title": "Hours",
    "cited_text": TEXT["text"],
    "search_result_index": 0,
    "start_block_index": 0,
    "end_block_index": 1,
}
CITED_TEXT = TEXT | {"citations": [CITATION]}
WEB_SEARCH = {"type": "web_search_20250305", "name": "web_search"}


def build_user_turn(*content):
    return {"messages": [{"role": "user", "content": list(content)}]}


def build_tool_result(*content):
    result = {"type": "tool_result", "tool_use_id": "1", "content": list(content)}
    return {
        "messages": [*build_follow_up(USE)["messages"][:2], {"role": "user", "content": [result]}]
    }


def build_follow_up(*content):
    return {"messages": [USER, {"role": "assistant", "content": list(content)}, USER]}


def build_output_config(**keywords):
    schema = {"type": "object", "additionalProperties": False} | keywords
    return {"output_config": {"format": {"type": "json_schema", "schema": schema}}}


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ({}, None),
        ({"temperature": 0}, "temperature: not permitted"),
        ({"max_tokens": "100"}, "max_tokens: wrong type"),
        ({"tools": [TOOL], "tool_choice": {"type": "any"}}, "forced tool_choice"),
        ({"thinking": {"type": "disabled"}}, "cannot be disabled"),
        ({"messages": [USER, {"role": "assistant", "content": "I"}]}, "prefill"),
        (build_follow_up(USE), "needs its tool_result"),
        (build_follow_up(THOUGHT), "thinking block has changed"),
        (build_follow_up({"type": "text", "text": " "}), "must not be blank"),
        (build_follow_up({"type": "text", "text": "Hi", "parsed_output": None}), "not permitted"),
        (build_user_turn(RESULT, TEXT), None),
        (build_tool_result(RESULT, RESULT), None),
        (build_user_turn(RESULT, UNCITABLE_RESULT), "on all search_result blocks"),
        (build_user_turn(DOCUMENT, DOCUMENT | {"citations": {"enabled": True}}), "on all document"),
        (build_tool_result(RESULT, TEXT), "must not mix"),
        (build_follow_up(RESULT), "not allowed in an assistant turn"),
        (build_follow_up(DOCUMENT), "not allowed in an assistant turn"),
        (build_follow_up(CITED_TEXT), "out of range"),
        (build_user_turn(RESULT | {"content": [DOCUMENT]}), "content.0"),
        (build_user_turn(RESULT | {"content": []}), "must not be empty"),
        (build_user_turn(RESULT | {"content": [TEXT | {"text": " "}]}), "must not be blank"),
        (build_user_turn(RESULT) | build_output_config(), "cannot be combined"),
        (build_user_turn(UNCITABLE_RESULT) | {"tools": [WEB_SEARCH]}, "when web search is used"),
        (build_user_turn(RESULT, CITED_TEXT), "not allowed in a user turn"),
        (build_tool_result(RESULT | {"content": [CITED_TEXT]}), "not allowed in a user turn"),
        (build_output_config(), None),
        (build_output_config(additionalProperties=True), "additionalProperties must be false"),
        (build_output_config(properties={"a": {"type": "string", "maxLength": 9}}), "maxLength"),
        (build_output_config(properties={"a": {"type": "string", "nullable": True}}), "nullable"),
        (build_output_config(properties={"a": {"$ref": "#"}}), "recursive"),
        ({"tools": [TOOL | {"strict": True}]}, "additionalProperties must be false"),
    ],
)
def test_rejects_requests_invalid_for_real_api(model, change, refusal):
    headers = {"authorization": f"Bearer {API_KEY}", "anthropic-version": "2026-10-21"}

    response = httpx.post(f"{model.url}/v1/messages", json=VALID | change, headers=headers)

    assert response.status_code == (400 if refusal else 200)
    assert (refusal or "end_turn") in response.text
