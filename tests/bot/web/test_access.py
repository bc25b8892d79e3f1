"""Every route without a token, with too few scopes and as another person; then schemathesis."""

import re

import pytest
import schemathesis
from hypothesis import Phase, given, settings
from schemathesis.checks import not_a_server_error

from bot.auth.credentials import SCOPES
from tests.bot.web.live_server import EMAIL_COMMAND, ask_and_send, post_question
from tests.support.polling import wait_until_sync

OPEN = None
CHAT, REVIEW, ADMIN = {"chat"}, {"review"}, {"admin"}
QUESTION = {"question": "How much is parking?", "conversation": "{conversation}"}
SEEN = {"version": 1}

# Each route, with its accepted scopes and a body. Names in braces are Alice's resources.
ROUTES = {
    "POST /api/chat": (CHAT, QUESTION),
    "POST /api/chat/stream": (CHAT, QUESTION),
    "POST /api/plan": (CHAT, QUESTION),
    "POST /api/uploads?name=a.txt": (CHAT, None),
    "GET /api/conversations": (CHAT, None),
    "GET /api/conversations/{conversation}": (CHAT | REVIEW, None),
    "DELETE /api/conversations/{conversation}": (CHAT, None),
    "POST /api/conversations/{conversation}/presses": (
        CHAT | REVIEW,
        {"message": "m", "action": "a"},
    ),
    "POST /api/drafts/{draft}/send": (CHAT, None),
    "DELETE /api/drafts/{draft}": (CHAT, None),
    "GET /api/events": (CHAT | REVIEW, None),
    "GET /api/approvals": (CHAT | REVIEW, None),
    "GET /api/approvals/{approval}": (CHAT | REVIEW, None),
    "POST /api/approvals/{approval}/approve": (REVIEW, SEEN),
    "POST /api/approvals/{approval}/reject": (REVIEW, SEEN),
    "POST /api/approvals/{approval}/edit": (REVIEW, SEEN | {"arguments": {}}),
    "POST /api/approvals/{approval}/settle": (REVIEW, SEEN | {"happened": True}),
    "POST /api/approvals/{approval}/cancel": (CHAT | REVIEW, None),
    "GET /api/tickets": (CHAT | REVIEW, None),
    "GET /api/tickets/{ticket}": (CHAT | REVIEW, None),
    "POST /api/tickets/{ticket}/claim": (REVIEW, None),
    "POST /api/tickets/{ticket}/reply": (REVIEW, {"text": "Hello"}),
    "POST /api/tickets/{ticket}/release": (REVIEW, None),
    "POST /api/tickets/{ticket}/resolve": (REVIEW, None),
    "GET /api/collections": (ADMIN, None),
    "GET /api/collections/{collection}/documents": (ADMIN, None),
    "GET /api/collections/{collection}/document?name=bonus.md": (set(SCOPES), None),
    "GET /api/collections/{collection}/size": (set(SCOPES), None),
    "POST /api/collections/{collection}/reindex": (ADMIN, None),
    "GET /api/traces": (ADMIN, None),
    "GET /api/traces/{trace}": (ADMIN, None),
    "GET /api/dashboard": (ADMIN, None),
    "GET /api/gaps": (ADMIN, None),
    "GET /api/audit": (ADMIN, None),
    "GET /api/health": (ADMIN, None),
    "GET /metrics": (ADMIN, None),
    "GET /api/passes": (ADMIN, None),
    "DELETE /api/passes/{token}": (ADMIN, None),
    "DELETE /api/people/{person}": (ADMIN, None),
    "POST /api/invitations": (ADMIN, {"name": "guest-of-alice"}),
    "GET /api/session": (set(), None),
    "DELETE /api/session": (set(), None),
    "POST /api/session": (OPEN, None),
    "GET /healthz": (OPEN, None),
    "GET /readyz": (OPEN, None),
    "GET /readyz/{part}": (OPEN, None),
}
GUARDED = [route for route, (scopes, _) in ROUTES.items() if scopes is not OPEN]
OWNED = [route for route in GUARDED if "{" in route or ROUTES[route][1] is QUESTION]


