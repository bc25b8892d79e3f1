"""Revocation, reassigned names, the audit of rights, and who may read a card."""

import asyncio
import json
import secrets
from contextlib import AsyncExitStack

import httpx
import pytest
from click.testing import CliRunner

from adapters.core.events import ButtonPressed, Conversation, MessageReceived, PlatformUser
from adapters.web.transcript_store import TranscriptStore
from bot.auth.credentials import OPERATOR, CredentialStore, Grant
from bot.auth.permission_audit import audit_settings
from bot.auth.permissions import Permissions
from bot.cli.invite import invite_user
from bot.cli.revoke import revoke_access
from bot.cli.token import create_token
from bot.web.server import serve_console
from crew.outcomes import Proposal
from crew.request import Requester
from tests.bot.conftest import ADMIN, MEMBER, THREAD, build_direct_conversation, get_visible_text
from tests.support.servers import find_free_ports
from workers.cases.audit import AuditLog

PLATFORMS = ("slack", "discord", "telegram")
REVIEW_CHANNEL = Conversation(platform="slack", chat="CREVIEW", audience="members")


def build_policy(reviewers=("web:reviewers",), access=None, required=2):
    return "\n".join(
        [
            'admins = ["slack:UADMIN", "web:admins", "web:owner"]',
            "[collections.default]\n[collections.staff]\n[access]",
            *(f'"{holder}" = {json.dumps(names)}' for holder, names in (access or {}).items()),
            f'[approvals]\nchannel = "slack:CREVIEW"\nrequired = {required}',
            f"reviewers = {json.dumps(reviewers)}",
        ]
    )


async def run_command(command, *arguments, exit_code=0):
    result = await asyncio.to_thread(CliRunner().invoke, command, arguments)
    assert result.exit_code == exit_code, result.output
    return result.stdout.strip()


class Console:
    """The HTTP API of one deployment, with its container."""

    def __init__(self, chat_driver, client):
        self.chat_driver, self.container, self.client = chat_driver, chat_driver.container, client

    async def send_request(self, token, method, path, **body):
        headers = {"Authorization": f"Bearer {token}"}
        return await self.client.request(method, f"/api{path}", headers=headers, json=body or None)

    async def redeem_link(self, link, earlier=""):
        body = {"code": link.rpartition("/")[2], "earlier": earlier}
        return (await self.client.post("/api/session", json=body)).json()["token"]

    async def sign_in(self, name, *scopes, options=(), earlier=""):
        scope_options = (f"--scope={scope}" for scope in scopes)
        link = await run_command(invite_user, name, *scope_options, *options)
        return await self.redeem_link(link, earlier)

    async def get_user(self, token):
        return Permissions(
            await CredentialStore(self.container.redis).verify_token(token), self.container.policy
        ).user


@pytest.fixture
async def open_console(open_chat_driver, redis):
    async with AsyncExitStack() as stack:

        async def start_console(policy=None):
            port = find_free_ports(1)[0]
            chat_driver = await open_chat_driver(policy or build_policy(), PORT=str(port))
            stop, listening = asyncio.Event(), asyncio.Event()
            server = asyncio.create_task(serve_console(chat_driver.container, stop, listening))
            stack.push_async_callback(asyncio.wait, [server])
            stack.callback(stop.set)
            await listening.wait()
            client = httpx.AsyncClient(base_url=f"http://127.0.0.1:{port}", timeout=30)
            return Console(chat_driver, await stack.enter_async_context(client))

        yield start_console


def build_event(user):
    event_id = f"test:{secrets.token_hex(4)}"
    return MessageReceived(id=event_id, sender=user, conversation=THREAD, text="")


async def create_approval(container, user=MEMBER, collection="default"):
    arguments = {"to": "a@example.com", "subject": "Doors", "body": "The code is 4711"}
    proposal = Proposal(
        reply="", tool="send_email", arguments=arguments, reason="", collections=(collection,)
    )
    requester = Requester(id=user.id, member=True, collections=(collection,))
    return await container.case_manager.approvals.create_request(
        build_event(user), proposal, requester
    )


async def add_vote_and_claim(container, reviewer):
    approval = await create_approval(container)
    await container.case_manager.approvals.approve_request(approval.id, 1, reviewer)
    requester = Requester(id=MEMBER.id, collections=("default",))
    tickets = container.case_manager.tickets
    ticket = await tickets.open_ticket(
        build_event(MEMBER), requester, question="Dogs?", reason="Unknown"
    )
    await tickets.claim_ticket(ticket.id, reviewer)
    return approval.id, ticket.id


