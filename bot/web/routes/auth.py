"""Routes for sessions, invitations and revocation."""

from typing import Annotated

from fastapi import APIRouter, HTTPException
from pydantic import BaseModel, Field

from bot.auth.credentials import (
    SCOPES,
    Credential,
    CredentialStore,
    Scope,
    UserScope,
    to_account_id,
)
from bot.auth.invitations import (
    build_grant,
    create_invitation,
    find_ineffective_scopes,
    get_reused_name_warning,
)
from bot.web.authentication import AdminCaller, AnyCaller, Caller, SignedInCaller
from bot.web.dependencies import RedisDep, RevokerDep, SettingsDep
from bot.web.errors import StrictBody, build_not_found_error
from workers.cases.base import SECONDS_PER_DAY

router = APIRouter(tags=["People"])

_Name = Annotated[str, Field(max_length=68)]
_IneffectiveScopes = Annotated[
    dict[Scope, str], Field(description="Scopes that the policy does not honour, and why.")
]


class Session(BaseModel):
    person: str
    signed_in: bool
    demo: bool = Field(description="Nothing is configured.")
    sample: bool = Field(description="The documents are the sample handbook.")
    collections: tuple[str, ...]
    may: list[Scope]
    lacks: _IneffectiveScopes
    channels: tuple[str, ...] = Field(description="Reviewers' channels that you may read.")


class SignIn(StrictBody):
    code: str = Field(max_length=100, description="The end of a one-time link.")
    earlier: str = Field(
        "",
        max_length=100_000,
        description="A past token of the same name. An admin's link to a used name needs one.",
    )


class SessionToken(BaseModel):
    token: str


class Invitation(StrictBody):
    name: _Name
    scopes: list[UserScope] = Field(["chat"], min_length=1, max_length=len(SCOPES))
    collections: list[_Name] = Field([], max_length=1000, description="Left out, the default one.")


class InvitationResult(BaseModel):
    link: str
    expires_at: int
    caution: str | None = Field(description="Set if the name has been used before.")
    lacks: _IneffectiveScopes


@router.get("/session")
async def read_session(caller: AnyCaller, settings: SettingsDep) -> Session:
    """Who you are, and what you may do."""
    return Session(
        person=caller.user.id,
        signed_in=not caller.is_guest,
        demo=settings.demo,
        sample=settings.is_serving_sample,
        collections=caller.collections,
        may=[scope for scope in SCOPES if not caller.get_denial_reason(scope)],
        lacks=find_ineffective_scopes(caller.grant, caller.policy),
        channels=caller.review_channels,
    )


@router.post("/session", status_code=201)
async def sign_in(
    redis: RedisDep, settings: SettingsDep, revoker: RevokerDep, body: SignIn
) -> SessionToken:
    """Trade a one-time link for a session's token."""
    ttl_seconds = settings.policy.console.session_days * SECONDS_PER_DAY
    store = CredentialStore(redis, revoker.erase_previous_holder)
    if token := await store.redeem_link(body.code, ttl_seconds, body.earlier):
        return SessionToken(token=token)
    raise HTTPException(410, "This link has been used, has expired or was revoked.")


@router.delete("/session", status_code=204)
async def sign_out(caller: SignedInCaller) -> None:
    """Revoke the token that this request carries."""
    if isinstance(caller.grant, Credential):
        await caller.credential_store.sign_out(caller.grant)


@router.post("/invitations", name="invite_person", status_code=201)
async def invite_user(
    caller: AdminCaller, redis: RedisDep, settings: SettingsDep, body: Invitation
) -> InvitationResult:
    """A one-time link. You can give only scopes and collections that you have."""
    if "chat" in body.scopes and (denial_reason := caller.get_denial_reason("chat")):
        raise HTTPException(403, f"{denial_reason} You can give only scopes that you have.")
    grant = build_grant(caller.policy, body.name, body.scopes, body.collections)
    credential, link = await create_invitation(settings, redis, caller.user, grant)
    return InvitationResult(
        link=link,
        expires_at=credential.expires_at,
        caution=await get_reused_name_warning(redis, credential),
        lacks=find_ineffective_scopes(grant, caller.policy),
    )


@router.get("/passes", name="list_passes")
async def list_credentials(caller: AdminCaller) -> list[Credential]:
    """The links, sessions and tokens that still work. Their secrets are not kept."""
    return await _list_visible_credentials(caller)


@router.delete("/passes/{id}", name="revoke_pass", status_code=204)
async def revoke_credential(caller: AdminCaller, revoker: RevokerDep, id: str) -> None:
    """It stops working at once."""
    if all(credential.id != id for credential in await _list_visible_credentials(caller)):
        raise build_not_found_error("link, session or token")
    await revoker.revoke_credentials([id], caller.user)


@router.delete("/people/{name}", name="revoke_person", status_code=204)
async def revoke_user(caller: AdminCaller, revoker: RevokerDep, name: str) -> None:
    """End all their links, sessions, tokens, votes and claims, and flag their open requests."""
    account_id, store = to_account_id(name), caller.credential_store
    credentials = [
        credential
        for credential in await store.prune_and_list_credentials()
        if credential.person == account_id
    ]
    credentials += (await store.load_grants()).get(account_id, ())
    visibility_flags = [
        credential.is_within_collections(caller.collection_filter) for credential in credentials
    ]
    if not any(visibility_flags):
        raise build_not_found_error("person")
    if not all(visibility_flags):
        raise HTTPException(
            403,
            f"{account_id} also has collections that you do not. Ask an admin who has them, "
            "or run `deskcrew revoke` on the server.",
        )
    await revoker.revoke_credentials([], caller.user, account_id=account_id)


async def _list_visible_credentials(caller: Caller) -> list[Credential]:
    return [
        credential
        for credential in await caller.credential_store.prune_and_list_credentials()
        if credential.is_within_collections(caller.collection_filter)
    ]
