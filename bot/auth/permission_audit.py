"""Audit entries for changes of rights that happen outside a request or a ticket."""

import json
from collections.abc import Collection
from datetime import UTC, datetime

from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.core.events import PlatformUser
from bot.config.policy import Policy
from workers.cases.audit import AuditEntry, AuditLog

_SETTINGS_KEY = "deskcrew:rights:settings"
_RULE_FIELDS = ("reviewers", "channel", "required", "self_approval", "editor_approval")


async def audit_chat_access(
    redis: Redis, admin: PlatformUser, chat_id: str, collections: Collection[str]
) -> None:
    """Record that `admin` set the collections of `chat_id` with the `allow` command."""
    entry = AuditEntry(
        at=datetime.now(UTC),
        subject=chat_id,
        action="allowed",
        actor=admin.id,
        actor_name=admin.name,
        collections=tuple(collections),
        detail=", ".join(collections) or "none",
    )
    await AuditLog(redis).append(entry)


async def audit_settings(redis: Redis, policy: Policy) -> None:
    """Record each right in `policy` that differs from the last start, once across processes.

    The first start only stores the baseline.
    """
    current = _serialize_rights(policy)

    async def stage_changes(transaction: Pipeline) -> None:
        stored = await transaction.get(_SETTINGS_KEY)
        previous = json.loads(stored) if stored else current
        transaction.multi()  # type: ignore[no-untyped-call]
        transaction.set(_SETTINGS_KEY, json.dumps(current))
        for key in sorted(previous.keys() | current.keys()):
            before, after = previous.get(key, "unset"), current.get(key, "unset")
            if before != after:
                entry = AuditEntry(
                    at=datetime.now(UTC),
                    subject=key,
                    action="configured",
                    actor_name="deskcrew.toml",
                    collections=tuple(policy.collections),
                    detail=f"from {before} to {after}",
                )
                AuditLog(redis).add_to_pipeline(transaction, entry)

    await redis.transaction(stage_changes, _SETTINGS_KEY)


def _serialize_rights(policy: Policy) -> dict[str, str]:
    """Return the JSON value of each setting that grants a right, by its key in the file."""
    approvals = policy.approvals
    values: dict[str, object] = {
        "admins": policy.admins,
        "approvals.same_person": approvals.same_person,
        "approvals.different_people": approvals.different_people,
        "tickets.reviewers": policy.tickets.reviewers,
        "tickets.channel": policy.tickets.channel,
        **{f'access."{principal}"': names for principal, names in policy.access.items()},
        **{f"tools.access.{tool}": ids for tool, ids in policy.tools.access.items()},
        **{f"approvals.{name}": getattr(approvals, name) for name in _RULE_FIELDS},
    }
    for tool, rule in approvals.tools.items():
        values |= {f"approvals.tools.{tool}.{name}": getattr(rule, name) for name in _RULE_FIELDS}
    return {
        key: json.dumps(sorted(value) if isinstance(value, tuple) else value)
        for key, value in values.items()
        if value is not None
    }
