"""Converts Telegram messages to platform-neutral events."""

import re
from collections.abc import Iterable, Sequence

from aiogram.enums import ChatType, ContentType, MessageEntityType
from aiogram.types import BotFullInfo, Chat, InaccessibleMessage, Message, User

from adapters.core.events import (
    Attachment,
    CommandReceived,
    Conversation,
    MessageReceived,
    PlatformUser,
)
from adapters.core.protocols import CommandHelp
from adapters.telegram.methods import ChatInfo

PLATFORM = "telegram"

_ANONYMOUS_ID_PREFIX = f"{PLATFORM}:anonymous:"
# Content types that a user sends but that have no plain text.
_NON_TEXT_CONTENT_TYPES = {
    ContentType.STICKER, ContentType.LOCATION, ContentType.VENUE, ContentType.CONTACT,
    ContentType.POLL, ContentType.DICE, ContentType.STORY, ContentType.CHECKLIST,
    ContentType.GAME, ContentType.PAID_MEDIA, ContentType.RICH_MESSAGE,
}  # fmt: skip


def normalize_command_name(name: str) -> str:
    """Return `name` in Telegram's command syntax: at most 32 of a-z, 0-9 and underscore."""
    return re.sub(r"[^a-z0-9_]", "_", name.lower())[:32]


def build_event_id(message: Message) -> str:
    """Use the message id, because `update_id` restarts at a random value after an idle week."""
    return f"{PLATFORM}:{message.chat.id}:{message.message_id}"


def parse_user(user: User) -> PlatformUser:
    return PlatformUser(id=f"{PLATFORM}:{user.id}", name=user.full_name)


def get_user_id(user: PlatformUser) -> int | None:
    """Return None for an anonymous admin or a channel."""
    return None if user.id.startswith(_ANONYMOUS_ID_PREFIX) else int(user.id.partition(":")[2])


def parse_sender(message: Message) -> PlatformUser | None:
    """Return the author, or None for a bot or an automatic forward from a linked channel."""
    if message.is_automatic_forward:
        return None
    if message.sender_chat:
        # Unique per message, so it matches no access list and shares no stored memory.
        sender_id = f"{_ANONYMOUS_ID_PREFIX}{message.chat.id}:{message.message_id}"
        return PlatformUser(id=sender_id, name=message.sender_chat.title or "")
    return (
        parse_user(message.from_user)
        if message.from_user and not message.from_user.is_bot
        else None
    )


def parse_chat(chat: Chat | ChatInfo) -> Conversation:
    is_private = chat.type == ChatType.PRIVATE
    return Conversation(
        platform=PLATFORM, chat=str(chat.id), audience="private" if is_private else "mixed"
    )


def parse_conversation(message: Message | InaccessibleMessage) -> Conversation:
    # A reply chain also has a `message_thread_id`, but only a topic's is a valid destination.
    if isinstance(message, Message) and message.is_topic_message:
        return parse_chat(message.chat).model_copy(
            update={"thread": str(message.message_thread_id)}
        )
    return parse_chat(message.chat)