@pytest.fixture(scope="module")
def resource_ids(live_server, admin_client):
    """Ids of resources of Alice, who has the collection `staff`."""
    alice = live_server.create_user_client("alice", "chat", collections=("staff",))
    answer = post_question(alice, "What is the annual bonus for nurses?")
    assert post_question(alice, "Is there a swimming pool?")["decision"] == "no_answer"
    wait_until_sync(lambda: admin_client.get(f"/api/traces/{answer['trace']}").is_success)
    return {
        "conversation": answer["conversation"],
        "trace": answer["trace"],
        "approval": post_question(alice, EMAIL_COMMAND)["approval"],
        "ticket": ask_and_send(alice, "/person about my bonus")["ticket"],
        "draft": post_question(alice, "/person about my shifts")["draft"],
        "collection": "staff",
        "person": "alice",
        "token": next(
            p["id"] for p in admin_client.get("/api/passes").json() if "alice" in p["person"]
        ),
    }


def call_route(client, route, resource_ids, **extra):
    method, path = route.format(**resource_ids).split()
    body = ROUTES[route][1]
    if body is QUESTION:
        body = body | {"conversation": resource_ids["conversation"]}
    return client.request(method, path, json=body and body | extra)


def test_route_table_covers_every_route(live_server):
    paths = live_server.create_client().get("/openapi.json").json()["paths"]
    served = [f"{method.upper()} {path}" for path in paths for method in paths[path]]
    assert {re.sub(r"{\w+}", "{}", route) for route in served} == {
        re.sub(r"{\w+}", "{}", route.partition("?")[0]) for route in ROUTES
    }


@pytest.mark.parametrize("route", GUARDED)
def test_without_a_valid_token_a_route_is_a_401(live_server, resource_ids, route):
    for token in (None, "not.a.token"):
        assert call_route(live_server.create_client(token), route, resource_ids).status_code == 401


@pytest.mark.parametrize("route", [r for r in GUARDED if set() < ROUTES[r][0] < set(SCOPES)])
def test_with_too_few_scopes_a_route_is_a_403_even_for_a_listed_name(
    live_server, resource_ids, route
):
    others = [scope for scope in SCOPES if scope not in ROUTES[route][0]]
    assert (
        call_route(live_server.create_user_client("boss", *others), route, resource_ids).status_code
        == 403
    )


@pytest.mark.parametrize("route", [r for r in GUARDED if ROUTES[r][0] in (REVIEW, ADMIN)])
def test_scope_requires_policy_entry(live_server, resource_ids, route):
    response = call_route(live_server.create_user_client("unlisted", *SCOPES), route, resource_ids)
    assert response.status_code == 403
    assert 'Add "web:unlisted" to' in response.json()["detail"]


@pytest.mark.parametrize("route", OWNED)
def test_other_users_resource_returns_same_404_as_missing_one(live_server, resource_ids, route):
    callers = [live_server.create_user_client("outsider", *SCOPES, collections=("default",))]
    if "chat" in ROUTES[route][0] and "{collection}" not in route:
        callers.append(live_server.create_user_client("colleague", "chat", collections=("staff",)))
    for caller in callers:
        response = call_route(caller, route, resource_ids)
        missing = call_route(caller, route, dict.fromkeys(resource_ids, "nothing"))
        assert (response.status_code, response.text) == (404, missing.text)


@pytest.mark.parametrize(
    ("path", "expected_text"),
    [
        ("/api/approvals", "web:alice"),
        ("/api/tickets", "web:alice"),
        ("/api/traces?limit=500", "web:alice"),
        ("/api/audit", "web:alice"),
        ("/api/passes", "web:alice"),
        ("/api/gaps", "swimming pool"),
        ("/api/collections", "staff"),
    ],
)
def test_lists_hold_only_the_callers_collections(
    live_server, admin_client, resource_ids, path, expected_text
):
    wait_until_sync(lambda: expected_text in admin_client.get(path).text)
    response = live_server.create_user_client("outsider", *SCOPES, collections=("default",)).get(
        path
    )
    assert response.is_success
    assert expected_text not in response.text


