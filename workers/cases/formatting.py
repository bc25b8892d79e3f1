"""Formats users, conversations and times for cards, and validates text input."""

from collections.abc import Sequence
from datetime import UTC, datetime

from adapters.core.events import Conversation, PlatformUser
from adapters.core.replies import LabeledValue, Reply
from knowledge.text import replace_surrogates
from workers.errors import OperationRejectedError

MAX_TEXT_CHARACTERS = 20_000


def format_user(user: PlatformUser) -> str:
    """Always include `user.id`, because users choose their own display names."""
    return f"{user.name} ({user.id})" if user.name else user.id


def format_conversation(conversation: Conversation) -> str:
    if conversation.is_private:
        return f"a direct chat on {conversation.platform}"
    return conversation.chat_id + (f", thread {conversation.thread}" if conversation.thread else "")


def format_timestamp(timestamp: float) -> str:
    return datetime.fromtimestamp(timestamp, UTC).strftime("%Y-%m-%d %H:%M UTC")


def format_access_remedy(collections: Sequence[str], reviewer_id: str) -> str:
    names = ", ".join(f'"{name}"' for name in collections)
    return (
        f'Ask an admin to add {names} to "{reviewer_id}" under [access] in deskcrew.toml and '
        "restart. A collection that was removed must be restored under [collections] first."
    )


def build_withheld_field(
    subject: str, collections: Sequence[str], reviewer_id: str
) -> LabeledValue:
    """Build the field that replaces `subject` on a restricted card."""
    remedy = format_access_remedy(collections, reviewer_id)
    value = f"{subject} may quote a collection that you may not read. {remedy}"
    return LabeledValue(label="Not shown", value=value)


def build_error_reply(rejection: Exception) -> Reply:
    """Use a labeled value, not Markdown, because `rejection` may quote user text."""
    return Reply(facts=(LabeledValue(label="Not done", value=str(rejection)),))


def validate_required_text(text: str, field_name: str) -> str:
    if not text.strip():
        raise OperationRejectedError("invalid", f"The {field_name} is empty.")
    if len(text) > MAX_TEXT_CHARACTERS:
        raise OperationRejectedError(
            "limit",
            f"The {field_name} is too long: the limit is {MAX_TEXT_CHARACTERS:,} characters.",
        )
    return replace_surrogates(text.strip())  # JSON input may contain a lone surrogate.