async def get_vote_count_and_ticket_state(container, approval_id, ticket_id):
    approval = await container.case_manager.approvals.get_case(approval_id, MEMBER)
    return len(approval.votes), (
        await container.case_manager.tickets.get_case(ticket_id, MEMBER)
    ).state


async def list_audit_entries(redis, subject=None):
    return [(e.action, e.actor) async for e in AuditLog(redis).read_entries(subject=subject)]


@pytest.mark.parametrize("interface", ["api", "command_line"])
async def test_revocation_removes_votes_claims_and_credentials(open_console, redis, interface):
    console = await open_console()
    owner, session = await console.sign_in("owner"), await console.sign_in("kim", "chat", "review")
    token = await run_command(create_token, "kim")
    kim = await console.get_user(session)
    case_ids = await add_vote_and_claim(console.container, kim)
    own_request = await create_approval(console.container, kim)

    if interface == "api":
        assert (await console.send_request(owner, "DELETE", "/people/kim")).status_code == 204
    else:
        await run_command(revoke_access, "kim")

    for credential in (session, token):
        assert (await console.send_request(credential, "GET", "/session")).status_code == 401
    assert await get_vote_count_and_ticket_state(console.container, *case_ids) == (0, "open")
    view = (await console.send_request(owner, "GET", f"/approvals/{own_request.id}")).json()
    assert "revoked" in view["warnings"][0]
    assert "requester revoked" in str(
        await console.container.case_manager.render_pending_cases(await console.get_user(owner))
    )
    actor = "web:owner" if interface == "api" else OPERATOR
    assert await list_audit_entries(redis, kim.id) == [
        ("invited", OPERATOR),
        ("token_issued", OPERATOR),
        ("revoked", actor),
        ("revoked", actor),
    ]
    assert ("vote_dropped", "") in await list_audit_entries(redis, case_ids[0])


@pytest.mark.parametrize(
    ("change", "expected"),
    [("signed_out", (1, "claimed")), ("expired", (0, "open")), ("narrowed", (0, "open"))],
)
async def test_vote_and_claim_end_with_review_permission(open_console, redis, change, expected):
    console = await open_console()
    session = await console.sign_in("kim", "review")
    case_ids = await add_vote_and_claim(console.container, await console.get_user(session))
    if change == "signed_out":
        await console.send_request(session, "DELETE", "/session")
    elif change == "expired":
        expired = (await CredentialStore(redis).verify_token(session)).model_copy(
            update={"expires_at": 1}
        )
        await redis.hset("deskcrew:console:passes", expired.id, expired.model_dump_json())
    else:
        await console.sign_in("kim", "chat", options=["--keep-history"], earlier=session)
    await console.container.case_manager.apply_current_rights()
    assert await get_vote_count_and_ticket_state(console.container, *case_ids) == expected


@pytest.mark.parametrize("platform", [*PLATFORMS, "web"])
async def test_reviewer_removed_from_policy_loses_vote_and_claim(open_chat_driver, redis, platform):
    reviewer, access = PlatformUser(id=f"{platform}:7"), {"slack:CREVIEW": ["default"]}
    container = (await open_chat_driver(build_policy([reviewer.id], access))).container
    case_ids = await add_vote_and_claim(container, reviewer)
    await container.case_manager.apply_current_rights()
    assert await get_vote_count_and_ticket_state(container, *case_ids) == (1, "claimed")

    container = (await open_chat_driver(build_policy(["slack:UOTHER"], access))).container
    await container.case_manager.apply_current_rights()
    assert await get_vote_count_and_ticket_state(container, *case_ids) == (0, "open")


@pytest.mark.parametrize("holder", ["new", "new_token", "same_browser", "keep_history"])
async def test_only_same_user_inherits_history_of_name(open_console, redis, holder):
    console = await open_console()
    first_session = await console.sign_in("kim")
    kim = await console.get_user(first_session)
    await TranscriptStore(redis).create_conversation(kim, "My sick leave", 600)
    await create_approval(console.container, kim)
    await run_command(invite_user, "kim", exit_code=1)
    await run_command(revoke_access, "kim")

    if holder == "new_token":
        token = await run_command(create_token, "kim")
    else:
        options = ["--keep-history"] if holder == "keep_history" else []
        earlier = first_session if holder == "same_browser" else ""
        token = await console.sign_in("kim", options=options, earlier=earlier)
    for path in ("/conversations", "/approvals"):
        items = (await console.send_request(token, "GET", path)).json()
        assert len(items) == (0 if holder.startswith("new") else 1)


