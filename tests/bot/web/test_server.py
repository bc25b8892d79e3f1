"""The web server on its own, over real Redis and with no desk."""

import asyncio
import socket
import subprocess
import sys
from contextlib import asynccontextmanager

import httpx
import pytest
from redis.exceptions import BusyLoadingError

from adapters.core.events import PlatformUser
from adapters.queues.inbox import Inbox
from adapters.web.messages import Message, MessageBody
from adapters.web.transcript_store import TranscriptStore
from bot.auth.credentials import OPERATOR, CredentialStore, Grant
from bot.config.settings import load_settings
from bot.container import open_container
from bot.errors import SetupError
from bot.web.routes.conversations import MAX_STREAMS
from bot.web.server import serve_console
from tests.support.servers import find_free_ports
from workers.cases.audit import AuditLog


@pytest.fixture
def console(tmp_path, monkeypatch, redis_url):
    @asynccontextmanager
    async def start(policy=None, **environment):
        monkeypatch.chdir(tmp_path)
        own = {"PORT": str(find_free_ports(1)[0]), "DESKCREW_DATA_DIR": str(tmp_path)}
        for name, value in (own | {"REDIS_URL": redis_url} | environment).items():
            monkeypatch.setenv(name, value)
        if policy is not None:
            (tmp_path / "deskcrew.toml").write_text(policy)
        settings, stop, listening = load_settings(), asyncio.Event(), asyncio.Event()
        async with (
            open_container(settings, tools=False) as container,
            asyncio.TaskGroup() as tasks,
            httpx.AsyncClient(
                base_url=f"http://127.0.0.1:{settings.core.port}", timeout=30
            ) as client,
        ):
            tasks.create_task(serve_console(container, stop, listening))
            await listening.wait()
            client.stop = stop
            yield client
            stop.set()

    return start


async def build_auth_headers(redis, *scopes):
    grant = Grant(person="web:ada", scopes=scopes, collections=None)
    _, token = await CredentialStore(redis).issue_token(grant, 600, "a test")
    return {"Authorization": f"Bearer {token}"}


async def test_rejects_unknown_hosts_and_cross_origin_requests(console):
    async with console() as client:
        port = client.base_url.port
        for headers, status in [
            ({}, 200),
            ({"Host": f"localhost:{port}", "Origin": f"http://localhost:{port}"}, 200),
            ({"Host": f"rebound.example:{port}", "Origin": f"http://rebound.example:{port}"}, 400),
            ({"Host": "127.0.0.1.example"}, 400),
            ({"Host": "[::"}, 400),
            ({"Origin": f"http://127.0.0.1:{port + 1}"}, 403),
            ({"Origin": "null"}, 403),
            ({"Sec-Fetch-Site": "same-site"}, 403),
            ({"Authorization": "Basic YTpi"}, 401),
        ]:
            response = await client.get("/api/session", headers=headers)
            assert response.status_code == status, headers
            assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]
        assert (await client.get("/", headers={"Sec-Fetch-Site": "cross-site"})).is_success


async def test_the_demo_has_no_guests_through_a_proxy(console, redis):
    async with console() as client:
        session = await build_auth_headers(redis, "chat")
        for name in ("Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP"):
            relayed = {name: "somewhere"}
            assert (await client.get("/api/session", headers=relayed)).status_code == 401
            assert (await client.get("/api/session", headers=relayed | session)).status_code == 200
        for version, status in (("1.1", b"200"), ("1.0", b"401")):
            reader, writer = await asyncio.open_connection("127.0.0.1", client.base_url.port)
            writer.write(f"GET /api/session HTTP/{version}\r\nHost: 127.0.0.1\r\n\r\n".encode())
            assert (await reader.readline()).split()[1] == status
            writer.close()


async def test_accepts_proxy_host_and_empty_lists_grant_nothing(console, redis):
    async with console('[console]\nurl = "https://Desk.example.com/"') as client:
        headers = {"Host": "desk.example.com", "Origin": "https://desk.example.com"}
        assert (await client.get("/api/session", headers=headers)).status_code == 401
        headers |= await build_auth_headers(redis, "chat", "review", "admin")
        session = (await client.get("/api/session", headers=headers)).json()
        assert (session["may"], list(session["lacks"])) == (["chat"], ["review", "admin"])


LISTS = """
admins = ["web:admins"]
approvals.reviewers = ["web:ada", "web:reviewers"]
approvals.tools.refund.reviewers = ["web:treasurer"]
tools.access.payroll = ["web:clerk"]
"""


