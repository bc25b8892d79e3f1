from urllib.parse import unquote

import pytest
from pydantic import ValidationError

from crew.errors import CrewSetupError
from crew.tools.settings import HttpToolSettings
from crew.tools.tool import OutcomeUnknownError, ToolArgumentsError, ToolError, ToolUnavailableError
from tests.support.servers import find_free_ports
from tests.support.tool_calls import CONTEXT, REQUESTER, open_test_registry


@pytest.fixture
def open_registry(service, tmp_path):
    def open_http_registry(path="/", **table):
        tool = {"description": "A call.", "url": service.url + path} | table
        return open_test_registry(tmp_path, http={"call": tool})

    return open_http_registry


@pytest.mark.parametrize(
    "value", ["a/b?c=1#d", "x&admin=1", '", "admin": "1', "{asker.id}", "é %41+"]
)
async def test_escapes_values_in_url_header_and_body(open_registry, service, value):
    async with open_registry(
        "/orders/{text}/notes?q={text}&fixed=1",
        method="POST",
        arguments={"text": {}},
        headers={"X-Note": "note {text}"},
        body={"note": {"lines": ["see {text}"]}, "by": "{asker.id}"},
    ) as registry:
        assert await registry.run_approved_tool("call", {"text": value}, CONTEXT) == "done"
    [request] = service.requests
    assert [*map(unquote, request.rel_url.raw_path.split("/"))] == ["", "orders", value, "notes"]
    assert list(request.query.items()) == [("q", value), ("fixed", "1")]
    assert request.headers["X-Note"] == f"note {value}"
    assert request.headers["Idempotency-Key"] == "key-1"
    assert service.bodies == [{"note": {"lines": [f"see {value}"]}, "by": "slack:U1"}]


TYPED = {
    "count": {"type": "integer", "minimum": 1},
    "rush": {"type": "boolean", "default": False},
    "ids": {"type": "array", "items": "integer", "required": False},
    "size": {"choices": ["S", "L"], "required": False},
    "code": {"pattern": "[A-Z]+", "required": False},
}


async def test_other_arguments_go_into_the_body_or_the_query_with_their_types(
    open_registry, service
):
    for method in ("POST", "GET"):
        async with open_registry("/?size={size}", method=method, arguments=TYPED) as registry:
            await registry.run_approved_tool("call", {"count": "2", "ids": "1,2"}, CONTEXT)
    assert service.bodies == [{"count": 2, "rush": False, "ids": [1, 2]}, None]
    assert [one.query_string for one in service.requests] == ["", "rush=false&count=2&ids=1&ids=2"]


async def test_argument_cannot_override_requester_id(open_registry, service):
    for method, location in (
        ("GET", {"path": "/?who={asker.id}"}),
        ("POST", {"body": {"who": "{asker.id}"}}),
    ):
        async with open_registry(method=method, arguments={"who": {}}, **location) as registry:
            await registry.run_approved_tool("call", {"who": "slack:U2"}, CONTEXT)
    assert service.requests[0].query.getall("who") == ["slack:U1"]
    assert service.bodies[1] == {"who": "slack:U1"}


@pytest.mark.parametrize(
    ("changes", "sentence"),
    [
        ({"count": "two"}, "`count` should be a whole number."),
        ({"count": "0"}, "`count` should be at least 1"),
        ({"size": "M"}, '`size` should be one of ["S", "L"].'),
        ({"code": "AB\n"}, "`code` should match"),
        ({"id": ".."}, "`id` should not be empty"),
        ({"id": "a/../b"}, "`id` should not be empty"),
        ({"id": ""}, "`id` should not be empty"),
        ({"note": "a\r\nX-Admin: 1"}, "`note` should be one line"),
    ],
)
async def test_rejects_invalid_values_before_approval(open_registry, changes, sentence):
    arguments = TYPED | {"id": {}, "note": {"required": False}}
    async with open_registry(
        "/{id}", arguments=arguments, headers={"X-Note": "{note}"}
    ) as registry:
        with pytest.raises(ToolArgumentsError) as rejection:
            registry.validate_arguments("call", {"count": 1, "id": "a"} | changes, REQUESTER)
    assert str(rejection.value).startswith(sentence)


async def test_secrets_come_from_the_environment_and_are_not_echoed(
    open_registry, service, monkeypatch
):
    with pytest.raises(CrewSetupError, match="SHOP_TOKEN"):
        async with open_registry(token_env="SHOP_TOKEN"):
            pass
    monkeypatch.setenv("SHOP_TOKEN", "very-secret")
    service.add_route("/", text="You sent very-secret")
    async with open_registry(
        token_env="SHOP_TOKEN", headers_env={"X-Key": "SHOP_TOKEN"}
    ) as registry:
        assert await registry.run_approved_tool("call", {}, CONTEXT) == "You sent [SECRET]"
    headers = service.requests[0].headers
    assert (headers["Authorization"], headers["X-Key"]) == ("Bearer very-secret", "very-secret")


@pytest.mark.parametrize(
    ("status", "kind"),
    [
        (400, ToolError),
        (404, ToolError),
        (429, ToolUnavailableError),
        (303, OutcomeUnknownError),
        (409, OutcomeUnknownError),
        (500, OutcomeUnknownError),
        (503, OutcomeUnknownError),
        (None, OutcomeUnknownError),
    ],
)
async def test_action_is_sent_once_and_failure_is_classified(open_registry, service, status, kind):
    service.statuses = [status]
    async with open_registry(method="PUT") as registry:
        with pytest.raises(kind) as failure:
            await registry.run_approved_tool("call", {}, CONTEXT)
    assert (failure.type, len(service.requests)) == (kind, 1)


async def test_unreachable_service_raises_tool_error(open_registry):
    async with open_registry(
        url=f"http://127.0.0.1:{find_free_ports(1)[0]}/", method="POST"
    ) as registry:
        with pytest.raises(ToolUnavailableError):
            await registry.run_approved_tool("call", {}, CONTEXT)


async def test_read_only_call_retries_transient_failure(open_registry, service):
    service.statuses = [503, None]
    async with open_registry(read_only=True) as registry:
        assert await registry.run_read_only_tool("call", {}, CONTEXT) == "done"


async def test_truncates_oversized_response_with_notice(open_registry, service):
    service.add_route("/", text="x" * 2**21)
    async with open_registry() as registry:
        result = await registry.run_approved_tool("call", {}, CONTEXT)
    assert result == "x" * 2**20 + "\n[The rest of the answer is missing.]"


async def test_get_needs_approval_and_requester_lookup_is_personal_by_default(open_registry):
    async with (
        open_registry() as plain,
        open_registry("/{asker.id}", read_only=True) as own,
    ):
        assert not plain.get_tool("call").read_only
        assert own.get_tool("call").personal


@pytest.mark.parametrize(
    "url", ["https://{id}.example.com/", "file:///x", "https://example.com/{no}"]
)
def test_url_has_a_fixed_host_and_declared_placeholders(url):
    with pytest.raises(ValidationError):
        HttpToolSettings(description="A call.", url=url, arguments={"id": {}})
