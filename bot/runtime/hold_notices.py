"""Notifies admins that a reindex has held removals."""

from uuid import uuid4

from adapters.core.events import Conversation, PlatformUser
from adapters.core.replies import Destination
from adapters.queues.outbox import Outbox, SendReply
from bot.auth.access import AccessControl
from bot.config.settings import Settings
from knowledge.results import IndexReport
from workers.cases.base import build_chat_destination
from workers.indexing.formatting import format_hold_notice


async def notify_admins_of_hold(
    settings: Settings, access: AccessControl, outbox: Outbox, report: IndexReport
) -> None:
    """Notify each admin on a chat platform privately, and the reviewers' channel.

    The channel is the only way to reach an admin who is listed through a group or a role.
    """
    policy = settings.policy
    recipients: list[tuple[Destination, frozenset[str]]] = []
    for admin_id in policy.admins:
        conversation = Conversation.from_chat_id(admin_id).model_copy(
            update={"audience": "private"}
        )
        if conversation.platform in settings.platforms:
            destination = Destination(conversation=conversation, only_for=PlatformUser(id=admin_id))
            recipients.append((destination, frozenset(policy.collections)))
    if channel := policy.tickets.copy_with_defaults(policy.approvals).channel:
        recipients.append(
            (build_chat_destination(channel), await access.get_chat_collections(channel))
        )
    for destination, readable in recipients:
        reply = format_hold_notice(report, readable)
        await outbox.enqueue_entries(
            SendReply(to=destination, key=f"hold:{uuid4().hex}", reply=reply)
        )
