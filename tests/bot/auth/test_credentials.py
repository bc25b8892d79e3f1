import asyncio

import jwt
import pytest
from pydantic import ValidationError

from adapters.core.events import PlatformUser
from adapters.web.transcript_store import TranscriptStore
from bot.auth.credentials import CredentialStore, Grant
from bot.config.console_settings import ConsoleSettings
from workers.errors import OperationRejectedError

GRANT = Grant(person="web:ada", scopes=("chat",), collections=("default",))


async def test_rejects_altered_or_unsigned_token(redis):
    store = CredentialStore(redis)
    credential, token = await store.issue_token(GRANT, 60, "a test")
    assert await store.verify_token(token) == credential
    claims = jwt.decode(token, options={"verify_signature": False})
    other_key = jwt.Key.load("k" * 32, "HS256")
    wider = jwt.encode(claims | {"scopes": ["admin"]}, other_key).rpartition(".")[0]
    for forged in (
        jwt.encode(claims, None, algorithm="none"),
        jwt.encode(claims, other_key),
        f"{wider}.{token.rpartition('.')[2]}",
        "é.é.é",
    ):
        assert await store.verify_token(forged) is None


async def test_expired_credentials_are_rejected_and_pruned(redis):
    store = CredentialStore(redis)
    _, token = await store.issue_token(GRANT, -1, "a test")
    _, code = await store.issue_link(GRANT, -1, "a test")
    assert (await store.verify_token(token), await store.redeem_link(code, 60)) == (None, None)
    assert await store.prune_and_list_credentials() == []
    assert not await redis.exists("deskcrew:console:passes")


async def test_concurrent_redemptions_create_one_session(redis):
    store = CredentialStore(redis)
    link, code = await store.issue_link(GRANT, 60, "a test")
    assert code not in str(await redis.hgetall("deskcrew:console:passes"))
    assert await store.redeem_link(link.id, 60) is None
    [token] = filter(None, await asyncio.gather(*(store.redeem_link(code, 60) for _ in range(20))))
    session = await store.verify_token(token)
    assert (session.kind, session.person, session.scopes) == ("session", "web:ada", ("chat",))


async def test_name_with_conversations_counts_as_used_without_credential(redis):
    await TranscriptStore(redis).create_conversation(
        PlatformUser(id=GRANT.person), "send_email, through MCP", 60
    )
    _, code = await CredentialStore(redis).issue_link(GRANT, 60, "web:boss")
    with pytest.raises(OperationRejectedError, match="used before"):
        await CredentialStore(redis).redeem_link(code, 60)


async def test_revoking_admin_revokes_their_unused_links(redis):
    store = CredentialStore(redis)
    admin = Grant(person="web:boss", scopes=("admin",), collections=None)
    credential, _ = await store.issue_token(admin, 60, "a test")
    await store.issue_link(admin, 60, admin.person)
    other_link, _ = await store.issue_link(GRANT, 60, "web:other")
    await store.revoke_with_issued_links(credential.id)
    assert await store.prune_and_list_credentials() == [other_link]


@pytest.mark.parametrize(
    "url", ["desk.example.com", "https://a.example/desk", "ftp://a", "http://"]
)
def test_console_url_must_be_an_origin(url):
    with pytest.raises(ValidationError, match="with no path"):
        ConsoleSettings(url=url)


async def test_repeated_sign_in_keeps_unused_invitations(redis):
    store = CredentialStore(redis)
    admin = Grant(person="web:boss", scopes=("admin",), collections=None)
    earlier_token = await store.redeem_link(
        (await store.issue_link(admin, 60, admin.person))[1], 60
    )
    invitation, _ = await store.issue_link(GRANT, 60, admin.person)
    assert await store.redeem_link(
        (await store.issue_link(admin, 60, admin.person))[1], 60, earlier_token
    )
    assert await store.is_active(invitation)