async def test_invitation_is_limited_to_inviter_permissions(console, redis):
    async with console(LISTS) as client:
        for held, invitation, status in [
            (["chat", "review", "admin"], {"name": "bo", "scopes": ["review"]}, 201),
            (["chat", "review", "admin"], {"name": "treasurer", "scopes": ["chat"]}, 201),
            (["chat", "review", "admin"], {"name": "treasurer", "scopes": ["review"]}, 403),
            (["chat", "review", "admin"], {"name": "clerk"}, 403),
            (["admin"], {"name": "ada", "scopes": ["chat"]}, 403),
        ]:
            headers = await build_auth_headers(redis, *held)
            response = await client.post("/api/invitations", json=invitation, headers=headers)
            assert response.status_code == status, invitation
    recorded = [
        (e.actor, e.action, e.subject, e.detail) async for e in AuditLog(redis).read_entries()
    ]
    assert recorded == [
        ("web:ada", "invited", "web:bo", "review"),
        ("web:ada", "invited", "web:treasurer", "chat"),
    ]


async def test_admin_cannot_retain_second_link_to_name(console, redis):
    async with console(LISTS) as client:
        await CredentialStore(redis).issue_link(
            Grant(person="web:cy", scopes=(), collections=()), 60, "x"
        )
        admin = await build_auth_headers(redis, "chat", "admin")
        *own, others = [
            await client.post("/api/invitations", json={"name": name}, headers=admin)
            for name in ("bo", "bo", "cy")
        ]
        assert others.status_code == 409
        codes = [{"code": each.json()["link"].rpartition("/")[2]} for each in own]
        assert [(await client.post("/api/session", json=c)).status_code for c in codes] == [
            410,
            201,
        ]


@pytest.mark.parametrize("end_method", ["expired", "revoked"])
async def test_link_to_used_name_requires_previous_token(console, redis, end_method):
    async with console(LISTS) as client:
        admin = await build_auth_headers(redis, "chat", "admin")
        grant = Grant(person="web:bo", scopes=("chat",), collections=None)
        issued, past = await CredentialStore(redis).issue_token(
            grant, -1 if end_method == "expired" else 60, ""
        )
        if end_method == "revoked":
            await client.delete(f"/api/passes/{issued.id}", headers=admin)
        invited = (await client.post("/api/invitations", json={"name": "bo"}, headers=admin)).json()
        assert "used before" in invited["caution"]
        own = admin["Authorization"].split()[1]
        forged = f"{past.rpartition('.')[0]}.{own.rpartition('.')[2]}"
        for earlier, status in (("", 403), (own, 403), (forged, 403), (past, 201)):
            body = {"code": invited["link"].rpartition("/")[2], "earlier": earlier}
            assert (await client.post("/api/session", json=body)).status_code == status
        _, code = await CredentialStore(redis).issue_link(grant, 60, OPERATOR)
        assert (await client.post("/api/session", json={"code": code})).status_code == 201


@pytest.mark.parametrize(
    "rule", ["required = 2", "editor_approval = false", "tools.send_email.required = 2"]
)
async def test_admin_cannot_create_second_required_reviewer(console, redis, rule):
    async with console(f"{LISTS}approvals.{rule}") as client:
        admin = await build_auth_headers(redis, "chat", "review", "admin")
        for name, scope, status in (
            ("bo", "review", 403),
            ("bo", "chat", 201),
            ("ada", "review", 201),
        ):
            body = {"name": name, "scopes": [scope]}
            response = await client.post("/api/invitations", json=body, headers=admin)
            assert response.status_code == status, body


async def test_requests_and_streams_are_limited(console, redis):
    async with console(f"[console]\nrequests_per_minute = {MAX_STREAMS + 2}") as client:
        client.headers.update(await build_auth_headers(redis, "chat"))
        request, streams = client.build_request("GET", "/api/events"), []
        for _ in range(MAX_STREAMS):
            streams.append((await client.send(request, stream=True)).aiter_lines())
            await anext(streams[-1])
        assert "event streams" in (await client.get("/api/events")).json()["detail"]
        assert (await client.get("/api/session")).status_code == 200
        rejected = await client.get("/api/session")
        assert rejected.status_code == 429
        assert 0 < int(rejected.headers["Retry-After"]) <= 60


async def test_shutdown_ends_streams_and_names_conversation(console):
    async with (
        console() as client,
        client.stream("GET", "/api/events") as event_stream,
        client.stream("POST", "/api/chat/stream", json={"question": "Hello?"}) as question_task,
    ):
        client.stop.set()
        await event_stream.aread()
        assert b"Its reply will appear in conversation c-" in await question_task.aread()


