"""The fake Telegram's chats, messages and pending updates."""

import asyncio
import re
import time
from dataclasses import dataclass, field
from itertools import count

from tests.fakes.telegram.markup import ParsedText

BOT = {"id": 4242, "is_bot": True, "first_name": "Deskcrew", "username": "deskcrew_bot"}
ANONYMOUS_ADMIN = {"id": 1087968824, "is_bot": True, "first_name": "Group"}


@dataclass
class Chat:
    id: int
    type: str
    bot_status: str = "administrator"
    started: bool = True
    """Whether the user has messaged the bot. A bot cannot start a conversation."""
    first_name: str = "Someone"
    topics: dict = field(default_factory=dict)
    migrated_to: int | None = None
    messages: dict = field(default_factory=dict)
    sent: dict = field(default_factory=dict)
    message_ids: count = field(default_factory=lambda: count(1))
    typing_until: float = 0.0

    @property
    def json(self):
        name = {"first_name": self.first_name} if self.type == "private" else {"title": "A group"}
        return {"id": self.id, "type": self.type, **name}


@dataclass
class SentMessage:
    """One of the bot's messages."""

    chat: int
    json: dict
    parsed: ParsedText
    markup: dict
    previews: bool = False
    files: dict = field(default_factory=dict)
    posted_at: float = field(default_factory=time.monotonic)
    at: float = field(default_factory=time.monotonic)

    @property
    def buttons(self):
        return [button for row in self.markup.get("inline_keyboard", ()) for button in row]


class TelegramState:
    def __init__(self):
        self.privacy_mode = True
        self.chats = {}
        self.files = {}
        self.updates = []
        """Unconfirmed updates."""
        self.update_ids = count(1000)
        self.clicks = {}
        self._wakeup_event = asyncio.Event()

    def add_chat(self, identifier, kind, **state):
        self.chats[identifier] = Chat(identifier, kind, **state)
        return self.chats[identifier]

    def send_message(self, user, chat, text=None, *, topic=None, reply_to=None, **extra):
        """Return the message. Privacy mode may prevent its delivery to the bot."""
        chat = self.chats[chat]
        chat.started = True
        message = self._build_message(chat, user, topic) | extra
        if text:
            captioned = "photo" in extra or "document" in extra
            message["caption" if captioned else "text"] = text
            if entities := _extract_entities(text):
                message["caption_entities" if captioned else "entities"] = entities
        if replied_message := chat.messages.get(reply_to or topic):
            message["reply_to_message"] = {
                k: v for k, v in replied_message.items() if k != "reply_to_message"
            }
            message.setdefault("message_thread_id", reply_to)
        chat.messages[message["message_id"]] = message
        is_filtered = self.privacy_mode and chat.type != "private" and chat.bot_status == "member"
        replies_to_bot = replied_message and replied_message["from"] == BOT
        if not is_filtered or replies_to_bot or _is_command_for_bot(text or "", chat):
            self.deliver_update(message=message)
        return message

    def open_topic(self, user, chat):
        chat = self.chats[chat]
        opening = self._build_message(chat, user, None)
        opening["forum_topic_created"] = {"name": "A topic", "icon_color": 7322096}
        chat.topics[opening["message_id"]] = chat.messages[opening["message_id"]] = opening
        return opening["message_id"]

    def upload_file(self, data):
        name = f"file{len(self.files)}"
        self.files[name] = data
        return {"file_id": name, "file_unique_id": name, "file_size": len(data)}

    def press_button(self, user, sent, label):
        [data] = [button["callback_data"] for button in sent.buttons if button["text"] == label]
        identifier = str(7000 + len(self.clicks))
        self.clicks[identifier] = {
            "id": identifier, "from": user, "chat_instance": "1", "message": sent.json,
            "data": data,
        }  # fmt: skip
        self.deliver_update(callback_query=self.clicks[identifier])
        return identifier

    def migrate_chat(self, user, old, new, *, announce=True):
        self.add_chat(new, "supergroup")
        self.chats[old].migrated_to = new
        if announce:
            self.send_message(user, old, migrate_to_chat_id=new)
            self.send_message(user, new, migrate_from_chat_id=old)

    def deliver_update(self, **update):
        self.updates.append({"update_id": next(self.update_ids), **update})
        self._wakeup_event.set()

    def _build_message(self, chat, user, topic):
        message = {
            "message_id": next(chat.message_ids),
            "date": int(time.time()),
            "chat": chat.json,
        }
        in_topic = {"message_thread_id": topic, "is_topic_message": True} if topic else {}
        return message | {"from": user} | in_topic


def _is_command_for_bot(text, chat):
    """A command without a bot name reaches only the bot that posted last in the group."""
    command = re.match(r"/\w+(?:@(\w+))?", text)
    if command and command[1]:
        return command[1].lower() == BOT["username"]
    bots = [message["from"] for message in chat.messages.values() if message["from"]["is_bot"]]
    return bool(command) and bots[-1:] == [BOT]


def _extract_entities(text):
    """Return the mention and command entities in `text`, with UTF-16 offsets."""

    def count_utf16_units(fragment):
        return len(fragment.encode("utf-16-le")) // 2

    return [
        {
            "type": "mention" if match[0][0] == "@" else "bot_command",
            "offset": count_utf16_units(text[: match.start()]),
            "length": count_utf16_units(match[0]),
        }
        for match in re.finditer(r"(?<![\w/])(?:/[A-Za-z0-9_]+(?:@\w+)?|@[A-Za-z0-9_]{2,})", text)
    ]
