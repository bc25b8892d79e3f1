"""Resets approval requests that were open at backup time, since they may have run since."""

import time
from datetime import UTC, datetime

from pydantic import ValidationError
from redis.asyncio import Redis
from redis.asyncio.client import Pipeline

from adapters.queues.outbox import SendReply
from bot.backup.archive import Backup
from bot.backup.entries import TextEntry
from bot.errors import SetupError
from workers.approvals import cards
from workers.approvals.models import Approval
from workers.cases.audit import AuditEntry, AuditLog
from workers.cases.base import build_chat_destination
from workers.cases.formatting import format_timestamp
from workers.cases.redelivery import Redeliverer
from workers.cases.store import RecordStore

_APPROVAL_KEY_PREFIX = f"deskcrew:{Approval.action_prefix}:record:"


def find_open_approvals(backup: Backup) -> list[Approval]:
    """Return the approval requests in `backup` that could still run an action."""
    try:
        stored = [
            Approval.model_validate_json(entry.value)
            for entry in backup.entries
            if isinstance(entry, TextEntry) and entry.key.startswith(_APPROVAL_KEY_PREFIX)
        ]
    except ValidationError as error:
        raise SetupError("A request in this backup cannot be read. Nothing was changed.") from error
    return [approval for approval in stored if approval.state in ("pending", "approved", "running")]


def add_approval_reset_to_pipeline(
    redis: Redis, transaction: Pipeline, before: Approval, made_at: datetime
) -> None:
    """Queue the reset in the restore's `transaction`, so that no worker reads `before`."""
    warning = (
        f"Restored from a backup of {format_timestamp(made_at.timestamp())}. It may have been "
        "decided and run since then: check that first."
    )
    # Drop the private cards, which lack the warning, so that a reviewer must open a new one.
    reason = f"{warning}\n\n{before.reason}".strip()
    after = before.copy_with(revision=before.revision + 1, reason=reason, copies=())
    if before.state == "pending":
        _add_card_to_pipeline(redis, transaction, after)
    else:
        # Mark it like a run whose worker died, which the sweep passes to a reviewer. Even an
        # idempotent tool is not retried, since services expire idempotency keys.
        after = after.copy_with(
            state="running", run=None, repeatable=False, maybe_ran=True, wake_at=0.0
        )
    RecordStore(redis, Approval.action_prefix, Approval).add_to_pipeline(transaction, before, after)
    entry = AuditEntry(
        at=datetime.now(UTC),
        subject=before.id,
        action="restored",
        collections=before.collections or before.scope,
        version=before.version,
        tool=before.tool,
        detail=f"It was {before.state} in the backup of {made_at:%Y-%m-%dT%H:%M:%SZ}.",
    )
    AuditLog(redis).add_to_pipeline(transaction, entry)


def _add_card_to_pipeline(redis: Redis, transaction: Pipeline, approval: Approval) -> None:
    """Queue a card update, which restores its buttons and shows the warning."""
    if approval.channel:
        reply = (
            cards.render_redacted_card(approval)
            if approval.concealed
            else cards.render_card(approval)
        )
        destination = build_chat_destination(approval.channel)
        card = SendReply(
            key=approval.card_key, to=destination, reply=reply, version=approval.revision
        )
        Redeliverer(redis, time.time).add_to_pipeline(transaction, card)
