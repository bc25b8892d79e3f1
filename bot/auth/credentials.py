"""Issues, verifies and revokes tokens, sessions and one-time links."""

import hashlib
import re
import secrets
import time
from collections.abc import Awaitable, Callable, Collection
from datetime import UTC, datetime
from typing import Literal, get_args

import jwt
from pydantic import BaseModel, ValidationError
from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from adapters.web.transcript_store import TranscriptStore
from bot.config.settings import OWNER
from workers.cases.audit import AuditEntry, AuditLog
from workers.errors import OperationRejectedError

UserScope = Literal["chat", "review", "admin"]
SCOPES: tuple[UserScope, ...] = get_args(UserScope)
Scope = Literal[UserScope, "metrics"]
"""`metrics` reads `/metrics` and nothing else. Only the command line gives it."""
CredentialKind = Literal["link", "session", "token"]

GUEST = "web:guest"
"""The id of a demo user who has no session."""
OPERATOR = "the command line"
"""The issuer of a credential that was created on the command line."""
COMMAND_LINE = PlatformUser(id=OPERATOR)
SCOPE_GROUPS: dict[Scope, str] = {"review": "web:reviewers", "admin": "web:admins"}
"""A scope makes its holder one of these groups, which counts once the policy lists it."""

ALL_COLLECTIONS = "*"
"""In an audit entry, which then only an admin with every collection can read."""

_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9._@-]{0,63}")
_SIGNING_KEY_NAME = "deskcrew:console:key"
_CREDENTIALS_KEY = "deskcrew:console:passes"
_USED_NAMES_KEY = "deskcrew:console:names"
_SIGNED_OUT_KEY = "deskcrew:console:signed-out"
_REVOKED_AT_KEY = "deskcrew:console:revoked-at"
_HOLDER_SINCE_KEY = "deskcrew:console:holder-since"
_VACATED_NAMES_KEY = "deskcrew:console:vacated"
"""Names whose person was revoked, and that have had no credential since."""
_ALGORITHM = "HS256"

# Idempotent for one session id, so it can be retried after a lost connection.
_REDEEM_SCRIPT = """
local link, session, stored = ARGV[1], ARGV[2], ARGV[3]
if redis.call('HDEL', KEYS[1], link) == 1 then redis.call('HSET', KEYS[1], session, stored) end
return redis.call('HEXISTS', KEYS[1], session)
"""


class Grant(BaseModel, frozen=True):
    person: str
    scopes: tuple[Scope, ...]
    collections: tuple[str, ...] | None
    """None is every collection, also those that are added later."""
    inviters: tuple[str, ...] = ()
    """As in `PlatformUser`."""
    holder_since: float = 0.0
    """As in `PlatformUser`."""
    keeps_history: bool = False
    """The operator states that it is for the name's previous holder."""

    def list_inviters(self) -> tuple[str, ...]:
        return self.inviters

    def includes(self, other: Grant) -> bool:
        return set(other.scopes) <= set(self.scopes) and other.is_within_collections(
            self.collections
        )

    def is_within_collections(self, collections: Collection[str] | None) -> bool:
        if collections is None:
            return True
        return self.collections is not None and set(self.collections) <= set(collections)


class Credential(Grant, frozen=True):
    """An issued grant. It contains no secret."""

    id: str
    kind: CredentialKind
    issued_by: str
    expires_at: int

    def list_inviters(self) -> tuple[str, ...]:
        """Fall back to `issued_by`. The command line is no inviter: it can edit the reviewers."""
        return self.inviters or ((self.issued_by,) if ":" in self.issued_by else ())


def build_audit_entry(action: str, grant: Grant, actor: PlatformUser) -> AuditEntry:
    credential = f"{grant.kind} {grant.id}: " if isinstance(grant, Credential) else ""
    return AuditEntry(
        at=datetime.now(UTC),
        subject=grant.person,
        action=action,
        actor=actor.id,
        actor_name=actor.name,
        collections=(ALL_COLLECTIONS,) if grant.collections is None else grant.collections,
        detail=credential + ", ".join(grant.scopes),
    )


def to_account_id(name: str) -> str:
    return f"web:{name.lower().removeprefix('web:')}"


