"""Simulates user actions against the fake Telegram. As group admin, the bot gets every message."""

import mimetypes
import time
from contextlib import asynccontextmanager
from itertools import count

from adapters.telegram.settings import TelegramSettings
from tests.fakes.telegram.server import TOKEN, FakeTelegram, build_rate_limit_error
from tests.fakes.telegram.state import BOT
from tests.support.platform_harness import VisibleMessage, wait_until

MENTION = f"@{BOT['username']}"


@asynccontextmanager
async def open_harness(redis_url=None, *, rate_limits=False):
    async with FakeTelegram(rate_limits=rate_limits) as server:
        yield TelegramHarness(server)


class TelegramHarness:
    platform = "telegram"
    unsupported_features = frozenset({"finding_lost_sends"})

    def __init__(self, server):
        self.server = server
        self.violations = server.violations
        self.environment = {
            "TELEGRAM_TOKEN": TOKEN,
            "TELEGRAM_API_URL": server.url,
            "TELEGRAM_PACE_SENDS": str(server.rate_limits),
        }
        self._users = {}
        self._id_counter = count(5_000_000_001)
        self._last_message = None

    def create_adapter(self, *, wrong_token=False):
        # Imported lazily, so that tests that run the bot as a subprocess do not load aiogram.
        from adapters.telegram.adapter import TelegramAdapter

        arguments = {k.removeprefix("TELEGRAM_").lower(): v for k, v in self.environment.items()}
        settings = TelegramSettings(
            **arguments | ({"token": "1:wrong-secret"} if wrong_token else {})
        )
        return TelegramAdapter(settings, idle_timeout_seconds=2)

    def add_user(self, name, *, started=True):
        numeric_id = next(self._id_counter)
        self._users[numeric_id] = {"id": numeric_id, "is_bot": False, "first_name": name}
        self.server.add_chat(numeric_id, "private", started=started, first_name=name)
        return f"telegram:{numeric_id}"

    def add_channel(self, name, kind="supergroup", **state):
        chat = self.server.add_chat(-1_000_000_000_000 - next(self._id_counter), kind, **state)
        return f"telegram:{chat.id}"

    def get_user(self, user_id):
        return self._users[parse_numeric_id(user_id)]

    def send_message(self, user_id, chat, text=None, **extra):
        self._last_message = self.server.send_message(
            self.get_user(user_id), parse_numeric_id(chat), text, **extra
        )
        return self._last_message

    async def send_direct_message(self, user_id, text, *, file=None):
        extra = {}
        if file:
            file_fields = {"file_name": file[0], "mime_type": mimetypes.guess_type(file[0])[0]}
            extra["document"] = self.server.upload_file(file[1]) | file_fields
        self.send_message(user_id, user_id, text, **extra)
        return user_id

    async def send_mention(self, user_id, chat, text):
        self.send_message(user_id, chat, f"{MENTION} {text}")

    async def send_follow_up(self, user_id, visible, text):
        topic = visible.thread and int(visible.thread)
        self.send_message(
            user_id,
            visible.chat,
            text,
            topic=topic,
            reply_to=self._get_sent_message(visible).json["message_id"],
        )

    async def send_command(self, user_id, chat, text):
        name, _, arguments = text.partition(" ")
        self.send_message(
            user_id, chat, f"/{name}{'' if chat == user_id else MENTION} {arguments}".strip()
        )

    async def press_button(self, user_id, visible, label, values=None):
        answered = self.list_prompts(user_id)
        click = self.server.press_button(
            self.get_user(user_id), self._get_sent_message(visible), label
        )
        while values is not None:
            [prompt] = await wait_until(lambda: self.list_prompts(user_id)[len(answered) :])
            answered.append(prompt)
            input_label = prompt.markup["input_field_placeholder"]
            self.answer_prompt(user_id, prompt, values.get(input_label, "-"))
            step, _, steps = prompt.parsed.text.split("\n")[0].rpartition("(")[2].partition(" of ")
            if steps in ("", f"{step})"):
                break
        return click

    def list_prompts(self, user_id):
        """Return the form prompts addressed to `user_id`, oldest first."""
        link = f"tg://user?id={parse_numeric_id(user_id)}"
        prompts = [
            s
            for s in self._list_sent_messages(None)
            if s.markup.get("force_reply") and link in s.parsed.links
        ]
        return sorted(prompts, key=lambda sent: sent.at)

    def answer_prompt(self, user_id, prompt, text, **extra):
        location = {
            "topic": prompt.json.get("message_thread_id"),
            "reply_to": prompt.json["message_id"],
        }
        self.send_message(user_id, f"telegram:{prompt.chat}", text, **location, **extra)

    async def redeliver_last_message(self):
        self.server.deliver_update(message=self._last_message)

    async def send_ignorable_events(self, chat):
        server, numeric_id = self.server, parse_numeric_id(chat)
        other_user = {"id": 7, "is_bot": False, "first_name": "Someone"}
        server.send_message(BOT, numeric_id, f"{MENTION} my own words")
        bot_message = server.send_message(
            {"id": 8, "is_bot": True, "first_name": "Other"}, numeric_id, f"{MENTION} hi"
        )
        server.send_message(other_user, numeric_id, "/help@other_bot")
        server.send_message(other_user, numeric_id, new_chat_members=[other_user])
        server.deliver_update(
            edited_message=bot_message | {"from": other_user, "edit_date": bot_message["date"]}
        )
        server.deliver_update(something_new={"chat": numeric_id})

    def list_visible_messages(self, chat=None):
        """Return sent messages, with alerts as private messages and without form prompts."""
        messages = [
            _build_visible_message(s)
            for s in self._list_sent_messages(chat)
            if not s.markup.get("force_reply")
        ]
        for numeric_id, (text, at) in self.server.answers.items():
            click = self.server.clicks[numeric_id]
            location, clicker_id = f"telegram:{click['message']['chat']['id']}", click["from"]["id"]
            if text and chat in (None, location):
                messages.append(
                    VisibleMessage(
                        numeric_id, location, text, only_for=f"telegram:{clicker_id}", at=at
                    )
                )
        return messages

    def is_typing(self, chat):
        return self.server.chats[parse_numeric_id(chat)].typing_until > time.monotonic()

    def rate_limit_next_send(self, seconds):
        self.server.faults.append(build_rate_limit_error(seconds))

    def lose_next_send_result(self):
        self.server.faults.append("lose")

    def stall_connection(self):
        self.server.stall_connection()

    def _list_sent_messages(self, chat):
        chats = [self.server.chats[parse_numeric_id(chat)]] if chat else self.server.chats.values()
        return sorted((s for c in chats for s in c.sent.values()), key=lambda sent: sent.posted_at)

    def _get_sent_message(self, visible):
        return self.server.chats[parse_numeric_id(visible.chat)].sent[
            int(visible.id.partition(":")[2])
        ]


def parse_numeric_id(qualified_id):
    return int(qualified_id.removeprefix("telegram:"))


def _build_visible_message(sent):
    topic = sent.json.get("message_thread_id")
    return VisibleMessage(
        id=f"{sent.chat}:{sent.json['message_id']}",
        chat=f"telegram:{sent.chat}",
        thread=topic and str(topic),
        text=sent.parsed.text,
        buttons=tuple(button["text"] for button in sent.buttons),
        links=sent.parsed.links,
        files=sent.files,
        pings=sent.parsed.pings,
        previews=sent.previews,
        at=sent.at,
    )