async def test_a_token_that_is_revoked_while_it_waits_gets_no_reply(console, redis):
    credentials, transcripts, question = (
        CredentialStore(redis),
        TranscriptStore(redis),
        {"question": "Hello?"},
    )
    ada = PlatformUser(id="web:ada", collections=("sample",))
    async with console() as client:
        client.headers.update(await build_auth_headers(redis, "chat"))
        async with client.stream("GET", "/api/events") as event_stream:
            paths = ("/api/chat", "/api/chat/stream")
            waiting = asyncio.gather(*(client.post(path, json=question) for path in paths))
            while await Inbox(redis).count_pending_events() < len(paths):
                await asyncio.sleep(0.01)
            await credentials.revoke_credentials(
                *(each.id for each in await credentials.prune_and_list_credentials())
            )
            for chat in await transcripts.list_conversations(ada):
                [question_message] = (await transcripts.read_transcript(chat.id, ada.id)).messages
                reply = Message(
                    id="r",
                    author="bot",
                    body=MessageBody(text="4711"),
                    in_reply_to=question_message.id,
                )
                await transcripts.write_message(chat.id, reply)
            whole, streamed = await waiting
            assert whole.status_code == 401
            assert "revoked" in streamed.text
            assert "event: reply" not in streamed.text
            await event_stream.aread()


async def test_waits_for_reply_across_redis_restart(console, redis, monkeypatch):
    read, failed = TranscriptStore.read_transcript, asyncio.Event()

    async def fail_once(*arguments):
        monkeypatch.setattr(TranscriptStore, "read_transcript", read)
        failed.set()
        raise BusyLoadingError

    transcripts, guest = (
        TranscriptStore(redis),
        PlatformUser(id="web:guest", collections=("sample",)),
    )
    async with console() as client:
        monkeypatch.setattr(TranscriptStore, "read_transcript", fail_once)
        waiting = asyncio.create_task(client.post("/api/chat", json={"question": "Hello?"}))
        await failed.wait()
        [chat] = await transcripts.list_conversations(guest)
        [question_message] = (await transcripts.read_transcript(chat.id, guest.id)).messages
        reply = Message(
            id="r", author="bot", body=MessageBody(text="4711"), in_reply_to=question_message.id
        )
        await transcripts.write_message(chat.id, reply)
        assert (await waiting).json().get("reply") == "4711"


async def test_common_client_errors_include_remedy(console, redis):
    async with console() as client:
        for kind, body in (("text/plain", '{"question": "Hi"}'), ("application/json", "{")):
            response = await client.post("/api/chat", content=body, headers={"Content-Type": kind})
            assert (response.status_code, "Content-Type" in response.text) == (422, True)
        assert (await client.post("/api/chat/", json={})).status_code == 404
        rejected = await client.get("/metrics", headers=await build_auth_headers(redis, "chat"))
        assert "the metrics scope" in rejected.text


async def test_is_alive_but_not_ready_without_desk(console):
    async with console() as client:
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.get("/readyz/redis")).status_code == 200
        readiness = await client.get("/readyz")
        assert (readiness.status_code, readiness.json()["parts"]["desk"]) == (503, False)


async def test_is_alive_and_reports_outage_without_redis(console, tmp_path):
    async with console(REDIS_URL=f"unix://{tmp_path}/absent.sock") as client:
        assert (await client.get("/healthz")).status_code == 200
        assert (await client.get("/readyz/redis")).status_code == 503
        response = await client.post("/api/chat", json={"question": "Hello?"})
        assert (response.status_code, "Redis" in response.text) == (503, True)


async def test_failure_returns_trace_id_without_exception_text(console, redis):
    await redis.zadd("deskcrew:traces:listed", {"deskcrew:traces:trace:1": 1})
    await redis.hset("deskcrew:traces:trace:1", "summary", "somebody's words")
    async with console() as client:
        response = await client.get("/api/traces", headers=await build_auth_headers(redis, "admin"))
        assert response.status_code == 500
        assert response.json()["detail"].startswith("Something went wrong. Reference: ")
        assert "words" not in response.text


async def test_a_port_in_use_names_the_setting(console):
    rejection = pytest.RaisesGroup(pytest.RaisesExc(SetupError, match="PORT"))
    with socket.create_server(("127.0.0.1", 0)) as taken, rejection:
        async with console(PORT=str(taken.getsockname()[1])):
            pass


def test_gateway_imports_no_heavy_library():
    script = (
        "import sys, bot.runtime.gateway_role, bot.telemetry.trace_store.exporter;"
        "print({'crewai', 'anthropic', 'lancedb', 'onnxruntime', 'weaviate'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