class MessageParser:
    def __init__(self, bot_user: BotFullInfo, commands: Iterable[CommandHelp]) -> None:
        self._bot_user = bot_user
        self._bot_mention = f"@{bot_user.username}".lower()
        self._commands = {
            normalize_command_name(command.name): command.name for command in commands
        }

    def parse_messages(self, album: Sequence[Message]) -> MessageReceived | CommandReceived | None:
        """Return one event for a single message or for all messages of an album."""
        first_message = album[0]
        author = parse_sender(first_message)
        text_messages = [message for message in album if message.text or message.caption]
        attachments = tuple(file for message in album if (file := _parse_attachment(message)))
        if author is None or not (
            text_messages or attachments or first_message.content_type in _NON_TEXT_CONTENT_TYPES
        ):
            return None
        event = MessageReceived(
            id=build_event_id(first_message),
            sender=author,
            conversation=parse_conversation(first_message),
            message=str(first_message.message_id),
            text="\n".join(self._strip_bot_mention(message) for message in text_messages),
            addressed=any(self._is_addressed_to_bot(message) for message in album),
            to_others=any(self._is_addressed_to_others(message) for message in album),
            forwarded=any(message.forward_origin for message in text_messages),
            attachments=attachments,
        )
        if text_messages and not event.forwarded and _has_leading_command(text_messages[0]):
            return self._parse_command(event, text_messages[0])
        return event

    def _parse_command(
        self, event: MessageReceived, message: Message
    ) -> MessageReceived | CommandReceived | None:
        text = message.text or message.caption or ""
        length = (message.entities or message.caption_entities or [])[0].length
        name, _, target_bot = text[1:length].lower().partition("@")
        if name == "start":  # Its argument is a deep-link payload, not user input.
            name, text = "help", ""
        # In a group, an unknown command without a bot name belongs to another bot.
        is_own_command = (
            f"@{target_bot}" == self._bot_mention
            if target_bot
            else name in self._commands or event.addressed
        )
        if not is_own_command:
            return None
        line = f"{self._commands.get(name, name)} {text[length:].strip()}".strip()
        if event.attachments:  # `CommandReceived` has no attachments; a message can hold a command.
            return event.model_copy(update={"text": line, "addressed": True})
        return CommandReceived(
            id=event.id,
            sender=event.sender,
            conversation=event.conversation,
            message=event.message,
            text=line,
        )

    def _strip_bot_mention(self, message: Message) -> str:
        text = message.text or message.caption or ""
        if self._bot_mention in _extract_mentions(message):
            mention = rf"^{self._bot_mention}\b[,:]?|(?<![\w/]){self._bot_mention}\b ?"
            text = re.sub(mention, "", text, flags=re.IGNORECASE | re.ASCII)
        return text.strip()

    def _is_addressed_to_bot(self, message: Message) -> bool:
        return (
            message.chat.type == ChatType.PRIVATE
            or self._bot_mention in _extract_mentions(message)
            or _get_replied_user_id(message) == self._bot_user.id
        )

    def _is_addressed_to_others(self, message: Message) -> bool:
        author = message.from_user.id if message.from_user else None
        mentioned = _extract_mentions(message) - {self._bot_mention}
        return bool(mentioned) or _get_replied_user_id(message) not in (
            None,
            self._bot_user.id,
            author,
        )


def _has_leading_command(message: Message) -> bool:
    entities = message.entities or message.caption_entities
    if not entities:
        return False
    return entities[0].type == MessageEntityType.BOT_COMMAND and entities[0].offset == 0


def _extract_mentions(message: Message) -> set[str]:
    return {
        entity.extract_from(message.text or message.caption or "").lower()
        for entity in message.entities or message.caption_entities or ()
        if entity.type in (MessageEntityType.MENTION, MessageEntityType.TEXT_MENTION)
    }


def _get_replied_user_id(message: Message) -> int | None:
    """Ignore the implicit reply that every message in a topic has to the topic's first message."""
    replied_message = message.reply_to_message
    if (
        replied_message is None
        or replied_message.forum_topic_created
        or replied_message.from_user is None
    ):
        return None
    return replied_message.from_user.id


def _parse_attachment(message: Message) -> Attachment | None:
    if message.photo:
        largest = message.photo[-1]
        return Attachment(
            name=f"photo-{message.message_id}.jpg",
            media_type="image/jpeg",
            size=largest.file_size or 0,
            handle=largest.file_id,
        )
    file = message.document or message.audio or message.video or message.voice or message.video_note
    if file is None:
        return None
    return Attachment(
        name=getattr(file, "file_name", None) or f"file-{message.message_id}",
        media_type=getattr(file, "mime_type", None) or "",
        size=file.file_size or 0,
        handle=file.file_id,
    )
