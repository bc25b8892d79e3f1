"""The console's URL, and one-time sign-in links."""

from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from bot.auth.credentials import (
    COMMAND_LINE,
    SCOPES,
    Credential,
    CredentialStore,
    Grant,
    build_audit_entry,
)
from bot.config.settings import OWNER, Settings

# Short, because a server's output often ends up in logs that others read.
_OWNER_LINK_TTL_SECONDS = 60 * 60
_WILDCARD_HOSTS = ("0.0.0.0", "::")  # noqa: S104


def get_console_url(settings: Settings) -> str:
    if settings.policy.console.url:
        return settings.policy.console.url
    host = "localhost" if settings.core.host in _WILDCARD_HOSTS else settings.core.host
    return f"http://{f'[{host}]' if ':' in host else host}:{settings.core.port}"


async def issue_owner_link(settings: Settings, redis: Redis, *, audited: bool = False) -> str:
    """Return a link for `OWNER`. The start-up link changes no right, so it is not audited."""
    grant = Grant(person=OWNER, scopes=SCOPES, collections=None)
    _, link = await issue_one_time_link(
        settings, redis, grant, COMMAND_LINE, _OWNER_LINK_TTL_SECONDS, audited=audited
    )
    return link


async def issue_one_time_link(
    settings: Settings,
    redis: Redis,
    grant: Grant,
    issuer: PlatformUser,
    ttl_seconds: int | None = None,
    *,
    audited: bool = True,
) -> tuple[Credential, str]:
    """Return the link and its URL. The code is in the fragment, which no client sends."""
    ttl_seconds = ttl_seconds or settings.policy.console.link_hours * 3600
    entry = build_audit_entry("invited", grant, issuer) if audited else None
    credential, code = await CredentialStore(redis).issue_link(grant, ttl_seconds, issuer.id, entry)
    return credential, f"{get_console_url(settings)}/#/join/{code}"