def test_a_metrics_token_reads_metrics_and_nothing_else(live_server, admin_client, resource_ids):
    monitor = live_server.create_user_client("monitor", "metrics", collections=("default",))
    scoped = [route for route in GUARDED if ROUTES[route][0]]
    assert [r for r in scoped if call_route(monitor, r, resource_ids).status_code != 403] == [
        "GET /metrics"
    ]
    assert monitor.get("/metrics").is_success
    assert (
        live_server.create_user_client("outsider", "admin", collections=("default",))
        .get("/metrics")
        .status_code
        == 403
    )
    assert (
        admin_client.post("/api/invitations", json={"name": "m", "scopes": ["metrics"]}).status_code
        == 422
    )


def test_admin_cannot_read_other_users_conversation(admin_client, resource_ids):
    assert admin_client.get(f"/api/conversations/{resource_ids['conversation']}").status_code == 404
    assert resource_ids["conversation"] not in admin_client.get("/api/conversations").text


@pytest.mark.parametrize("route", [route for route in GUARDED if ROUTES[route][1]])
def test_an_unknown_field_is_a_422(admin_client, resource_ids, route):
    response = call_route(admin_client, route, resource_ids, person="web:alice")
    assert response.status_code == 422
    assert "body.person" in response.json()["detail"]


def test_an_unknown_query_parameter_is_a_422(admin_client):
    assert admin_client.get("/api/traces?limit=1").status_code == 200
    assert admin_client.get("/api/traces?collections=staff").status_code == 422


def test_the_reviewers_channel_needs_a_reviewer_with_every_collection(live_server, resource_ids):
    path = "/api/conversations/reviewers"
    wait_until_sync(
        lambda: (
            resource_ids["approval"]
            in live_server.create_user_client("rita", "review").get(path).text
        )
    )
    for rejected in (
        live_server.create_user_client("rita", "chat"),
        live_server.create_user_client("rita", "review", collections=("default",)),
        live_server.create_user_client("unlisted", *SCOPES),
    ):
        assert rejected.get(path).status_code == 404


def test_chat_commands_respect_a_tokens_scopes(live_server, admin_client, resource_ids):
    narrow = live_server.create_user_client("boss", "chat")
    assert "Only an admin" in post_question(narrow, "/invite accomplice admin")["reply"]
    assert resource_ids["approval"] not in str(post_question(narrow, "/pending"))
    listing = post_question(admin_client, "/pending")
    assert resource_ids["approval"] in str(listing)
    assert narrow.get(f"/api/conversations/{listing['conversation']}").status_code == 404


def test_schemathesis_finds_no_500(live_server):
    headers = {"Authorization": f"Bearer {live_server.issue_token('fuzzer', *SCOPES)}"}
    schema = schemathesis.openapi.from_url(f"{live_server.url}/openapi.json")
    statuses = {}
    for result in schema.get_all_operations():
        operation = result.ok()
        # One never ends and one would revoke the token. Neither takes any input.
        if operation.label in ("GET /api/events", "DELETE /api/session"):
            continue
        for mode in schemathesis.GenerationMode:
            has_input = operation.body or operation.query
            if mode is schemathesis.GenerationMode.NEGATIVE and not has_input:
                continue

            @settings(max_examples=6, phases=[Phase.generate])
            @given(operation.as_strategy(generation_mode=mode))
            def check(case):
                response = case.call_and_validate(headers=headers, checks=[not_a_server_error])
                statuses.setdefault(case.operation.label, set()).add(response.status_code)

            check()
    assert len(statuses) == len(ROUTES) - 2
    # Some bad requests lack the token on purpose, but every route must have been reached.
    assert all(found - {401, 403} for found in statuses.values())
