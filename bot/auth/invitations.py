"""Invitations by admins, from the console, the API or a chat. None exceeds the admin's rights."""

from collections.abc import Collection, Sequence

from redis.asyncio import Redis

from adapters.core.events import PlatformUser
from bot.auth.credentials import (
    Credential,
    CredentialStore,
    Grant,
    Scope,
    build_user_id,
    format_reused_name_warning,
)
from bot.auth.links import issue_one_time_link
from bot.auth.permissions import Permissions
from bot.config.policy import Policy
from bot.config.settings import OWNER, Settings
from workers.cases.roles import is_listed, is_reviewer
from workers.errors import OperationRejectedError


def build_grant(
    policy: Policy, name: str, scopes: Collection[Scope], collections: Sequence[str]
) -> Grant:
    """Build a grant for `name`. Empty `collections` means the default collection."""
    try:
        user_id = build_user_id(name)
    except ValueError as error:
        raise OperationRejectedError("invalid", str(error)) from None
    names = tuple(sorted(set(collections) or policy.member_collections))
    if not names or not set(names) <= policy.collections.keys():
        raise OperationRejectedError("invalid", "Name one or more collections that exist.")
    return Grant(person=user_id, scopes=tuple(dict.fromkeys(scopes)), collections=names)


def find_ineffective_scopes(grant: Grant, policy: Policy) -> dict[Scope, str]:
    """Map each scope of `grant` that `policy` denies to the reason."""
    permissions = Permissions(grant, policy)
    return {
        scope: reason for scope in grant.scopes if (reason := permissions.get_denial_reason(scope))
    }


async def get_reused_name_warning(redis: Redis, link: Credential) -> str | None:
    """Return a warning for the admin if `link` is for a previously used name."""
    return (
        format_reused_name_warning(link.person)
        if await CredentialStore(redis).is_earlier_token_required(link)
        else None
    )


async def create_invitation(
    settings: Settings, redis: Redis, admin: PlatformUser, grant: Grant
) -> tuple[Credential, str]:
    """Return the link and its URL. `admin` could redeem it, so it cannot exceed their rights."""
    _reject_privilege_escalation(settings.policy, admin, grant)
    if grant.person != admin.id:
        _reject_second_reviewer_identity(settings.policy, grant)
        await _revoke_earlier_links(CredentialStore(redis), admin, grant.person)
    inviters = tuple(dict.fromkeys((admin.id, *admin.inviters)))
    # An admin's link to their own name is for another of their devices.
    update = {"inviters": inviters, "keeps_history": grant.person == admin.id}
    return await issue_one_time_link(settings, redis, grant.model_copy(update=update), admin)


def _reject_privilege_escalation(policy: Policy, admin: PlatformUser, grant: Grant) -> None:
    if "review" in grant.scopes and not is_reviewer(admin, policy.reviewers):
        raise OperationRejectedError(
            "not_allowed", "Only an admin who reviews can invite a reviewer."
        )
    if not grant.is_within_collections(admin.collections):
        raise OperationRejectedError("not_allowed", "You can give only collections that you have.")
    invitee = Permissions(grant, policy).user
    if any(
        is_reviewer(invitee, ids) and not is_reviewer(admin, ids) for ids in policy.reviewer_lists
    ) or any(
        is_listed(invitee, ids) and not is_listed(admin, ids)
        for ids in policy.tools.access.values()
    ):
        raise OperationRejectedError(
            "not_allowed",
            f"{grant.person} would be on a list of reviewers or of a tool's users that you are "
            "not on. Ask an admin who is, or run `deskcrew invite` on the server.",
        )


def _reject_second_reviewer_identity(policy: Policy, grant: Grant) -> None:
    invitee = Permissions(grant, policy).user
    if any(is_reviewer(invitee, ids) for ids in policy.two_person_reviewer_lists):
        raise OperationRejectedError(
            "not_allowed",
            "Some requests need two reviewers, and a link of your own could make you both. "
            "Invite reviewers with `deskcrew invite` on the server.",
        )


async def _revoke_earlier_links(
    credential_store: CredentialStore, admin: PlatformUser, user_id: str
) -> None:
    """Keep at most one link to `user_id`, since whoever redeems it reads its conversations."""
    user_credentials = [
        credential
        for credential in await credential_store.prune_and_list_credentials()
        if credential.person == user_id
    ]
    if user_id == OWNER or any(
        credential.kind != "link" or credential.issued_by != admin.id
        for credential in user_credentials
    ):
        raise OperationRejectedError(
            "closed", f"{user_id} is in use. Choose another name, or revoke their access first."
        )
    await credential_store.revoke_with_issued_links(
        *(credential.id for credential in user_credentials), actor=admin
    )
