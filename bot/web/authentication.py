"""Authenticates the caller. Identity and collections come only from the bearer token.

No cookie is used: a browser sends cookies to every port of a host, and on other sites' behalf.
"""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from redis.asyncio import Redis

from adapters.queues.window_counter import increment_window_counter
from bot.auth.credentials import GUEST, SCOPES, Credential, CredentialStore, Grant, Scope
from bot.auth.permissions import Permissions
from bot.web.dependencies import RedisDep, SettingsDep

_CHALLENGE_HEADERS = {"WWW-Authenticate": "Bearer"}
_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-", "x-real-ip")
_BearerCredentials = Annotated[
    HTTPAuthorizationCredentials | None,
    Depends(HTTPBearer(auto_error=False, description="From `deskcrew token`.")),
]


@dataclass(frozen=True)
class Caller(Permissions):
    credential_store: CredentialStore

    @property
    def is_guest(self) -> bool:
        return self.grant.person == GUEST

    async def is_expired_or_revoked(self) -> bool:
        """Check the token again, for a long-running request."""
        grant = self.grant
        return isinstance(grant, Credential) and not await self.credential_store.is_active(grant)


def build_invalid_token_error() -> HTTPException:
    return HTTPException(401, "This token is wrong, expired or revoked.", _CHALLENGE_HEADERS)


def require_scopes(*scopes: Scope, allow_guest: bool = False) -> Callable[..., Awaitable[Caller]]:
    """Return a dependency that requires one of `scopes`, or any valid token if it is empty."""

    async def authenticate_caller(
        request: Request, bearer: _BearerCredentials, redis: RedisDep, settings: SettingsDep
    ) -> Caller:
        store, policy = CredentialStore(redis), settings.policy
        if "authorization" in request.headers:
            grant = await _verify_bearer_token(store, bearer)
        elif allow_guest and settings.demo and not _is_proxied(request):
            grant = Grant(person=GUEST, scopes=("chat",), collections=None)
        else:
            detail = "Sign in with a link, or send a token from `deskcrew token` as Bearer."
            raise HTTPException(401, detail, _CHALLENGE_HEADERS)
        await _enforce_rate_limit(redis, grant.person, policy.console.requests_per_minute)
        caller = Caller(grant, policy, store)
        if scopes and all(caller.get_denial_reason(scope) for scope in scopes):
            # Prefer a granted scope: it lacks only a policy entry, which is the simplest fix.
            closest_scope = max(scopes, key=lambda scope: scope in grant.scopes)
            raise HTTPException(403, caller.get_denial_reason(closest_scope))
        return caller

    return authenticate_caller


AnyCaller = Annotated[Caller, Depends(require_scopes(allow_guest=True))]
SignedInCaller = Annotated[Caller, Depends(require_scopes())]
ChatCaller = Annotated[Caller, Depends(require_scopes("chat", allow_guest=True))]
ParticipantCaller = Annotated[Caller, Depends(require_scopes("chat", "review", allow_guest=True))]
DocumentCaller = Annotated[Caller, Depends(require_scopes(*SCOPES, allow_guest=True))]
RequesterOrReviewerCaller = Annotated[Caller, Depends(require_scopes("chat", "review"))]
ReviewerCaller = Annotated[Caller, Depends(require_scopes("review"))]
AdminCaller = Annotated[Caller, Depends(require_scopes("admin"))]
MetricsCaller = Annotated[Caller, Depends(require_scopes("metrics", "admin"))]


def _is_proxied(request: Request) -> bool:
    """Detect a proxy, which exposes loopback. A default nginx differs only by using HTTP/1.0."""
    has_proxy_header = any(name.startswith(_PROXY_HEADERS) for name in request.headers)
    return has_proxy_header or request.scope["http_version"] == "1.0"


async def _verify_bearer_token(
    store: CredentialStore, bearer: HTTPAuthorizationCredentials | None
) -> Grant:
    grant = await store.verify_token(bearer.credentials) if bearer else None
    if grant is None:
        raise build_invalid_token_error()
    return grant


async def _enforce_rate_limit(redis: Redis, user_id: str, limit: int) -> None:
    usage = await increment_window_counter(redis, f"deskcrew:rate:http:{user_id}", 60)
    if usage.total > limit:
        detail = f"That is over {limit:,} requests in a minute (console.requests_per_minute)."
        raise HTTPException(429, detail, {"Retry-After": str(max(usage.remaining_seconds, 1))})
