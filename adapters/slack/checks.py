"""Slack's checks for `deskcrew doctor`."""

from collections.abc import Sequence
from contextlib import closing
from importlib.resources import files

import yaml

from adapters.core.errors import PlatformError, RetryLaterError
from adapters.core.protocols import CheckResult
from adapters.slack.client import (
    BotIdentity,
    SlackClient,
    SlackRequestError,
    format_missing_scope_message,
)
from adapters.slack.membership_cache import MembershipCache
from adapters.slack.parser import qualify_id, unqualify_id

_AUDIENCE_DESCRIPTIONS = {
    "private": "one person",
    "members": "full members only",
    "mixed": "guests or other organisations too",
}


def read_manifest() -> str:
    """Return the Slack app manifest as YAML."""
    return files("adapters.slack").joinpath("manifest.yaml").read_text(encoding="utf-8")


async def check_slack(api: SlackClient, chats: Sequence[str]) -> list[CheckResult]:
    try:
        await api.request_socket_url()
        app_token_check = CheckResult(
            subject="Slack app token", ok=True, detail="can open a socket"
        )
    except PlatformError as error:
        app_token_check = _build_failed_check("Slack app token", error)
    try:
        identity = await api.fetch_identity()
    except PlatformError as error:
        return [_build_failed_check("Slack bot token", error), app_token_check]
    missing_scopes = (
        set(yaml.safe_load(read_manifest())["oauth_config"]["scopes"]["bot"]) - identity.scopes
    )
    with closing(MembershipCache(api, identity)) as membership_cache:
        return [
            CheckResult(
                subject="Slack bot token",
                ok=True,
                detail=f"@{identity.name} in {identity.workspace}",
            ),
            app_token_check,
            CheckResult(
                subject="Slack scopes",
                ok=not missing_scopes,
                detail=format_missing_scope_message(", ".join(sorted(missing_scopes)))
                if missing_scopes
                else "all granted",
            ),
            *[
                await _check_id(api, membership_cache, identity, unqualify_id(chat))
                for chat in chats
            ],
        ]


async def _check_id(
    api: SlackClient, membership_cache: MembershipCache, identity: BotIdentity, chat: str
) -> CheckResult:
    """Check `chat`, which in the access list may also be a user, group or workspace id."""
    subject, invite_hint = qualify_id(chat), f"type /invite @{identity.name} there"
    try:
        if chat.startswith("T"):
            is_own_team = chat == identity.team
            detail = "this workspace" if is_own_team else f"The bot's workspace is {identity.team}."
            return CheckResult(subject=subject, ok=is_own_team, detail=detail)
        if chat.startswith("S"):
            users = (await api.call_method("usergroups.users.list", usergroup=chat))["users"]
            return CheckResult(subject=subject, ok=True, detail=f"a group of {len(users)}")
        if chat.startswith(("U", "W")):
            user = (await api.call_method("users.info", user=chat))["user"]
            return CheckResult(subject=subject, ok=True, detail=f"@{user.get('name', chat)}")
        channel_info = (await api.call_method("conversations.info", channel=chat))["channel"]
        name = f"#{channel_info['name']}" if "name" in channel_info else "a direct chat"
        if channel_info.get("is_archived"):
            return CheckResult(
                subject=subject, ok=False, detail=f"{name} is archived. Unarchive it."
            )
        if not channel_info.get("is_im") and not channel_info.get("is_member"):
            return CheckResult(
                subject=subject, ok=False, detail=f"The bot is not in {name}: {invite_hint}."
            )
        audience_description = _AUDIENCE_DESCRIPTIONS[await membership_cache.get_audience(chat)]
        return CheckResult(
            subject=subject, ok=True, detail=f"{name}, read by {audience_description}"
        )
    except SlackRequestError as error:
        detail = f"{error}. Use the id, not the name. If it is a private channel, {invite_hint}."
        return CheckResult(subject=subject, ok=False, detail=detail)
    except PlatformError as error:
        return _build_failed_check(subject, error)


def _build_failed_check(subject: str, error: PlatformError) -> CheckResult:
    fix = ". Check the network and SLACK_API_URL." if isinstance(error, RetryLaterError) else ""
    return CheckResult(subject=subject, ok=False, detail=f"{error}{fix}")