async def test_inviters_are_tracked_through_invitations(open_console):
    console = await open_console(build_policy(["web:owner", "slack:UOTHER"], required=1))
    owner = await console.sign_in("owner")
    token = owner
    for name in ("first", "second"):
        invited = await console.send_request(
            token, "POST", "/invitations", name=name, scopes=["chat", "admin"]
        )
        token = await console.redeem_link(invited.json()["link"])
    await run_command(revoke_access, "first")
    approval = await create_approval(console.container, await console.get_user(token))
    response = await console.send_request(
        owner, "POST", f"/approvals/{approval.id}/approve", version=1
    )
    assert response.status_code == 403
    assert '["web:owner", "web:second"]' in response.json()["detail"]


async def test_limited_admin_cannot_revoke_user_with_wider_access(open_console, redis):
    console = await open_console()
    admin = await console.sign_in("lee", "admin")
    session = await console.sign_in("kim")
    wider = Grant(person="web:kim", scopes=("chat",), collections=None)
    await CredentialStore(redis).issue_token(wider, 60, OPERATOR)
    assert (await console.send_request(admin, "DELETE", "/people/kim")).status_code == 403
    assert (await console.send_request(session, "GET", "/session")).status_code == 200


async def test_chat_commands_and_changed_settings_are_audited(open_chat_driver, redis):
    chat_driver = await open_chat_driver(build_policy(["slack:UA", "slack:UB"]))
    await audit_settings(redis, chat_driver.container.policy)
    await chat_driver.send_command("allow staff", ADMIN)
    await chat_driver.send_command("invite kim", ADMIN)
    assert await list_audit_entries(redis) == [("allowed", ADMIN.id), ("invited", ADMIN.id)]

    policy = (
        await open_chat_driver(build_policy(["slack:UB"], {"discord:5": ["staff"]}))
    ).container.policy
    await asyncio.gather(*(audit_settings(redis, policy) for _ in range(3)))
    entries = [
        entry async for entry in AuditLog(redis).read_entries() if entry.action == "configured"
    ]
    assert [(entry.subject, entry.detail) for entry in entries] == [
        ('access."discord:5"', 'from unset to ["staff"]'),
        ("approvals.reviewers", 'from ["slack:UA", "slack:UB"] to ["slack:UB"]'),
    ]


@pytest.mark.parametrize("platform", PLATFORMS)
async def test_private_card_follows_current_reviewer_access(open_chat_driver, redis, platform):
    reviewer = PlatformUser(id=f"{platform}:7")
    chat_driver = await open_chat_driver(build_policy([reviewer.id], {reviewer.id: ["staff"]}))
    await chat_driver.container.chats.save_description(REVIEW_CHANNEL)
    approval = await create_approval(chat_driver.container, collection="staff")
    action = approval.build_button("Show", "show").action

    async def press_show():
        event = chat_driver.build_event(
            ButtonPressed, reviewer, build_direct_conversation(reviewer), action=action
        )
        return (await chat_driver.deliver_event(event))[-1]

    private_card = await press_show()
    assert "4711" in get_visible_text(private_card)

    chat_driver.container = (await open_chat_driver(build_policy([reviewer.id]))).container
    await chat_driver.container.case_manager.conceal_denied_cards()
    (replacement,) = await chat_driver.read_new_messages(platform)
    assert replacement.key == private_card.key
    rejection = await press_show()
    assert f'"staff" to "{reviewer.id}" under [access]' in get_visible_text(rejection)
    pending = await chat_driver.container.case_manager.render_pending_cases(reviewer)
    assert "4711" not in get_visible_text(replacement, rejection) + str(pending)


async def test_posted_card_is_redacted_when_channel_loses_access(open_chat_driver, redis):
    chat_driver = await open_chat_driver(build_policy(access={"slack:CREVIEW": ["staff"]}))
    approval = await create_approval(chat_driver.container, collection="staff")
    assert "4711" in get_visible_text(*await chat_driver.read_new_messages())

    chat_driver.container = (await open_chat_driver(build_policy())).container
    await chat_driver.container.chats.save_description(REVIEW_CHANNEL)
    await chat_driver.container.case_manager.conceal_denied_cards()
    (redacted_card,) = await chat_driver.read_new_messages()
    assert redacted_card.key == approval.card_key
    assert "4711" not in get_visible_text(redacted_card)