def build_user_id(name: str) -> str:
    """Return the id for `name`. Raise `ValueError` if `name` is invalid or reserved."""
    name = name.lower().removeprefix("web:")
    if not _NAME_PATTERN.fullmatch(name):
        raise ValueError("A name is 1 to 64 of a-z, 0-9, '.', '_', '@' and '-', such as ada.")
    if f"web:{name}" in (GUEST, *SCOPE_GROUPS.values()):
        raise ValueError(f"The name {name} is reserved. Choose another.")
    return f"web:{name}"


def format_reused_name_warning(user_id: str) -> str:
    return (
        f"{user_id} has been used before, so this link works only in a browser that was last "
        "signed in under that name. Otherwise it takes a new name, or a link from "
        "`deskcrew invite` on the server."
    )


class CredentialStore:
    def __init__(
        self, redis: Redis, on_reassign: Callable[[str], Awaitable[None]] | None = None
    ) -> None:
        """`on_reassign` is called with an account id before that name passes to a new holder."""
        self._redis = redis
        self._on_reassign = on_reassign

    async def issue_token(
        self, grant: Grant, ttl_seconds: int, issued_by: str, audit_entry: AuditEntry | None = None
    ) -> tuple[Credential, str]:
        # A token that follows an expired one, or one revoked by id, is a rotation.
        if not grant.keeps_history and await self._redis.sismember(
            _VACATED_NAMES_KEY, grant.person
        ):
            await self._reassign_name(grant, issued_by)
        grant = grant.model_copy(update={"holder_since": await self._get_holder_since(grant)})
        credential = _build_credential(grant, "token", secrets.token_hex(8), ttl_seconds, issued_by)
        await self._save_credential(credential, audit_entry)
        await self._mark_in_use(grant.person)
        return credential, await self._sign_token(credential)

    async def issue_link(
        self, grant: Grant, ttl_seconds: int, issued_by: str, audit_entry: AuditEntry | None = None
    ) -> tuple[Credential, str]:
        """Return the link and its secret code. Only a digest of the code is stored."""
        code = secrets.token_hex(24)
        link = _build_credential(grant, "link", _hash_link_code(code), ttl_seconds, issued_by)
        return await self._save_credential(link, audit_entry), code

    async def redeem_link(self, code: str, ttl_seconds: int, earlier_token: str = "") -> str | None:
        """Exchange `code` for a session token, once. Return None if it is invalid or already used.

        An admin can open their own invitation, so one for a previously used name also requires an
        `earlier_token` of that name, which may be expired or revoked. Without one, a link from the
        command line to a name that has no credential left starts a new holder.
        """
        link = _parse_if_unexpired(await self._redis.hget(_CREDENTIALS_KEY, _hash_link_code(code)))
        if link is None or link.kind != "link":
            return None
        presented = await self._decode_token(earlier_token)
        holder = (link.person, await self._get_holder_since(link))
        if presented is None or (presented.person, presented.holder_since) != holder:
            # A link that has just been redeemed marks its own name as used.
            if await self.is_earlier_token_required(link) and await self.is_active(link):
                raise OperationRejectedError("not_allowed", format_reused_name_warning(link.person))
            if await self.would_reassign(link) and await self.is_active(link):
                await self._reassign_name(link, link.issued_by)
        grant = link.model_copy(update={"holder_since": await self._get_holder_since(link)})
        session = _build_credential(
            grant, "session", secrets.token_hex(8), ttl_seconds, link.issued_by
        )
        redeemed = await self._redis.register_script(_REDEEM_SCRIPT)(
            keys=[_CREDENTIALS_KEY], args=[link.id, session.id, session.model_dump_json()]
        )
        if not redeemed:
            return None
        await self._mark_in_use(link.person)
        # The browser overwrites its earlier session, whose rights may have been wider.
        is_replaced = presented and (presented.person, presented.kind) == (link.person, "session")
        if presented and is_replaced and not link.includes(presented):
            await self.revoke_with_issued_links(presented.id, actor=PlatformUser(id=link.person))
        return await self._sign_token(session)

    async def would_reassign(self, grant: Grant) -> bool:
        """Return whether a link for `grant` starts a new holder, given no earlier token."""
        if grant.person == OWNER or grant.keeps_history:
            return False
        in_use = any(
            credential.person == grant.person and credential.kind != "link"
            for credential in await self.prune_and_list_credentials()
        )
        return not in_use and bool(await self._redis.sismember(_USED_NAMES_KEY, grant.person))

    async def load_grants(self) -> dict[str, list[Credential]]:
        """Return the unexpired sessions and tokens of every name that has ever had one.

        A session that its holder signed out of is included: signing out withdraws no vote.
        """
        transaction = self._redis.pipeline()
        transaction.smembers(_USED_NAMES_KEY)
        transaction.hvals(_CREDENTIALS_KEY)
        transaction.hvals(_SIGNED_OUT_KEY)
        names, active, signed_out = await transaction.execute()
        grants: dict[str, list[Credential]] = {name: [] for name in names}
        for credential in map(Credential.model_validate_json, (*active, *signed_out)):
            if credential.kind != "link":
                unexpired = [credential] if credential.expires_at > time.time() else []
                grants.setdefault(credential.person, []).extend(unexpired)
        return grants

    async def load_revocation_times(self) -> dict[str, float]:
        stored = await self._redis.hgetall(_REVOKED_AT_KEY)
        return {str(account_id): float(timestamp) for account_id, timestamp in stored.items()}

    async def sign_out(self, credential: Credential) -> None:
        await self._redis.hset(_SIGNED_OUT_KEY, credential.person, credential.model_dump_json())
        await self.revoke_credentials(credential.id)
        actor = PlatformUser(id=credential.person)
        await AuditLog(self._redis).append(build_audit_entry("signed_out", credential, actor))

    async def is_earlier_token_required(self, link: Credential) -> bool:
        if link.issued_by in (OPERATOR, link.person):
            return False
        return (
            any(
                credential.person == link.person and credential.kind != "link"
                for credential in await self.prune_and_list_credentials()
            )
            or bool(await self._redis.sismember(_USED_NAMES_KEY, link.person))
            # `deskcrew mcp --name` uses a name without any credential.
            or await TranscriptStore(self._redis).has_conversations(link.person)
        )

    async def verify_token(self, token: str) -> Credential | None:
        """Return the credential of `token`, or None if it is forged, expired or revoked."""
        claimed = await self._decode_token(token)
        return claimed if claimed and await self.is_active(claimed) else None

    async def is_active(self, credential: Credential) -> bool:
        return (
            _parse_if_unexpired(await self._redis.hget(_CREDENTIALS_KEY, credential.id))
            == credential
        )

    async def prune_and_list_credentials(self) -> list[Credential]:
        """Delete the expired credentials, and return the others sorted by user and expiry."""
        stored = await self._redis.hgetall(_CREDENTIALS_KEY)
        credentials = {str(id_): _parse_if_unexpired(text) for id_, text in stored.items()}
        await self.revoke_credentials(
            *(id_ for id_, credential in credentials.items() if credential is None)
        )
        return sorted(
            filter(None, credentials.values()),
            key=lambda credential: (credential.person, credential.expires_at),
        )

    async def revoke_credentials(self, *ids: str) -> None:
        if not ids:
            return
        revoked = map(
            Credential.model_validate_json,
            filter(None, await self._redis.hmget(_CREDENTIALS_KEY, ids)),
        )
        if names := {credential.person for credential in revoked if credential.kind != "link"}:
            await self._redis.sadd(_USED_NAMES_KEY, *names)
        await self._redis.hdel(_CREDENTIALS_KEY, *ids)

    async def revoke_with_issued_links(
        self, *ids: str, actor: PlatformUser = COMMAND_LINE, account_id: str | None = None
    ) -> None:
        """Revoke and audit `ids`, and the unused links that their admins made and may still hold.

        With `account_id`, that person is revoked, and a later credential starts a new holder.
        """
        credentials = await self.prune_and_list_credentials()
        selected = [
            credential
            for credential in credentials
            if credential.id in ids or credential.person == account_id
        ]
        signed_in = [credential for credential in selected if credential.kind != "link"]
        admins = {credential.person for credential in signed_in if "admin" in credential.scopes}
        revoked = [
            credential
            for credential in credentials
            if credential in selected
            or (credential.kind == "link" and credential.issued_by in (account_id, *admins))
        ]
        remaining = {
            credential.person
            for credential in credentials
            if credential.kind != "link" and credential not in revoked
        }
        names = {credential.person for credential in signed_in}
        audit, transaction = AuditLog(self._redis), self._redis.pipeline()
        if account_id and (
            account_id in names or await self._redis.sismember(_USED_NAMES_KEY, account_id)
        ):
            if account_id not in names:
                grant = Grant(person=account_id, scopes=(), collections=None)
                audit.add_to_pipeline(transaction, build_audit_entry("revoked", grant, actor))
            names.add(account_id)
            transaction.sadd(_VACATED_NAMES_KEY, account_id)
        for credential in revoked:
            transaction.hdel(_CREDENTIALS_KEY, credential.id)
            audit.add_to_pipeline(transaction, build_audit_entry("revoked", credential, actor))
        for name in names:
            transaction.sadd(_USED_NAMES_KEY, name)
            if name not in remaining:
                transaction.hset(_REVOKED_AT_KEY, name, str(time.time()))
                transaction.hdel(_SIGNED_OUT_KEY, name)
        await transaction.execute()

    async def _reassign_name(self, grant: Grant, issued_by: str) -> None:
        if grant.person == OWNER:
            return
        if self._on_reassign:
            await self._on_reassign(grant.person)
        now, transaction = str(time.time()), self._redis.pipeline()
        transaction.hset(_HOLDER_SINCE_KEY, grant.person, now)
        transaction.hset(_REVOKED_AT_KEY, grant.person, now)
        entry = build_audit_entry("reassigned", grant, PlatformUser(id=issued_by))
        AuditLog(self._redis).add_to_pipeline(transaction, entry)
        await transaction.execute()

    async def _get_holder_since(self, grant: Grant) -> float:
        return float(await self._redis.hget(_HOLDER_SINCE_KEY, grant.person) or 0)

    async def _mark_in_use(self, account_id: str) -> None:
        transaction = self._redis.pipeline()
        transaction.srem(_VACATED_NAMES_KEY, account_id)
        transaction.hdel(_SIGNED_OUT_KEY, account_id)
        await transaction.execute()

    async def _save_credential(
        self, credential: Credential, audit_entry: AuditEntry | None
    ) -> Credential:
        await self.prune_and_list_credentials()
        transaction = self._redis.pipeline()
        transaction.hset(_CREDENTIALS_KEY, credential.id, credential.model_dump_json())
        if audit_entry:
            AuditLog(self._redis).add_to_pipeline(transaction, audit_entry)
        await transaction.execute()
        return credential

    async def _decode_token(self, token: str) -> Credential | None:
        """Return the claims of a correctly signed `token`, even if it is expired or revoked."""
        if (secret := await self._redis.get(_SIGNING_KEY_NAME)) is None:
            return None
        key = jwt.Key.load(secret, _ALGORITHM)
        try:
            claims = jwt.decode(token, key, algorithms=[_ALGORITHM], options={"verify_exp": False})
            return Credential.model_validate(claims)
        except jwt.InvalidTokenError, ValidationError:
            return None

    async def _sign_token(self, credential: Credential) -> str:
        await self._redis.set(_SIGNING_KEY_NAME, secrets.token_hex(32), nx=True)
        claims = credential.model_dump(mode="json") | {"exp": credential.expires_at}
        key = jwt.Key.load(str(await self._redis.get(_SIGNING_KEY_NAME)), _ALGORITHM)
        return jwt.encode(claims, key, algorithm=_ALGORITHM)


def _build_credential(
    grant: Grant, kind: CredentialKind, id_: str, ttl_seconds: int, issued_by: str
) -> Credential:
    return Credential(
        person=grant.person,
        scopes=grant.scopes,
        collections=grant.collections,
        inviters=grant.inviters,
        holder_since=grant.holder_since,
        keeps_history=grant.keeps_history,
        id=id_,
        kind=kind,
        issued_by=issued_by,
        expires_at=int(time.time()) + ttl_seconds,
    )


def _parse_if_unexpired(stored: str | bytes | None) -> Credential | None:
    credential = Credential.model_validate_json(stored) if stored else None
    return credential if credential and credential.expires_at > time.time() else None


def _hash_link_code(code: str) -> str:
    return hashlib.sha256(code.encode()).hexdigest()[:32]
