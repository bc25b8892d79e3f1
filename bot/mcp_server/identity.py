"""The client's identity, which is set at server start and which no call can change."""

from collections.abc import Sequence

from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from bot.auth.credentials import CredentialStore, Grant, build_user_id
from bot.auth.permissions import Permissions
from bot.config.policy import Policy
from bot.errors import SetupError

DEFAULT_NAME = "mcp"


def build_named_grant(policy: Policy, name: str | None, collections: Sequence[str]) -> Grant:
    """If `collections` is empty, grant those that every full member may read."""
    granted = tuple(collections or policy.member_collections)
    if not granted:
        raise SetupError(f"Choose with --collection among: {', '.join(policy.collections)}.")
    try:
        user_id = build_user_id(DEFAULT_NAME if name is None else name)
    except ValueError as error:
        raise SetupError(f"--name: {error}") from None
    return Grant(person=user_id, scopes=("chat",), collections=granted)


async def authenticate_client(
    credential: Grant | str, policy: Policy, redis: Redis
) -> PlatformUser:
    """Call this for every request, so that expiry or revocation takes effect immediately."""
    grant = (
        await CredentialStore(redis).verify_token(credential)
        if isinstance(credential, str)
        else credential
    )
    if grant is None:
        raise SetupError(
            "DESKCREW_TOKEN is not valid, or has expired or been revoked. "
            "Make another with `deskcrew token`."
        )
    permissions = Permissions(grant, policy)
    if denial_reason := permissions.get_denial_reason("chat"):
        raise SetupError(denial_reason)
    # An MCP client can never review or administer, whatever its token's scopes.
    return permissions.user.model_copy(update={"may_review": False, "may_administer": False})
