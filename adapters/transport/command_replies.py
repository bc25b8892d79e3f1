"""Maps a bot message to the command that it answers. A command has no thread for follow-ups."""

from adapters.core.protocols import Host
from adapters.queues.outbox import REPLY_TTL_SECONDS


async def record_command_reply(host: Host, message_id: str, command_id: str) -> None:
    await host.set_state(f"answers:{message_id}", command_id, REPLY_TTL_SECONDS)


async def get_command_id_for_reply(host: Host, message_id: str) -> str | None:
    """Return the event id of the command that `message_id` answered, or None."""
    return await host.get_state(f"answers:{message_id}")
